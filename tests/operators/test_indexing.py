import numpy as np
import pytest
from operator_cases import ALL, NUMBERS, WIDE_FLOATS, Data, case, check_cases, places, refusal

pytestmark = pytest.mark.filterwarnings("ignore:The reduce argument")

BLOCK = Data(3, 4, 2, 5)
LARGE = Data(70, 40, 33)
SOME = ("float32", "float64", "bfloat16", "uint8", "int64", "bool")
BULK = {"dtypes": ("float32", "uint8"), "orders": 1}


def index(values, dtype="int64"):
    return Data(values=values, dtype=dtype)


def mask(*shape):
    return Data(*shape, dtype="bool")


def read(m, x, key):
    return x[key]


def write(m, x, key, value):
    x = x.clone()
    x[key] = value
    return x


test_subscripts = check_cases(
    case(read, BLOCK, (1, slice(None, None, 2), None, ..., -1), dtypes=ALL),
    case(read, BLOCK, index([2, -1, 2, 0]), dtypes=ALL),
    case(read, BLOCK, (slice(None), index([[1], [3]], "int32"), ..., index([0, 4, 4]))),
    case(read, BLOCK, (..., mask(2, 5))),
    case(read, LARGE, places(90, high=70), **BULK),
    case(read, LARGE, (..., places(50, high=33)), **BULK),
    case(read, LARGE, mask(70, 40, 33), **BULK),
    case(write, BLOCK, (slice(1, None), 0), Data(1, 1, 2, 1), dtypes=ALL),
    case(write, BLOCK, (slice(None), index([3, 0])), Data(2, 1, 5), dtypes=ALL),
    case(write, BLOCK, mask(3, 4), 1, dtypes=ALL),
    case(write, BLOCK, (0, slice(None), mask(2)), Data()),
    case(write, LARGE, (slice(None), index(np.arange(39, 3, -1))), Data(36, 33), **BULK),
)

test_index_put = check_cases(
    case("index_put", BLOCK, (index([0, 2]), index([-1, 1])), Data(2, 2, 5), dtypes=ALL),
    case("index_put", BLOCK, (index([0, 2, 0, 0]),), Data(5), accumulate=True, dtypes=SOME),
    case("index_put", Data(2, 3), (index([[True, False, True], [False, False, True]], "bool"),), Data(3)),
    case("index_put", BLOCK, (mask(3, 4),), Data(), accumulate=True),
    case("index_put", LARGE, (places(200, high=70),), Data(200, 40, 33), accumulate=True, **BULK),
    refusal("index_put", BLOCK, (index([3]),), Data()),
    refusal("index_put", BLOCK, (index([0]),), Data(4)),
    refusal("index_put", BLOCK, (index([0]),), Data(dtype="float64")),
    refusal("index_put", BLOCK, (index([0.0], "float32"),), Data()),
    refusal("index_put", Data(3), (index([0]), index([0])), Data()),
    refusal("index_put", Data(0), (index([0]),), Data()),
)

