import numpy as np
import pytest
from operator_cases import NUMBERS, WIDE_FLOATS, Data, case, check_cases, refusal
from oracle import engine

import rushlight

pytestmark = pytest.mark.filterwarnings("ignore:Using torch.cross")

SHAPES = [
    ((5,), (5,)), ((4, 4), (4, 4)), ((3, 40), (40,)), ((40,), (40, 3)), ((2, 3, 4), (4, 5)), ((3, 4), (2, 4, 5)),
    ((2, 1, 3, 4), (5, 4, 2)), ((4,), (2, 3, 4, 5)), ((2, 3, 4, 5), (5,)), ((13, 21), (21, 35)), ((2, 0), (0, 3)),
    ((0, 4), (4, 3)), ((0, 2, 4), (4, 3)),
]  # fmt: skip

test_matmul = check_cases(
    *(case("matmul", Data(*a), Data(*b), dtypes=NUMBERS, strides=False) for a, b in SHAPES),
    case(lambda m, a, b: a.expand(5, 3, 4) @ b.t(), Data(1, 3, 4), Data(2, 4)),
    case("mm", Data(3, 4), Data(4, 5)),
    case("bmm", Data(2, 3, 4), Data(2, 4, 5)),
    case("mv", Data(3, 4), Data(4)),
    case("dot", Data(4), Data(4), dtypes=NUMBERS),
    case("outer", Data(3), Data(4)),
    case("addmm", Data(3, 5), Data(3, 4), Data(4, 5), beta=2, alpha=3, dtypes=(*WIDE_FLOATS, "int64")),
    case("addmm", Data(values=[float("nan")]), Data(3, 4), Data(4, 5), beta=0),
    case("addmv", Data(3), Data(3, 4), Data(4), alpha=0.5),
    case("baddbmm", Data(5), Data(2, 3, 4), Data(2, 4, 5)),
    refusal("matmul", Data(3, 4), Data(3, 4)),
    refusal("matmul", Data(), Data(3)),
    refusal("matmul", Data(2, 3, 4), Data(3, 4, 5)),
    refusal("matmul", Data(3, 3), Data(3, 3, dtype="float64")),
    refusal("mm", Data(3), Data(3, 3)),
    refusal("bmm", Data(1, 3, 3), Data(2, 3, 3)),
    refusal("addmm", Data(2, 3, 3), Data(3, 3), Data(3, 3)),
)

test_other_products = check_cases(
    case("vdot", Data(4), Data(4)),
    case("addbmm", Data(5), Data(2, 3, 4), Data(2, 4, 5), beta=2, alpha=3, dtypes=(*WIDE_FLOATS, "int64")),
    case("addr", Data(3, 4), Data(3), Data(4), beta=2, alpha=3, dtypes=NUMBERS),
    case("addr", Data(4), Data(3), Data(4), alpha=True, dtypes=("bool",)),
    case(lambda m, a, b: m.kron(a.contiguous(), b.contiguous()), Data(2, 3), Data(2, 1, 4), dtypes=NUMBERS),
    case("kron", Data(), Data(0, 2)),
    case("cross", Data(2, 3, 4), Data(1, 3, 4), 1, dtypes=NUMBERS),
    case("cross", Data(2, 3), Data(2, 3)),
    case(lambda m, c, a, b: m.addmm(c.t(), a, b), Data(5, 3), Data(3, 4), Data(4, 5)),
    refusal("addbmm", Data(3, 5), Data(2, 3, 4), Data(4, 2, 5)),
    refusal("addr", Data(3, 4), Data(3), Data(4), alpha=0.5, dtypes=("int64",)),
    refusal("cross", Data(2, 4), Data(2, 4)),
    refusal("cross", Data(2, 3), Data(3), -1),
)

test_linear = check_cases(
    *(case("nn.functional.linear", Data(*x), Data(5, 7), Data(5)) for x in [(7,), (3, 7), (2, 3, 4, 7), (0, 7)]),
    case("nn.functional.linear", Data(3, 7), Data(5, 7)),
    case("nn.functional.linear", Data(3, 7), Data(7)),
    case("nn.functional.linear", Data(3, 7), Data(5, 7), Data(3, 1)),
    refusal("nn.functional.linear", Data(3, 6), Data(5, 7)),
    refusal("nn.functional.linear", Data(3, 7), Data(5, 7), Data(4)),
)


def _scattered(rng, rows, columns, dtype):
    """A random matrix, stored by rows, by columns or with gaps."""
    array = rng.standard_normal((rows, columns)).astype(dtype)
    storage = [array, np.asfortranarray(array), np.repeat(array, 2, axis=1)[:, ::2]][rng.integers(3)]
    return array.astype(np.float64), rushlight.from_numpy(storage)


@pytest.mark.parametrize("name", ["direct", "onednn"])
@pytest.mark.parametrize("threads", [1, 2, 6])
def test_products_of_random_sizes_and_strides_match_numpy(name, threads):
    rng = np.random.default_rng(threads)
    for _ in range(40):
        m, n, k = (int(rng.integers(1, rng.choice([5, 70, 400, 1300]))) for _ in range(3))
        dtype = rng.choice(["float32", "float64"])
        (a, left), (b, right), (c, bias) = (_scattered(rng, *shape, dtype) for shape in ((m, k), (n, k), (1, n)))
        with engine(name, threads):
            got = rushlight.nn.functional.linear(left, right, bias.view(n)).numpy()
        np.testing.assert_allclose(got, a @ b.T + c, atol=30 * np.finfo(dtype).eps * k**0.5, err_msg=str((m, n, k)))


def test_a_long_inner_product_stays_accurate():
    values = rushlight.full((4_000_000,), 0.1)
    assert values.dot(rushlight.ones_like(values)).item() == pytest.approx(400_000, rel=1e-5)
