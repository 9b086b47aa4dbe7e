"""The test cases that come with the `onnx` package. Each gives the expected values, or is refused at load."""

import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx_graphs import assert_same

from rushlight.onnx import backend

# Their expected values are one draw of NumPy's, without a seed.
RANDOM = "test_bernoulli"
# Their expected values round each step of a softmax to float16, which leaves two elements two units away from ours.
ROUNDED_STEPWISE = "test_attention_4d_causal_fp16"


def cases_of(kind):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return load_model_tests(kind=kind)


def contents(case):
    if case.model is not None:
        return case.model, case.data_sets
    folder = Path(case.model_dir)
    sets = [
        [[onnx.load_tensor(path) for path in sorted(data.glob(f"{side}_*.pb"))] for side in ("input", "output")]
        for data in folder.glob("test_data_set*")
    ]
    return onnx.load(folder / "model.onnx"), sets


def run_all(cases):
    """The names of those that pass."""
    passed, wrong = [], {}
    for case in cases:
        model, data_sets = contents(case)
        try:
            prepared = backend.prepare(model)
        except NotImplementedError:
            continue
        try:
            for inputs, expected in data_sets:
                outputs = prepared.run(inputs)
                if case.name.startswith(RANDOM):
                    assert outputs[0].dtype == expected[0].dtype and np.isin(outputs[0], [0, 1]).all()
                    continue
                # As the package's own runner does, allow bfloat16 two units in the last place.
                is_coarse = any(str(getattr(output, "dtype", "")) == "bfloat16" for output in outputs)
                rtol = max(case.rtol, 2**-6 * is_coarse, 2**-9 * case.name.startswith(ROUNDED_STEPWISE))
                assert_same(outputs, expected, rtol, case.atol)
            passed.append(case.name)
        except Exception as error:
            wrong[case.name] = f"{type(error).__name__}: {error}"
    assert not wrong, "\n".join(f"{name}: {' '.join(text.split())[:400]}" for name, text in wrong.items())
    return passed


@pytest.mark.parametrize("kind, total, offered", [("node", 2228, 2168), ("simple", 23, 15)])
def test_cases(kind, total, offered):
    cases = cases_of(kind)
    assert (len(cases), len(run_all(cases))) == (total, offered)
