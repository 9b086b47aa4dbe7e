import torch
from operator_cases import ALL, Data, case, check_cases, refusal


def size(m, x, dim):
    return m.tensor(x.size(dim)) if m is torch else m._C.ops._size(x, dim)


def positions(m, x):
    return m.arange(x.numel()).view(x.shape) if m is torch else m._C.ops._positions(x)


def check_unchanged(m, x, expected):
    if m is not torch:
        m._C.ops._check_unchanged(x, expected, "here")
    elif not m.allclose(x, expected, 0, 0, equal_nan=True):
        raise RuntimeError
    return x


NAN = Data(values=[1, float("nan")])

test_tracing_operators = check_cases(
    case(size, Data(2, 5), -1, orders=0),
    case(positions, Data(2, 3, 4), orders=0, dtypes=ALL),
    case(check_unchanged, NAN, NAN, orders=0),
    refusal(check_unchanged, NAN, Data(values=[1, 2])),
)
