"""Every row of tests/operators on the GPU, against the CPU back end, which the same rows tie to PyTorch."""

import contextlib

import numpy as np
import operator_cases
import pytest
from gpu import backend, deterministic_algorithms, never_through_the_cpu, sample
from operator_cases import ARRANGEMENTS, WIDE_FLOATS, _flatten
from operator_rows import all_rows
from oracle import TOLERANCE, dtype_name, in_double, is_inexact, to_framework, to_numpy

import rushlight
from rushlight.nn.utils import rnn

pytestmark = pytest.mark.filterwarnings("ignore")

# Rows that reach NVIDIA's libraries need few kernels of ours, so even a brief run checks them in every way.
LIBRARY_RECORDS = ("matmul", "_affine", "_convolution", "_batch_norm", "_recurrent_layer", "_attention")
# Where an index repeats, any of its values may stay, unless `use_deterministic_algorithms` asks for the last.
RACING_RECORDS = {"index_put", "index_copy", "scatter"}


def outcome(device, work, monkeypatch):
    """What `work` returns or raises when the row's tensors, and any that it makes, are on `device`."""
    monkeypatch.setattr(operator_cases, "to_framework", lambda *args: to_framework(*args).to(device))
    rushlight.manual_seed(0)
    try:
        with rushlight.device(device):
            results = _flatten(work())
            rushlight.cuda.current_stream().synchronize()
    except Exception as error:
        return error
    return results


def steps_of(tensor):
    """The strides that decide where an element lies."""
    return [step for step, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1 and tensor.numel()]


def assert_same(got, want, least_tolerance, label, compares_strides=False):
    assert len(got) == len(want), label
    floats = [x for x in want if isinstance(x, rushlight.Tensor) and is_inexact(x)]
    for ours, theirs in zip(got, want, strict=True):
        if not isinstance(theirs, rushlight.Tensor):
            assert ours == (pytest.approx(theirs, nan_ok=True) if isinstance(theirs, float) else theirs), label
            continue
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), label
        assert not compares_strides or steps_of(ours) == steps_of(theirs), label
        if is_inexact(theirs):
            bound = max(least_tolerance or 0, *(TOLERANCE[dtype_name(x)] for x in floats))
            np.testing.assert_allclose(
                in_double(to_numpy(ours.cpu())), in_double(to_numpy(theirs)), bound, bound, err_msg=label
            )
        else:
            np.testing.assert_array_equal(to_numpy(ours.cpu()), to_numpy(theirs), err_msg=label)


def variants(row, is_brief):
    """Pairs of a label and something to run."""
    dtypes = row.dtypes[:1] if is_brief or row.raises else row.dtypes
    for dtype in dtypes:
        for arrangement in ("hidden",) if is_brief else ARRANGEMENTS:
            yield f"{dtype}, {arrangement}", lambda: row.run(rushlight, dtype, arrangement)
        if row.orders and dtype in WIDE_FLOATS:
            for orders in sorted({1, row.orders if dtype == "float64" and not is_brief else 1}):
                yield f"{orders} orders in {dtype}", lambda: row.gradients(rushlight, dtype, "hidden", orders)


def records_of(row):
    """The names of the records that the row calls on the CPU."""

    def run():
        # Besides refusals, a build without LAPACK raises for some rows, which the GPU must then do too.
        with contextlib.suppress(Exception):
            row.run(rushlight, row.dtypes[0])

    signatures = rushlight._C._log_calls(run)
    return [signature.partition("(")[0] for signature in signatures]


@pytest.mark.parametrize("row", all_rows(), ids=str)
def test_row(row, monkeypatch, request):
    records = records_of(row)
    is_for_a_library = len(records) < 20 and any(name.startswith(LIBRARY_RECORDS) for name in records)
    is_brief = request.config.getoption("--brief", False) or (backend.is_simulated() and not is_for_a_library)
    in_order = not RACING_RECORDS.isdisjoint(records)
    for label, work in variants(row, is_brief):
        want = outcome("cpu", work, monkeypatch)
        with deterministic_algorithms(in_order):
            got = outcome("cuda", work, monkeypatch)
        if isinstance(got, NotImplementedError) and "sparse" in str(got):
            pytest.skip("sparse tensors stay on the CPU")
        if isinstance(got, RuntimeError) and "1D CPU int64 tensor" in str(got):
            pytest.skip("the row has lengths that belong on the CPU; test_packed_sequences covers it")
        if isinstance(want, Exception):
            assert type(got) is type(want), f"{label}: the CPU raised {want!r}, and the GPU gave {got!r}"
        elif isinstance(got, Exception):
            raise got
        else:
            # A gradient may lie otherwise in memory.
            assert_same(got, want, row.tolerance, label, "orders" not in label)


@pytest.mark.parametrize(
    ("layer", "options"), [("LSTM", {"proj_size": 2}), ("LSTM", {"bias": False}), ("GRU", {}), ("RNN", {})]
)
def test_packed_sequences(layer, options):
    def run(device):
        rushlight.manual_seed(0)
        model = getattr(rushlight.nn, layer)(3, 4, 2, bidirectional=True, **options).to(device)
        x = sample(5, 4, 3).to(device).requires_grad_()
        output, state = model(rnn.pack_padded_sequence(x, [2, 5, 1, 2], enforce_sorted=False))
        results = [rnn.pad_packed_sequence(output)[0], *_flatten(state)]
        return results + list(rushlight.autograd.grad([y.square().sum() for y in results], [x, *model.parameters()]))

    with never_through_the_cpu():
        got = run("cuda")
    assert_same(got, run("cpu"), None, layer)


def test_a_recurrent_layer_keeps_its_reserve_only_for_training_and_unspoilt():
    model, x = rushlight.nn.LSTM(3, 4).cuda(), sample(5, 2, 3).cuda()

    def kept_bytes():
        arguments = x, x.new_zeros(2, 4), x.new_zeros(2, 4), *model.parameters(), None, [2] * 5, "lstm", False
        return rushlight._C.ops._recurrent_layer(*arguments).gates.nbytes

    assert not backend.is_simulated() or kept_bytes() > rushlight.no_grad()(kept_bytes)()
    loss = model(x)[0].square().sum()
    first, second = (rushlight.autograd.grad(loss, list(model.parameters()), retain_graph=True) for _ in range(2))
    assert_same(second, [grad.cpu() for grad in first], None, "a second backward pass")
