"""Rows of tests/operators give the same results in ONNX Runtime, unless their export is refused.

A sample runs by default, and EXPORTED_ROWS=all runs every row in each dtype and several opsets.
"""

import os
import warnings

import pytest
from exported_models import Exported, tensors_in
from operator_cases import Case
from operator_rows import all_rows

import rushlight
from rushlight.utils._pytree import tree_flatten

IS_THOROUGH = os.environ.get("EXPORTED_ROWS") == "all"
# Runtimes do as they like with windows of nothing but padding, with integers that overflow, and with positions halfway
# between two pixels. NumPy, which carries the values, has no bfloat16. Optimizers need gradients.
UNSPECIFIED = ("2,1,1,3)", "bitwise_left_shift(9x1", "pow(40x7", "'nearest','reflection'", "bfloat16", "empty", "nan")
OTHER_FILES = ("test_sparse_operators", "test_optimizer_steps", "test_resizing")


def is_comparable(row, dtype):
    if type(row) is not Case or row.raises or dtype not in row.dtypes or any(word in str(row) for word in UNSPECIFIED):
        return False
    if getattr(row.target, "__module__", "") in OTHER_FILES or getattr(row.target, "__name__", "") == "copied":
        return False
    # ONNX says little of empty tensors, NaN and infinities.
    return all(x.numel() > 0 and x.isfinite().all() for x in tensors_in(row.arguments(rushlight, dtype)))


def check_row(row, dtype, opset):
    """Whether it was exported."""
    leaves, nesting = tree_flatten(row.arguments(rushlight, dtype))
    inputs = tuple(tensors_in(leaves))

    def function(*tensors):
        rest = iter(tensors)
        args, kwargs = nesting.unflatten(next(rest) if isinstance(x, rushlight.Tensor) else x for x in leaves)
        return tensors_in(row.function(rushlight)(*args, **kwargs))

    try:
        exported = Exported(function, inputs, opset_version=opset)
    except (RuntimeError, ValueError) as error:
        if any(
            words in str(error)
            for words in ("cannot be exported", "cannot capture", "cannot express", "returns no tensor")
        ):
            assert "other results than its graph" not in str(error)
            return False
        raise
    except Exception as error:
        # The file is valid, but the runtime has no kernel for the dtype.
        if type(error).__name__ == "NotImplemented":
            return False
        raise
    if not any(name.startswith("Random") for name in exported.operators):
        exported.check(*inputs, tolerance=2e-2 if dtype == "float16" else 1e-4)
    return True


@pytest.mark.parametrize(
    ("dtype", "opset"), [("float32", 18), ("float32", 11), ("float16", 21), ("int64", 20), ("uint8", 14), ("bool", 23)]
)
def test_rows(dtype, opset):
    step = 1 if IS_THOROUGH else 2 if opset == 18 else 7
    rows = [row for row in all_rows()[::step] if is_comparable(row, dtype)]
    exported, failures = 0, []
    with warnings.catch_warnings(action="ignore"):
        for row in rows:
            try:
                exported += check_row(row, dtype, opset)
            except Exception as error:
                failures.append(f"{row}: {error}")
    assert not failures, "\n".join(failures)
    # The rest are mostly linear algebra, complex numbers and special functions.
    assert exported > 0.6 * len(rows)
