from operator_cases import ALL, Data, Named, case, check_cases, refusal

BLOCK = Data(2, 3, 4, 5)
SCALAR = Data()
EMPTY = Data(2, 0, 3)


def view_case(name, *args, dtypes=("float64", "uint8"), **kwargs):
    """A row that also compares the exact strides and offset of each view, and that it shares the input's memory."""

    def geometry(m, x, *rest, **options):
        result = getattr(x, name)(*rest, **options)
        views = result if isinstance(result, tuple) else (result,)
        root = x if x._base is None else x._base
        return [(view, view.stride(), view.storage_offset(), view._base is root) for view in views]

    return case(geometry, *args, dtypes=dtypes, **kwargs)


def in_place(name):
    def change(m, x, *args):
        x = x.clone(memory_format=m.contiguous_format)
        assert getattr(x, name)(*args) is x
        return x, x.stride()

    return change


test_reordering = check_cases(
    view_case("permute", BLOCK, 3, 0, -2, 1),
    view_case("permute", SCALAR, ()),
    view_case("transpose", BLOCK, 1, -1),
    view_case("transpose", SCALAR, 0, -1),
    view_case("t", Data(3, 4)),
    view_case("t", Data(3)),
    view_case("movedim", BLOCK, 1, -1),
    view_case("movedim", BLOCK, (0, -1), (2, 0)),
    case("moveaxis", SCALAR, 0, 0),
    case("swapaxes", BLOCK, 0, 2),
    case(lambda m, x: x.detach() * x, BLOCK),
    case(in_place("t_"), Data(3, 4)),
    case(in_place("transpose_"), BLOCK, 0, 2),
    refusal("permute", BLOCK, (0, 1, 2)),
    refusal("permute", BLOCK, (0, 1, 2, 2)),
    refusal("permute", BLOCK, (0, 1, 2, 4)),
    refusal("transpose", BLOCK, 0, 4),
    refusal("t", BLOCK),
    refusal("movedim", BLOCK, (0, 1), (2,)),
    refusal("movedim", BLOCK, (0, 1), (2, 2)),
)

test_broadcasting = check_cases(
    view_case("expand", Data(3, 1), 2, -1, 4),
    view_case("expand", Data(3, 1), 1, 3, 0),
    view_case("expand", SCALAR, 2, 3),
    case("Tensor.expand_as", Data(3, 1), Data(2, 3, 4)),
    view_case("broadcast_to", Data(1, 3), (2, 4, 3)),
    case("broadcast_tensors", Data(3, 1), Data(4), SCALAR),
    case("meshgrid", Data(3), Data(4), SCALAR, indexing="ij", dtypes=ALL),
    case("meshgrid", [Data(3), Data(4), Data(2)], indexing="xy"),
    refusal("Tensor.expand", Data(3, 2), 3, 4),
    refusal("Tensor.expand", Data(3, 2), 2),
    refusal("Tensor.expand", Data(3), -1, 3),
    refusal("broadcast_tensors", Data(3), Data(4)),
    refusal("meshgrid", Data(2, 2), indexing="ij"),
    refusal("meshgrid", Data(2), Data(2, dtype="int64"), indexing="ij"),
    refusal("meshgrid", Data(2), indexing="ji"),
)

test_cutting = check_cases(
    view_case("select", BLOCK, 1, -1),
    view_case("narrow", BLOCK, -1, -4, 3),
    view_case("narrow", BLOCK, 1, 3, 0),
    *(view_case("diagonal", BLOCK, offset, -1, 1) for offset in (0, 1, -3, 9, -9)),
    view_case("diagonal", Data(4, 4)),
    *(view_case("unfold", BLOCK, *window) for window in ((-1, 3, 1), (2, 2, 2), (3, 1, 3), (1, 0, 1), (0, 2, 7))),
    view_case("unfold", SCALAR, 0, 1, 1, orders=0),
    refusal("select", BLOCK, 0, 2),
    refusal("select", SCALAR, 0, 0),
    refusal("narrow", BLOCK, 0, 3, 0),
    refusal("narrow", BLOCK, 0, 1, 2),
    refusal("narrow", BLOCK, 0, 0, -1),
    refusal("diagonal", BLOCK, 0, 1, -3),
    refusal("diagonal", Data(3)),
    refusal("Tensor.unfold", BLOCK, 0, 3, 1),
    refusal("Tensor.unfold", BLOCK, 0, 1, 0),
)

test_splitting = check_cases(
    *(view_case("split", BLOCK, size, -1) for size in (1, 2, 9, [1, 0, 4])),
    *(view_case("chunk", BLOCK, count, 3) for count in (1, 2, 4, 9)),
    *(view_case("tensor_split", BLOCK, where, 3) for where in (1, 3, 7, [1, 3], [4, 2, 9], [-2], [])),
    *(view_case("unbind", BLOCK, dim) for dim in (0, 1, -1)),
    case("split", EMPTY, 2, 1),
    case("chunk", EMPTY, 3, 1),
    view_case("unbind", EMPTY, 1),
    view_case("split_with_sizes", BLOCK, [2, 1], 1),
    case("split", BLOCK, split_size_or_sections=2, dim=1),
    case("tensor_split", BLOCK, Data(values=[1, 2], dtype="int64"), 2),
    case("tensor_split", BLOCK, Data(values=3, dtype="int64"), 2),
    case(lambda m, x: x.chunk(3, 1)[1], BLOCK),
    refusal("split", BLOCK, 0),
    refusal("split", BLOCK, -1),
    refusal("split", BLOCK, [1, 2]),
    refusal("split", BLOCK, [3, -1]),
    refusal("split", SCALAR, 1),
    refusal("chunk", BLOCK, 0),
    refusal("chunk", BLOCK, 2, 4),
    refusal("tensor_split", BLOCK, 0),
    refusal("unbind", SCALAR),
)

