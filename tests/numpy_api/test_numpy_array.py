"""How arrays live among tensors, NumPy's arrays and Python's objects."""

import copy
import pickle

import numpy
import pytest
from numpy_cases import check, check_once
from processes import run_python, succeeded

import rushlight
import rushlight.numpy as np
from rushlight import nn

test_text = check("repr(m), str(t), repr(e), repr(s), str(v[0]), m.shape, m.size, m.strides, m.nbytes", gradients=False)
test_single_elements_act_as_numbers = check_once("""
    a = np.arange(3); x = a[1]; y = x; x += 1; x /= 4; a, x, y
    a = np.zeros(()); b = a; a += 1; v[..., 0][...] = 5; b, v
    a = np.array([1, 1, 2]); len(set(a)), {2: "b"}[a[2]], [5, 6][a[0]], 2 in a, f"{v[0]:.2f}", round(v[0])
""")


def test_the_subpackage_loads_on_first_use_and_without_numpy():
    program = "import sys, rushlight; assert 'rushlight.numpy' not in sys.modules; rushlight.numpy.ones(2).sum()"
    program += "; assert 'numpy' not in sys.modules"
    succeeded(run_python("-c", program))


def test_a_plain_tensor_is_shared_and_stays_plain():
    tensor = rushlight.zeros(3)
    for function in (np.asarray, np.ravel, np.real, np.atleast_1d, np.squeeze, lambda x: np.add(x, 1, out=x)):
        assert type(function(tensor)) is np.ndarray and type(tensor) is rushlight.Tensor
    np.asarray(tensor)[0] = 5
    np.array(tensor)[1] = 7
    assert tensor.tolist() == [5, 1, 1]


def test_gradients_flow_between_the_two_types():
    tensor, array = rushlight.ones(2, requires_grad=True), np.array([2.0, 3.0], requires_grad=True)
    product = (np.sin(tensor) * array).to_tensor()
    assert type(product) is rushlight.Tensor and type(rushlight.exp(array)) is rushlight.Tensor
    product.sum(dim=0).backward()
    assert type(array.grad) is np.ndarray and np.allclose(array.grad, numpy.sin(1))
    assert np.allclose(tensor.grad, numpy.cos(1) * numpy.array([2, 3]))
    assert repr(array) == "array([2., 3.], requires_grad=True)"
    assert rushlight.autograd.gradgradcheck(lambda x: np.linalg.norm(np.cumprod(x[::-1])), [array])


def test_an_array_can_be_trained_by_hand_or_by_an_optimizer():
    by_hand, optimized = (np.array([1.0, -2.0], requires_grad=True) for _ in range(2))
    optimizer = rushlight.optim.SGD([optimized], lr=0.25)
    for _ in range(2):
        np.sum(by_hand**2 + optimized**2).backward()
        with rushlight.no_grad():
            by_hand -= 0.25 * by_hand.grad
        by_hand.grad = None
        optimizer.step()
        optimizer.zero_grad()
    assert by_hand.is_leaf and by_hand.tolist() == optimized.tolist() == [0.25, -0.5]


def test_layers_and_functions_written_in_python_see_a_tensor():
    rushlight.manual_seed(0)
    tensor = rushlight.randn(2, 3, 4, 4)
    model = nn.Sequential(nn.Flatten(2), nn.BatchNorm1d(3), nn.Linear(16, 2))
    encoder = nn.Sequential(nn.Flatten(1, 2), nn.TransformerEncoderLayer(4, 2, 8, dropout=0, batch_first=True))
    for function in (model, encoder, nn.functional.normalize, lambda x: rushlight.split(x, 1)[1]):
        assert rushlight.equal(function(np.asarray(tensor)), function(tensor))


def test_numpys_arrays_and_dtypes_are_understood():
    theirs = numpy.arange(4, dtype="f4")
    np.asarray(theirs)[0] = 9
    assert theirs[0] == 9
    frozen = numpy.broadcast_to(theirs, (2, 4))
    assert np.array_equal(frozen, frozen.tolist()) and np.asarray(theirs[::-1]).tolist() == [3, 2, 1, 9]
    assert type(theirs + np.ones(4)) is np.ndarray and (np.ones(1, "f4") * numpy.float64(2)).dtype is np.float64
    assert numpy.asarray(np.ones(2) > 0).dtype == bool and numpy.isnan(np.ones(2)).dtype is np.bool
    assert np.array(bytearray(b"a")).dtype is np.uint8 and np.array(numpy.float16(1)).dtype is np.float16
    for spec in (numpy.float32, numpy.dtype("f4"), "float32", "<f4", "f", rushlight.float32):
        assert np.zeros(1, spec).dtype is np.dtype(spec) is np.float32
    for spec in (numpy.dtype(">f4"), str, object, numpy.longdouble):
        with pytest.raises(TypeError):
            np.dtype(spec)


def test_the_default_dtype_of_tensors_has_no_say():
    rushlight.set_default_dtype(rushlight.float16)
    try:
        results = np.array([0.1]), np.arange(3) / 3, np.sqrt([2]), np.arange(3).mean(), np.linspace(0, 1, 4)
    finally:
        rushlight.set_default_dtype(rushlight.float32)
    assert {each.dtype for each in results} == {np.float64} and results[0].item() == 0.1


def test_copies_and_pickles_are_arrays():
    array = np.arange(6).reshape(2, 3).T
    for twin in (copy.copy(array), copy.deepcopy(array), pickle.loads(pickle.dumps(array))):
        assert type(twin) is np.ndarray and np.array_equal(twin, array)
        twin += 1
        assert array[0, 0] == 0


def test_the_standards_entry_points():
    assert np.ones(1).__array_namespace__(api_version=np.__array_api_version__) is np
    with pytest.raises(ValueError, match="1999"):
        np.ones(1).__array_namespace__(api_version="1999.12")
    info = np.__array_namespace_info__()
    assert info.dtypes(kind="real floating") == {"float32": np.float32, "float64": np.float64}
    assert info.default_device() in info.devices() and info.default_dtypes()["integral"] is np.int64


def test_data_that_contains_itself_is_refused():
    data = [1]
    data.append(data)
    rows = []
    rows += [rows, rows]
    for each in (data, rows, [rows]):
        with pytest.raises(ValueError):
            np.array(each)