test_slices = check_cases(
    *(case("index_select", BLOCK, dim, index([1, 0, 1]), dtypes=SOME) for dim in (0, 1, 2, -1)),
    case("index_select", BLOCK, 1, index(2, "int32")),
    case("index_select", BLOCK, 1, index([])),
    case("index_select", Data(), 0, index([0])),
    case("index_select", LARGE, 1, places(64, high=40), **BULK),
    *(case("index_add", Data(3, 3, 3), dim, index([2, 0, 2]), Data(3, 3, 3), dtypes=SOME) for dim in (0, 1, -1)),
    case("index_add", Data(4), 0, index([1, 1], "int32"), Data(2), alpha=-2, dtypes=(*WIDE_FLOATS, "int32")),
    case("index_add", Data(), 0, index(0), Data()),
    case("index_add", Data(50, 300), 0, places(400, high=50), Data(400, 300), **BULK),
    case("index_copy", BLOCK, 1, index([3, 0]), Data(3, 2, 2, 5), dtypes=ALL),
    case("index_copy", Data(4), 0, index(2), Data()),
    case("index_fill", BLOCK, -1, index([4, -5]), 2, dtypes=ALL),
    case("index_fill", BLOCK, 1, index([1, 1, 2]), Data()),
    refusal("index_select", BLOCK, 0, index([3])),
    refusal("index_select", BLOCK, 0, index([-1])),
    refusal("index_select", BLOCK, 0, index([[0]])),
    refusal("index_select", BLOCK, 0, index([0], "float32")),
    refusal("index_select", BLOCK, 4, index([0])),
    refusal("index_add", Data(3), 0, index([3]), Data(1)),
    refusal("index_add", Data(2, 3), 0, index([0]), Data(2, 3)),
    refusal("index_add", Data(2, 3), 0, index([0]), Data(1, 1)),
    refusal("index_add", Data(2, 3), 0, index([0]), Data(1, 3, dtype="float64")),
    refusal("index_copy", Data(2, 3), 0, index([-1]), Data(1, 3)),
    refusal("index_copy", Data(2, 3), 0, index([0]), Data(2, 3)),
    refusal("index_copy", Data(2, 3), 0, index([0]), Data(1, 2)),
    refusal("index_fill", BLOCK, 0, index([3]), 1),
    refusal("index_fill", BLOCK, 0, index([0]), Data(2)),
    refusal("index_fill", BLOCK, 0, index([0]), 300, dtypes=("uint8",)),
)

DISTINCT = index([[[2, 0], [1, 3]], [[0, 1], [3, 2]]])

test_elements = check_cases(
    *(case("gather", BLOCK, dim, places(2, 4, 2, 3, high=2), dtypes=SOME) for dim in (0, 1, 2, -1)),
    case("gather", Data(4), 0, index([3, 3, 0, 1, 3], "int32")),
    case("gather", Data(4), 0, index(2)),
    case(lambda m, x, rows: x.gather(1, rows.expand(3, 6, 20)), Data(3, 4, 20), places(3, 6, 1, high=4)),
    case("gather", Data(), 0, index([0, 0]), orders=0),
    case("gather", BLOCK, 0, index([]), orders=0),
    case("gather", LARGE, 1, places(70, 50, 33, high=40), **BULK),
    case("scatter", Data(2, 3, 4), 2, DISTINCT, Data(2, 2, 2), dtypes=ALL),
    case("scatter", Data(2, 3, 4), 2, DISTINCT, Data(3, 3, 3), orders=0),
    case("scatter", Data(2, 3, 4), -1, DISTINCT, value=1, dtypes=ALL),
    case("scatter", Data(2, 3, 4), -1, DISTINCT, 2, reduce="add", orders=0),
    case("scatter", Data(2, 3, 4), -1, DISTINCT, Data(2, 2, 2), reduce="add", orders=0),
    *(case("scatter_add", BLOCK, dim, places(3, 4, 2, 5, high=2), BLOCK, dtypes=SOME) for dim in (0, 1, -1)),
    case("scatter_add", LARGE, 0, places(70, 40, 33, high=9), LARGE, **BULK),
    case("take_along_dim", Data(3, 1, 4), Data(1, 2, 5, low=-4, high=4, dtype="int64"), 2, dtypes=SOME),
    case("take_along_dim", Data(12), index([11, 0, 5, 5])),
    refusal("gather", Data(2, 3), 0, index([[2]])),
    refusal("gather", Data(2, 3), 0, index([[-1]])),
    refusal("gather", Data(2, 3), 0, index([0])),
    refusal("gather", Data(2, 3), 0, index([[0, 0, 0, 0]])),
    refusal("gather", Data(2, 3), 2, index([[0]])),
    refusal("gather", Data(0, 3), 0, index([[0]])),
    refusal("gather", Data(2), 0, index([0], "float32")),
    refusal("scatter", Data(2), 0, index([2]), 1),
    refusal("scatter", Data(2), 0, index([0, 1]), Data(1)),
    refusal("scatter", Data(2), 0, index([0]), Data(1, dtype="float64")),
    refusal("scatter", Data(2), 0, index([0]), Data(1), reduce="mean"),
    refusal("scatter_add", Data(2), 0, index([-1]), Data(1)),
    refusal("take_along_dim", Data(2, 3), index([0]), 0),
)