test_reshaping = check_cases(
    case(lambda m, x: x.contiguous().view(6, -1, 2), BLOCK, dtypes=ALL),
    case(lambda m, x: x.contiguous()[:, :, ::2].view(2, 3, 1, 2, 5).stride(), BLOCK),
    case(lambda m, x, y: x.contiguous().view_as(y), BLOCK, Data(6, 20)),
    *(case("reshape", BLOCK, shape) for shape in ((-1,), (6, 20), (2, 3, 2, 2, 5), (5, 1, 24))),
    case("reshape", EMPTY, (3, -1, 5)),
    case("reshape", Data(1, 1), ()),
    case(lambda m, x: x.contiguous().t().flatten()._base is None, Data(3, 4)),
    case("Tensor.reshape_as", BLOCK, Data(4, 30)),
    *(case("flatten", BLOCK, *dims) for dims in ((), (1,), (1, 2), (2, 2))),
    case("flatten", SCALAR),
    *(case("ravel", data) for data in (BLOCK, SCALAR, Data(4))),
    view_case("unflatten", BLOCK, 2, (2, -1)),
    *(view_case("squeeze", Data(1, 3, 1, 2), *dims) for dims in ((), (0,), (1,), ((0, -2),))),
    view_case("squeeze", SCALAR, 0),
    *(view_case("unsqueeze", Data(3, 4), dim) for dim in (0, 1, -1)),
    case(in_place("squeeze_"), Data(1, 3, 1)),
    case(in_place("unsqueeze_"), Data(3, 4), 1),
    *(
        case(lambda m, x, dtype: x.contiguous().view(dtype), Data(2, 3, 4), Named(dtype), dtypes=("float32",), orders=0)
        for dtype in ("int32", "uint8", "int64")
    ),
    refusal("Tensor.view", BLOCK, 7, -1),
    refusal("Tensor.view", BLOCK, -1, -1),
    refusal(lambda m, x: x.t().view(-1), Data(3, 4)),
    refusal("Tensor.view", Data(3), Named("float64")),
    refusal("reshape", EMPTY, (0, -1)),
    refusal("reshape", BLOCK, (-2, -60)),
    refusal("flatten", BLOCK, 2, 1),
    refusal("unflatten", BLOCK, 1, (2, 2)),
    refusal("squeeze", BLOCK, 4),
    refusal("unsqueeze", BLOCK, 5),
)


def overwritten_through_view(m, x, y):
    base = x.clone()
    base[1:, ::2].mul_(y)
    return base


test_strided = check_cases(
    *(
        case(lambda m, x, *geometry: x.contiguous().as_strided(*geometry), Data(2, 3, 4), *geometry)
        for geometry in (((4, 6), (6, 1)), ((3, 3), (1, 1), 2), ((2, 5), (0, 3), 1), ((), (), 7), ((0, 2), (1, 1)))
    ),
    case(lambda m, x: x.contiguous()[1].as_strided((2, 2), (1, 4)), Data(2, 3, 4)),
    case(lambda m, x: x.contiguous().expand(3, 4).as_strided((3,), (1,), 1), Data(4)),
    case(overwritten_through_view, Data(3, 4, 2), Data(2)),
    refusal("as_strided", Data(6), (2, 4), (4, 1)),
    refusal("as_strided", Data(6), (2,), (-1,), 3),
    refusal("as_strided", Data(6), (2,), (1, 1)),
    refusal("as_strided", Data(6), (2,), (1,), -1),
)

test_named_splits = check_cases(
    *(view_case(name, Data(4, 2, 6), where) for name in ("hsplit", "vsplit", "dsplit") for where in (2, [1, 3])),
    view_case("hsplit", Data(6), 3),
    case("unsafe_split", BLOCK, 2, 1),
    case("unsafe_chunk", BLOCK, 2, 1),
    refusal("hsplit", SCALAR, 1),
    refusal("vsplit", Data(4), 2),
    refusal("dsplit", Data(4, 4), [1]),
    *(refusal("hsplit", BLOCK, sections) for sections in (0, 2)),
)

test_shapes = check_cases(
    view_case("adjoint", BLOCK),
    view_case("narrow", BLOCK, 1, Data(values=-2, dtype="int32"), 2),
    case(lambda m: [list(m.broadcast_shapes(*shapes)) for shapes in ([], [3], [(2, 1), 3, (0, 1, 1)])], orders=0),
    refusal("adjoint", Data(3)),
    refusal("narrow", BLOCK, 1, Data(values=[1], dtype="int64"), 2),
    refusal("broadcast_shapes", (2,), (3,)),
    refusal("broadcast_shapes", (-1,)),
)
