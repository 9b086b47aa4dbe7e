"""The handle of an operation that goes on in the background."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING

from rushlight import _C
from rushlight._C import Tensor
from rushlight.distributed._errors import DistBackendError

if TYPE_CHECKING:
    from rushlight.futures import Future


def seconds_in(timeout: timedelta) -> float:
    if not isinstance(timeout, timedelta):
        raise TypeError(f"timeout must be a datetime.timedelta, but got {timeout!r}")
    if timeout <= timedelta():
        raise ValueError(f"timeout must be positive, but got {timeout.total_seconds()} s")
    return timeout.total_seconds()


class Work:
    """What `async_op=True` returns. Leave the operation's tensors alone until it is completed."""

    def __init__(
        self, parts: Sequence[_C._Work], tensors: Sequence[Tensor], finish: Callable[[], None] | None = None
    ) -> None:
        self._parts, self._tensors, self._finish = parts, list(tensors), finish

    def wait(self, timeout: timedelta | None = None) -> bool:
        """Raises if the operation failed. If `timeout` passes first it raises too, but the operation goes on."""
        seconds = seconds_in(timeout) if timeout else None
        for part in self._parts:
            try:
                part.wait(seconds)
            except RuntimeError as error:
                # Any other type comes from a signal's handler.
                if type(error) is not RuntimeError:
                    raise
                raise DistBackendError(*error.args) from None
        finish, self._finish = self._finish, None
        if finish is not None:
            finish()
        return True

    def is_completed(self) -> bool:
        """Whether the operation has ended, well or badly."""
        if not all(part.is_completed() for part in self._parts):
            return False
        self.exception()
        return True

    def exception(self) -> Exception | None:
        """What `wait` would raise, if the operation has ended."""
        try:
            if all(part.is_completed() for part in self._parts):
                self.wait()
        except DistBackendError as error:
            return error
        return None

    def is_success(self) -> bool:
        """Whether nothing has gone wrong so far."""
        return self.exception() is None

    def synchronize(self) -> None:
        """Makes the current stream wait for a collective on a GPU. The CPU has no streams."""
        if any(tensor.is_cuda for tensor in self._tensors):
            self.wait()

    def result(self) -> list[Tensor]:
        """Waits, and returns the tensors that hold the outcome."""
        self.wait()
        return self._tensors

    def get_future(self) -> Future[list[Tensor]]:
        """A future of `result()`."""
        from rushlight.futures import Future

        return Future._after(self.result, self.is_completed)

    def source_rank(self) -> int:
        """Of a completed receive: the sender's rank within the group."""
        return int(self._parts[0].source())

    _source_rank = source_rank

    def _handle_if(self, async_op: bool) -> Work | None:
        if async_op:
            return self
        self.wait()
        return None