test_masks = check_cases(
    *(case(name, Data(3, 4, 5, low=-1, high=2), dtypes=ALL) for name in ("nonzero", "Tensor.nonzero", "argwhere")),
    *(case("nonzero", Data(values=values)) for values in (0.0, 1.0, [], [0.0, -0.0, float("nan"), 0.5], [[0.0, 0.0]])),
    *(case("nonzero", mask(*shape), as_tuple=True) for shape in ((), (7,), (70, 1, 1100), (90001, 2))),
    case("where", mask(3, 4)),
    case("masked_select", BLOCK, mask(4, 1, 5), dtypes=ALL),
    case("masked_select", Data(5), mask(3, 5)),
    case("masked_select", Data(), index(True, "bool")),
    case("masked_scatter", BLOCK, mask(4, 1, 5), Data(11, 12), dtypes=ALL),
    case("masked_scatter", Data(), index(True, "bool"), Data(2)),
    refusal("masked_select", Data(3), index([1, 0, 1], "uint8")),
    refusal("masked_select", Data(3), mask(4)),
    refusal("masked_scatter", Data(2), index([True, True], "bool"), Data(1)),
    refusal("masked_scatter", Data(2), mask(2), Data(2, dtype="float64")),
)

WORDS = index([[1, 4, 1], [0, 1, 4]])

test_tables = check_cases(
    case("nn.functional.embedding", WORDS, Data(5, 12), dtypes=NUMBERS),
    *(case("nn.functional.embedding", WORDS, Data(5, 3), padding_idx=row) for row in (1, -1)),
    case("nn.functional.embedding", WORDS, Data(5, 3), scale_grad_by_freq=True, orders=1),
    case("nn.functional.embedding", index(3, "int32"), Data(5, 3)),
    case("nn.functional.embedding", index([]), Data(5, 3), orders=1),
    case("nn.functional.embedding", places(8, 60, high=50), Data(50, 300), dtypes=("float32",), orders=1),
    *(case("nn.functional.one_hot", classes, *count) for classes in (WORDS, index(2)) for count in ((), (7,))),
    case("nn.functional.one_hot", index([]), 3),
    refusal("nn.functional.embedding", index([5]), Data(5, 3)),
    refusal("nn.functional.embedding", index([-1]), Data(5, 3)),
    refusal("nn.functional.embedding", index([0], "float32"), Data(5, 3)),
    refusal("nn.functional.embedding", WORDS, Data(5)),
    refusal("nn.functional.embedding", WORDS, Data(5, 3), padding_idx=5),
    refusal("nn.functional.one_hot", WORDS, 4),
    refusal("nn.functional.one_hot", index([-1])),
    refusal("nn.functional.one_hot", index([])),
    refusal("nn.functional.one_hot", index([1], "int32")),
)

POSITIONS = Data(values=[[7, -1], [0, 30]], dtype="int64")

test_flat_positions = check_cases(
    case("take", BLOCK, POSITIONS, dtypes=SOME),
    case("take", Data(), Data(values=0, dtype="int64")),
    *(case("put", BLOCK, POSITIONS, Data(4), adds, dtypes=SOME) for adds in (False, True)),
    case("put", Data(3), Data(values=[1, 1, -2], dtype="int64"), Data(3), True),
    case("unravel_index", Data(2, 3, low=0, high=60), (3, 4, 5), dtypes=("int64", "int32"), strides=False),
    *(case("nonzero_static", Data(3, 4), size=size, fill_value=9, dtypes=("bool",)) for size in (0, 2, 20)),
    refusal("take", Data(3), POSITIONS),
    refusal("take", BLOCK, Data(values=[0], dtype="int32")),
    refusal("put", Data(3), POSITIONS, Data(4)),
    refusal("put", Data(0), POSITIONS, Data(4)),
    refusal("put", BLOCK, POSITIONS, Data(3)),
    refusal("unravel_index", Data(3), (3, 4)),
    refusal("nonzero_static", BLOCK, size=-1),
)
