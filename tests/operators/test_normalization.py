from operator_cases import WIDE_FLOATS, Data, case, check_cases, refusal

F = "nn.functional."
SHAPES = [(6, 5), (40, 19), (4, 3, 2), (3, 4, 21), (2, 17, 5, 6), (3, 1, 4, 4), (2, 3, 2, 3, 4)]
HALVES = ("float16", "bfloat16")


def running(channels, dtype=None):
    return Data(channels, grad=False, dtype=dtype), Data(channels, low=0.5, grad=False, dtype=dtype)


def affine(*shape, dtype=None):
    return Data(*shape, dtype=dtype), Data(*shape, dtype=dtype)


def train(m, x, mean, var, *parameters, **options):
    return m.nn.functional.batch_norm(x, mean, var, *parameters, training=True, **options), mean, var


test_batch_norm = check_cases(
    *(case(train, Data(*shape), *running(shape[1]), *affine(shape[1])) for shape in SHAPES),
    *(case(F + "batch_norm", Data(*shape), *running(shape[1]), *affine(shape[1])) for shape in SHAPES),
    case(train, Data(4, 3, 9), *running(3), momentum=0.7, eps=0.1),
    case(train, Data(4, 3, 9), *running(3), None, Data(3), orders=1),
    case(train, Data(4, 3, 9, grad=False), *running(3), Data(3), None),
    case(train, Data(4, 3, 9), *running(3, "float32"), *affine(3, dtype="float32"), dtypes=HALVES),
    case(train, Data(0, 3, 2), *running(3), *affine(3), orders=1),
    case(train, Data(2, 0, 2), *running(0), orders=1),
    case(F + "batch_norm", Data(4, 3, 9), None, None, training=True),
    case(F + "batch_norm", Data(4, 3, 9), *running(3), eps=0.0),
    case(F + "batch_norm", Data(1, 3), *running(3)),
    case(F + "batch_norm", Data(4, 3, 9, grad=False), *running(3), *affine(3)),
    case(F + "batch_norm", Data(4, 3, 9), *running(3, "float32"), dtypes=HALVES),
    case(train, Data(values=[[1, float("inf"), 0], [2, 3, float("nan")]]), *running(3), dtypes=WIDE_FLOATS, orders=0),
    refusal(F + "batch_norm", Data(3), None, None, training=True),
    refusal(F + "batch_norm", Data(1, 3), None, None, training=True),
    refusal(F + "batch_norm", Data(2, 3), None, None),
    refusal(F + "batch_norm", Data(2, 3), Data(3), None, training=True),
    refusal(F + "batch_norm", Data(2, 3), *running(4)),
    refusal(F + "batch_norm", Data(2, 3), *running(3), Data(2)),
    refusal(F + "batch_norm", Data(2, 3), *running(3, "float64")),
    refusal(F + "batch_norm", Data(2, 3), *running(3, "float32"), Data(3), dtypes=("float16",)),
    refusal(F + "batch_norm", Data(2, 3), None, None, training=True, dtypes=("int64",)),
    refusal(F + "batch_norm", Data(2, 3), None, None, training=True, eps=0.0),
    refusal(F + "batch_norm", Data(2, 3), *running(3), eps=-1.0),
    refusal(lambda m, x, mean, var: train(m, x, mean.requires_grad_(), var), Data(2, 3), *running(3)),
)
