"""The records that the fusing passes make. tests/compiling covers the passes, and so most programs."""

import pytest
from operator_cases import ALL, FLOATS, Data, case, check_cases
from oracle import dtype_name

import rushlight

fused, joined_lookup = rushlight._C.ops._fused, rushlight._C.ops._joined_lookup


def gated_sums(fw, x, y):
    if fw is not rushlight:
        gated = (x * y).sigmoid() - x
        return gated, gated.sum((0, 2)), gated.amax((0, 2), keepdim=True)
    program = "v0 = input T; v1 = input T; v2 = mul T v0 v1; v3 = sigmoid T v2; v4 = sub T v3 v0 1; "
    program += "store v4; sum T v4; amax T v4 keepdim"
    return fused(program.replace("T", dtype_name(x)), [x, y], [], x.shape, [0, 2])


def swapped(fw, x, y):
    if fw is not rushlight:
        return y, x
    fused(f"v0 = input {dtype_name(x)}; v1 = input {dtype_name(x)}; store v1; store v0", [x, y], [x, y], x.shape, [])
    return x, y


def total_of_nothing(fw, x):
    return (
        fused("v0 = input float32; prod float32 v0", [x], [], x.shape, [1, 3])[0]
        if fw is rushlight
        else x.prod(3).prod(1)
    )


test_fused = check_cases(
    case(gated_sums, Data(3, 4, 5), Data(4, 1), dtypes=FLOATS, orders=0, tolerance=1e-2),
    case(swapped, Data(2, 3, 64), Data(2, 3, 64), dtypes=ALL, orders=0),
    case(total_of_nothing, Data(2, 0, 1500, 3), dtypes=["float32"], orders=0),
)


def features(fw, table, dense, ids):
    if fw is rushlight:
        return joined_lookup([table, dense, table], [ids[:, 0], None, ids[:, 1:]], [4, 14], 1, table.dtype)
    return fw.cat([table[ids[:, 0]], dense.flatten(1), table[ids[:, 1:]].flatten(1)], 1)


test_joined_lookup = check_cases(
    case(features, Data(5, 3), Data(4, 1, 5), Data(4, 3, low=0, high=5, dtype="int64"), dtypes=ALL, orders=0),
    case(features, Data(5, 4), Data(4, 2), Data(4, 3, low=0, high=5, dtype="int32"), orders=0),
)


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("v0 = input float32", "needs an output"),
        ("v0 = input float32; store v1", "earlier value"),
        ("v0 = input complex64; store v0", "real dtype"),
        ("v0 = input float64; store v0", "to be float64"),
        ("v0 = input float32; v2 = neg float32 v0; store v2", "v1 next"),
        ("v0 = input float32; v1 = cumsum float32 v0; store v1", "no pointwise operator"),
        ("v0 = input float32; v1 = add float32 v0 v0; store v1", "takes 3 operands"),
        ("v0 = input float32; v1 = add float32 v0 v0 v0; store v1", "expects a number"),
        ("v0 = input float32; v1 = exp int64 v0; store v1", "not implemented for int64"),
        ("v0 = input float32; median float32 v0", "cannot read"),
    ],
)
def test_a_bad_program_is_refused(program, message):
    with pytest.raises(RuntimeError, match=message):
        fused(program, [rushlight.ones(3)], [], [3], [])


def test_tensors_that_do_not_fit_are_refused():
    x, program = rushlight.ones(8), "v0 = input float32; store v0"
    with pytest.raises(RuntimeError, match="broadcast"):
        fused(program, [x], [], [4], [])
    with pytest.raises(RuntimeError, match="overlaps"):
        fused(program, [x[:4]], [x[::2]], [4], [])
    with pytest.raises(RuntimeError, match="do not add up"):
        joined_lookup([x], [None], [2, 5], 1, x.dtype)
