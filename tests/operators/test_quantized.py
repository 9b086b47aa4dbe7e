from operator_cases import Data, case, check_cases


def round_trip(m, x):
    if m.__name__ == "torch":
        return m.fake_quantize_per_tensor_affine(x, 0.03125, 100, 0, 255)
    return m._C.ops._dequantize(m._C.ops._quantize(x, 0.03125, 100), 0.03125, 100)


def dynamic_linear(m, x, weight, bias):
    if m.__name__ == "torch":
        return m.nn.functional.linear(x, weight, bias)
    return m._C.ops._dynamic_int8_linear(x, *m._C.ops._quantize_weight(weight, True), bias, True)


def layer(m, x, weight):
    if m.__name__ == "torch":
        return x.float() @ weight.float().T
    arguments = (x, weight, m.ones(len(weight)), None, None, 1.0, 0, True)
    return (m._C.ops._int8_layer_kernel if m._C._onednn_version() else m._C.ops._int8_layer)(*arguments)


ROW = {"dtypes": ["float32"], "orders": 0}
test_quantized = check_cases(
    case(round_trip, Data(2, 3, 4, low=-6, high=6), **ROW),
    case(dynamic_linear, Data(2, 3, 8, low=-1, high=1), Data(5, 8, low=-1, high=1), Data(5), tolerance=0.03, **ROW),
    case(layer, Data(3, 8, high=255, dtype="uint8"), Data(5, 8, low=-64, high=64, dtype="int8"), **ROW),
)
