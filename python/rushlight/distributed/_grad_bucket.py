"""What a communication hook is given."""

from __future__ import annotations

from rushlight import _C
from rushlight._C import Tensor


class GradBucket:
    """This rank's gradients of some parameters, not yet divided by the number of ranks."""

    def __init__(
        self, store: _C._KVStore, index: int, is_last: bool, values: Tensor, parameters: tuple[Tensor, ...]
    ) -> None:
        self._store, self._index, self._is_last = store, index, is_last
        self._values = self._buffer = values
        self._parameters = parameters

    def index(self) -> int:
        """Buckets are sent in the order of their indices."""
        return self._index

    def is_last(self) -> bool:
        return self._is_last

    def buffer(self) -> Tensor:
        """The gradients, flattened and end to end."""
        return self._buffer

    def set_buffer(self, buffer: Tensor) -> None:
        """Changes what `buffer` returns, for another hook that this bucket is passed on to."""
        self._buffer = buffer

    def gradients(self) -> list[Tensor]:
        """A view of the buffer for each parameter."""
        parts = self._buffer.split([parameter.numel() for parameter in self._parameters])
        return [part.view(parameter.shape) for part, parameter in zip(parts, self._parameters, strict=True)]

    def parameters(self) -> list[Tensor]:
        return list(self._parameters)

    def _accept(self, result: object) -> None:
        """Makes a hook's result the gradients."""
        if isinstance(result, list | tuple) and len(result) == 1:
            result = result[0]
        if not isinstance(result, Tensor) or result.numel() != self._values.numel():
            found = f"{result.numel()} elements" if isinstance(result, Tensor) else type(result).__name__
            raise ValueError(
                f"a communication hook's Future must hold a Tensor of {self._values.numel()} elements, like its "
                f"bucket, but has {found}"
            )
        if result is not self._values:
            self._values.copy_(result.reshape(-1))
