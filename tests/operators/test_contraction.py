"""einsum and its relatives."""

import numpy as np
import pytest
from operator_cases import FLOATS, WIDE_FLOATS, Data, case, check_cases, refusal

import rushlight

EXACT = {"dtypes": (*WIDE_FLOATS, "int64")}
EQUATIONS = [
    ("ij,jk->ik", (3, 4), (4, 5)), ("ij,jk->ki", (3, 4), (4, 5)), ("ij, jk", (3, 4), (4, 5)), ("ba", (3, 4)),
    ("aB", (3, 4)), ("ii", (4, 4)), ("iji->ji", (3, 2, 3)), ("iii->i", (3, 3, 3)), ("i,j->ji", (3,), (4,)),
    ("bhqd,bhkd->bhqk", (2, 3, 4, 5), (2, 3, 6, 5)), ("bhwc,hkc->bhwk", (2, 3, 4, 5), (3, 6, 5)),
    ("...ij,...jk", (2, 1, 3, 4), (5, 4, 2)), ("i...j->j...", (2, 3, 4, 5)), ("...i->i", (2, 3, 4)),
    ("ij,ij->i", (3, 1), (3, 4)), ("ij,ij->", (1, 4), (3, 4)), ("ij,k->i", (3, 4), (2,)), (",i", (), (3,)), ("", ()),
    ("ij,jk->ik", (3, 0), (0, 2)), ("ij,jk->ik", (3, 1), (0, 2)), ("ij,jk->ik", (0, 3), (3, 2)),
    ("bn,anm,bm->ba", (2, 5), (3, 5, 4), (2, 4)), ("i,i,i->", (4,), (4,), (4,)),
]  # fmt: skip

test_einsum = check_cases(
    *(case("einsum", equation, *(Data(*shape) for shape in shapes), **EXACT) for equation, *shapes in EQUATIONS),
    case("einsum", "ij,jk", [Data(3, 4), Data(4, 5)], dtypes=(*FLOATS, "int32")),
    case("einsum", Data(2, 3, 4), [..., 30, 1], Data(4, 5), [1, 2]),
    case("einsum", Data(2, 3, 4), [..., 0, 1], Data(4, 5), [1, 2], [2, ..., 0]),
    *(refusal("einsum", text, Data(3, 4)) for text in ("i", "ijk", "ii", "ij,j", "i1", "i.j", "......", "ij-i")),
    *(refusal("einsum", text, Data(3, 4)) for text in ("ij->k", "ij->ii", "ij->i->j", "ij->i,j", "ijk...")),
    refusal("einsum", "ij,jk", Data(3, 4), Data(3, 4)),
    refusal("einsum", "ij,jk", Data(3, 4), Data(4, 4, dtype="float64")),
    refusal("einsum", "i"),
    refusal("einsum", Data(3), [52]),
)

test_tensordot = check_cases(
    *(case("tensordot", Data(2, 3, 3), Data(3, 3, 5), dims, **EXACT) for dims in (0, 1, 2, ([2, 1], [0, -2]))),
    case("tensordot", Data(2, 1), Data(4, 3), Data(values=[[1], [0]], dtype="int64"), dtypes=("float32", "int32")),
    case("inner", Data(2, 3, 4), Data(5, 4)),
    case("inner", Data(), Data(5, 4)),
    refusal("tensordot", Data(2, 3), Data(4, 2), 1),
    refusal("tensordot", Data(2, 3), Data(3, 2), 3),
    refusal("tensordot", Data(3, 3), Data(3, 3), ([0, 1], [0])),
    refusal("tensordot", Data(3, 3), Data(3, 3), ([0, 0], [0, 1])),
    refusal("inner", Data(2, 1), Data(2, 3)),
)


def test_random_equations_match_numpy():
    rng = np.random.default_rng(0)
    for _ in range(400):
        sizes = dict(zip("abcXY", rng.integers(1, 4, 5), strict=True))
        inputs = ["".join(rng.choice(list(sizes), rng.integers(5))) for _ in range(rng.integers(1, 6))]
        letters = rng.permutation(sorted(set("".join(inputs))))
        equation = ",".join(inputs) + rng.choice(["", "->" + "".join(letters[: rng.integers(4)])])
        arrays = []
        for subscripts in inputs:
            broadcast = rng.choice(list(sizes))
            arrays.append(np.array(rng.standard_normal([1 if c == broadcast else sizes[c] for c in subscripts])))
        got = rushlight.einsum(str(equation), *map(rushlight.from_numpy, arrays)).numpy()
        np.testing.assert_allclose(got, np.einsum(equation, *arrays), atol=1e-10, err_msg=equation, strict=True)


@pytest.mark.parametrize("equation", ["ia,ja,j->i", "ia,j,ja->i"])
def test_einsum_avoids_a_huge_intermediate_result(equation):
    # From left to right, these would need terabytes.
    operands = [rushlight.ones((10**6, 2)[: len(subscripts)]) for subscripts in equation[:-3].split(",")]
    assert rushlight.einsum(equation, operands)[0].item() == 2 * 10**6
