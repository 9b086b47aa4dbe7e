"""Calls the C API in the process of c_api/server.c, which describes the messages. Values are PyTorch's tensors."""

import dataclasses
import struct
import subprocess

import torch
from c_programs import CODES
from installation import EMULATOR

DTYPE_CODES = {
    dtype: code for name, code in CODES.items() if isinstance(dtype := getattr(torch, name.lower(), None), torch.dtype)
}
DTYPES = {code: dtype for dtype, code in DTYPE_CODES.items()}
CREATE, CALL, READ, TRACK, GRAD, RELEASE, THREADS = range(7)


class RemoteError(Exception):
    pass


@dataclasses.dataclass(frozen=True)
class Handle:
    address: int


def _words(*values):
    return struct.pack(f"<{len(values)}q", *values)


def _array(data):
    return _words(len(data)) + data


def _handles(handles):
    return _words(len(handles), *(handle.address if handle else 0 for handle in handles))


def _argument(name, value):
    if value is None:
        kind, data = "none", _words(0)
    elif isinstance(value, Handle):
        kind, data = "tensor", _words(value.address)
    elif isinstance(value, int):
        kind, data = "bool" if isinstance(value, bool) else "int", _words(value)
    elif isinstance(value, float | complex):
        kind, data = type(value).__name__, struct.pack("<2d", value.real, value.imag)
    elif isinstance(value, torch.dtype):
        kind, data = "dtype", _words(DTYPE_CODES[value])
    elif isinstance(value, str | torch.memory_format):
        kind, data = "string", _array(str(value).removeprefix("torch.").encode())
    elif any(isinstance(item, Handle) for item in value):
        kind, data = "tensors", _handles(value)
    else:
        kind, data = "ints", _array(_words(*value))
    return _array(name.encode()) + _words(CODES[f"ARGUMENT_{kind.upper()}"]) + data


class Remote:
    def __init__(self, program):
        self.process = subprocess.Popen([*EMULATOR, program], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.held = []

    def _word(self):
        data = self.process.stdout.read(8)
        assert data, f"the server ended with status {self.process.wait()}"
        return struct.unpack("<q", data)[0]

    def _bytes(self):
        return self.process.stdout.read(self._word())

    def _request(self, kind, *parts):
        self.process.stdin.write(b"".join([_words(kind), *parts]))
        self.process.stdin.flush()
        if self._word() != CODES["OK"]:
            raise RemoteError(self._bytes().decode())

    def _results(self):
        results = [Handle(address) if (address := self._word()) else None for _ in range(self._word())]
        self.held += results
        return results

    def create(self, tensor):
        data = torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.detach().flatten()).view(torch.uint8)
        self._request(
            CREATE, _words(DTYPE_CODES[tensor.dtype]), _array(_words(*tensor.shape)), _array(data.numpy().tobytes())
        )
        return self._results()[0]

    def call(self, name, /, *args, **kwargs):
        arguments = [_argument(*pair) for pair in (*(("", value) for value in args), *kwargs.items())]
        self._request(CALL, _array(name.encode()), _words(len(arguments)), *arguments)
        return self._results()

    def read(self, handle):
        self._request(READ, _words(handle.address))
        dtype, sizes, data = DTYPES[self._word()], memoryview(self._bytes()).cast("q").tolist(), self._bytes()
        return torch.frombuffer(bytearray(data), dtype=dtype).view(sizes) if data else torch.empty(sizes, dtype=dtype)

    def track(self, handle):
        self._request(TRACK, _words(handle.address))

    def grad(self, root, inputs):
        self._request(GRAD, _words(root.address), _handles(inputs))
        return self._results()

    def set_threads(self, count):
        self._request(THREADS, _words(count))

    def release_all(self):
        self._request(RELEASE, _handles(self.held))
        self.held.clear()

    def close(self):
        self.process.communicate(timeout=60)
        assert self.process.returncode == 0
