"""The C API through ctypes: null pointers for every function, and DLPack with PyTorch and NumPy at the other end."""

import ctypes
import re
import weakref
from ctypes import byref, c_char_p, c_int32, c_int64, c_void_p, py_object

import numpy as np
import pytest
import torch
from c_programs import CODES, HEADER, LIBRARY

import rushlight

FUNCTIONS = {
    name: [" ".join(part.split()) for part in parameters.split(",")]
    for name, parameters in re.findall(r"^rl_status (rl_\w+)\((.*?)\);", HEADER, re.DOTALL | re.MULTILINE)
}
DTYPES = [name.lower() for name in CODES if isinstance(getattr(rushlight, name.lower(), None), rushlight.dtype)]
CAPSULE_NAME, USED_NAME = b"dltensor_versioned", b"used_dltensor_versioned"

api = ctypes.PyDLL(str(LIBRARY))
api.rl_last_error.restype = c_char_p


def python_function(name, result, *parameters):
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def take_managed(array):
    capsule = array.__dlpack__(max_version=(1, 0))
    pointer = python_function("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)(capsule, CAPSULE_NAME)
    python_function("PyCapsule_SetName", c_int32, py_object, c_char_p)(capsule, USED_NAME)
    return c_void_p(pointer)


def imported(array):
    handle = c_void_p()
    assert api.rl_tensor_from_dlpack(take_managed(array), byref(handle)) == 0, api.rl_last_error()
    return handle


class Exported:
    def __init__(self, handle):
        self.managed = c_void_p()
        assert api.rl_tensor_to_dlpack(handle, byref(self.managed)) == 0, api.rl_last_error()

    def __dlpack__(self, **options):
        new_capsule = python_function("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
        return new_capsule(self.managed, CAPSULE_NAME, None)

    def __dlpack_device__(self):
        return 1, 0


def test_the_library_has_the_packages_version_and_exports_the_whole_header():
    api.rl_version.restype = c_char_p
    assert api.rl_version().decode() == rushlight.version.__version__
    declared = re.findall(r"^(?!static|typedef)\w[\w *]* (rl_\w+)\(", HEADER, re.MULTILINE)
    assert len(declared) > len(FUNCTIONS) and all(hasattr(api, name) for name in declared)


OPTIONAL = {("rl_call", "result"), ("rl_tensor_set_grad", "grad"), ("rl_store_create", "options")}
POINTERS = [
    (name, index)
    for name, parameters in FUNCTIONS.items()
    for index, parameter in enumerate(parameters)
    if "*" in parameter and name != "rl_fail"
    if (name, parameter.split()[-1]) not in OPTIONAL and not parameter.endswith(" seed")
]


@pytest.mark.parametrize(("name", "index"), POINTERS)
def test_a_null_pointer_gives_a_code(name, index):
    tensor, store = imported(np.ones(1, np.float32)), c_void_p()
    assert api.rl_store_create(b"local", None, byref(store)) == 0
    valid = {
        "rl_tensor* const* inputs": (c_void_p * 1)(tensor),
        "const int64_t* sizes": (c_int64 * 1)(1),
        "const char* name": b"local",
        "const char* options": b"",
        "rl_store* store": store,
        "struct DLManagedTensorVersioned* managed": None,
        "int64_t bytes": c_int64(4),
        "int64_t root": c_int64(0),
        "rl_dtype dtype": CODES["FLOAT32"],
    }
    if name == "rl_tensor_from_dlpack" and index == 1:
        valid["struct DLManagedTensorVersioned* managed"] = take_managed(np.ones(1))

    def argument(parameter):
        if parameter in valid:
            return valid[parameter]
        if parameter.startswith("rl_tensor* "):
            return tensor
        return ctypes.create_string_buffer(64) if "*" in parameter else c_int64(1)

    arguments = [None if i == index else argument(parameter) for i, parameter in enumerate(FUNCTIONS[name])]
    assert getattr(api, name)(*arguments) == CODES["ERROR_VALUE"]
    assert re.match(f"{name}: .* is NULL", api.rl_last_error().decode())
    api.rl_tensor_release(tensor)
    api.rl_store_release(store)


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("dtype", DTYPES)
def test_dlpack_shares_memory_with_pytorch_in_both_directions(dtype):
    assert len(DTYPES) == 16
    source = torch.arange(24).reshape(2, 3, 4).to(getattr(torch, dtype))[1:, :, ::2].permute(2, 0, 1)
    handle, code = imported(source), c_int32()
    assert api.rl_tensor_dtype(handle, byref(code)) == 0 and code.value == CODES[dtype.upper()]
    elements = torch.empty(source.shape, dtype=source.dtype)
    assert api.rl_tensor_read(handle, c_void_p(elements.data_ptr()), c_int64(elements.nbytes)) == 0
    assert elements.to(torch.complex128).equal(source.to(torch.complex128))
    back = torch.from_dlpack(Exported(handle))
    api.rl_tensor_release(handle)
    describe = lambda tensor: (tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride(0), tensor.stride(2))
    assert describe(back) == describe(source)


def test_foreign_memory_lives_as_long_as_any_user_and_stays_read_only():
    array = np.arange(3.0)
    array.flags.writeable = False
    handle, alive = imported(array), weakref.ref(array)
    assert api.rl_tensor_data(handle, byref(c_void_p())) == CODES["ERROR_BUFFER"]
    back = np.from_dlpack(Exported(handle))
    api.rl_tensor_release(handle)
    del array
    assert alive() is not None and back.tolist() == [0, 1, 2] and not back.flags.writeable
    del back
    assert alive() is None


@pytest.mark.parametrize(
    ("make", "major", "code", "words"),
    [
        (lambda: np.arange(3.0)[::-1], 1, "ERROR_VALUE", "negative strides"),
        (lambda: np.zeros(17, np.uint8)[1:].view(np.float64), 1, "ERROR_BUFFER", "not aligned"),
        (lambda: np.zeros(3), 2, "ERROR_BUFFER", "version 2"),
    ],
)
def test_refused_memory_is_given_back(make, major, code, words):
    array = make()
    managed, alive = take_managed(array), weakref.ref(array)
    del array
    ctypes.c_uint32.from_address(managed.value).value = major
    assert alive() is not None
    assert api.rl_tensor_from_dlpack(managed, byref(c_void_p())) == CODES[code]
    assert words in api.rl_last_error().decode() and alive() is None


def test_a_tensor_that_requires_grad_is_not_exported():
    handle = imported(np.zeros(2))
    assert api.rl_tensor_set_requires_grad(handle, 1) == 0
    assert api.rl_tensor_to_dlpack(handle, byref(c_void_p())) == CODES["ERROR_BUFFER"]
    api.rl_tensor_release(handle)


def test_a_backward_pass_may_start_without_pythons_lock():
    unlocked, handle, grad, value = ctypes.CDLL(str(LIBRARY)), c_void_p(), c_void_p(), ctypes.c_double(3)
    assert api.rl_tensor_create(byref(value), c_int64(8), CODES["FLOAT64"], None, c_int64(0), byref(handle)) == 0
    assert api.rl_tensor_set_requires_grad(handle, 1) == unlocked.rl_backward(handle, None, 0) == 0
    assert api.rl_tensor_grad(handle, byref(grad)) == api.rl_tensor_item(grad, byref(value)) == 0 and value.value == 1
