"""The operator table by name through the C API, against PyTorch. So a build without Python can check its kernels."""

from pathlib import Path

import numpy as np
import pytest
import torch
from c_programs import compile_c
from installation import EMULATOR
from operator_cases import WIDE_FLOATS, Case, Data, _flatten, case
from operator_rows import all_rows
from oracle import TOLERANCE, dtype_name, is_inexact
from remote import Remote, RemoteError

import rushlight

pytestmark = [pytest.mark.native, pytest.mark.filterwarnings("ignore")]


def weights(*shape):
    return Data(*shape, low=-0.1, high=0.1)


def large(name, *args, **kwargs):
    return case(name, *args, **{"dtypes": WIDE_FLOATS, "tolerance": 1e-3} | kwargs)


# The table's tensors fill few vectors. These reach the tiles, their edges and the threads.
LARGE = [
    large("matmul", weights(67, 301), Data(301, 131), dtypes=(*WIDE_FLOATS, "bfloat16", "float16")),
    large("matmul", weights(3, 301), Data(301, 531)),
    large("matmul", Data(5, 37, 41), Data(41, 29), dtypes=("int64", "float32")),
    large("conv2d", Data(2, 33, 22, 19), weights(35, 33, 3, 3), Data(35), padding=1),
    large("conv2d", Data(2, 37, 13, 11), weights(45, 37, 1, 1)),
    large("conv2d", Data(2, 3, 37, 33), weights(19, 3, 7, 7), stride=2, padding=3),
    large("conv2d", Data(2, 21, 19, 23), weights(21, 1, 5, 5), padding=2, groups=21),
    large("conv2d", Data(2, 32, 15, 13), weights(32, 4, 3, 3), stride=2, groups=8),
    large("conv_transpose2d", Data(2, 17, 9, 8), weights(17, 19, 3, 3), stride=2),
    large("nn.functional.scaled_dot_product_attention", *[Data(2, 2, 141, 24, low=-1, high=1)] * 3, is_causal=True),
    large("layer_norm", Data(131, 301), [301], Data(301), Data(301)),
    large("softmax", Data(131, 301), 0),
    large("log_softmax", Data(131, 301), 1),
    large("cumsum", weights(131, 301), 1),
    large("sort", Data(7, 3001), stable=True, dtypes=("float64", "int32")),
    large("fft.rfft", weights(37, 360)),
    large("fft.fft", weights(5, 257)),
    *(large(name, weights(331, 301), dim) for name in ("sum", "amax", "var") for dim in (0, 1)),
    *(large(name, Data(70_001)) for name in ("exp", "tanh", "sin", "erf", "sigmoid")),
    large("mul", Data(331, 301), Data(301), dtypes=("float32", "float16", "bfloat16", "int8", "int64")),
]


def name_of(row):
    """The operator's name in C, if the row is a plain call of one."""
    if type(row) is not Case or row.raises or not isinstance(row.target, str):
        return None
    # Only Python takes NumPy's names of arguments, and a tensor for a number.
    if "axis" in row.kwargs or (row.target == "arange" and Data in map(type, row.args)):
        return None
    signatures = getattr(row.function(rushlight), "_signatures", None)
    return signatures and signatures[0][0].partition("(")[0].removesuffix("_") + "_" * row.target.endswith("_")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_c(tmp_path_factory.mktemp("c") / "server", Path(__file__).with_name("server.c"))


@pytest.fixture(scope="module")
def servers(program):
    started = [Remote(program)]
    yield started
    started[-1].close()


@pytest.fixture
def remote(servers, program):
    if servers[-1].process.poll() is not None:
        servers.append(Remote(program))
    servers[-1].set_threads(3)
    yield servers[-1]
    if servers[-1].process.poll() is None:
        servers[-1].release_all()


def check(remote, row, dtype, arrangement):
    leaves = [] if row.orders and dtype in WIDE_FLOATS and not row.target.endswith("_") else None
    args, kwargs = row.arguments(torch, dtype, arrangement, leaves)
    handles = {}

    def send(value):
        if type(value) in (tuple, list):
            return list(map(send, value))
        if not isinstance(value, torch.Tensor):
            return value
        order = list(range(value.dim()))[:: -1 if arrangement == "reversed" else 1]
        (view,) = remote.call("permute", remote.create(value.permute(order).contiguous()), order)
        (handles[id(value)],) = remote.call("detach", view)
        if value.requires_grad:
            remote.track(handles[id(value)])
        return handles[id(value)]

    def compare(handle, want):
        want = torch.as_tensor(want).detach()
        bound = max(row.tolerance or 0, TOLERANCE[dtype_name(want)]) if is_inexact(want) else 0
        message = lambda text: f"{dtype}, {arrangement}: {text}"
        torch.testing.assert_close(remote.read(handle), want, rtol=bound, atol=bound, equal_nan=True, msg=message)

    ours = remote.call(name_of(row), *send(args), **{key: send(value) for key, value in kwargs.items()})
    total, our_total, rng = 0, None, np.random.default_rng(1)
    for handle, want in zip(ours, _flatten(row.function(torch)(*args, **kwargs)), strict=True):
        compare(handle, want)
        if getattr(want, "requires_grad", False) and want.is_floating_point():
            seed = torch.from_numpy(np.asarray(rng.uniform(-1, 1, want.shape))).to(want.dtype)
            total = total + (want * seed).sum()
            (term,) = remote.call("sum", *remote.call("mul", handle, remote.create(seed)))
            (our_total,) = remote.call("add", our_total, term) if our_total else [term]
    if our_total:
        grads = remote.grad(our_total, [handles[id(leaf)] for leaf in leaves])
        for handle, want in zip(grads, torch.autograd.grad(total, leaves, materialize_grads=True), strict=True):
            compare(handle or remote.create(torch.zeros_like(want)), want)


@pytest.mark.parametrize("row", [*filter(name_of, all_rows()), *LARGE], ids=str)
def test_row(remote, row):
    try:
        for dtype in row.dtypes:
            for arrangement in ("contiguous", "reversed"):
                check(remote, row, dtype, arrangement)
    except RemoteError as error:
        if EMULATOR and "LAPACK" in str(error):
            pytest.skip("a cross build has no LAPACK")
        raise
