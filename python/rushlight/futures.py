"""Results that arrive later, such as those of collectives."""

from __future__ import annotations

import contextlib
import contextvars
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

__all__ = ["Future", "collect_all", "wait_all"]

T = TypeVar("T")
S = TypeVar("S")

_are_awaited = contextvars.ContextVar("are_awaited", default=False)


@contextlib.contextmanager
def _awaited_later() -> Iterator[None]:
    """Callbacks that are added in here run in `wait`, and so in an order that is the same on every rank."""
    token = _are_awaited.set(True)
    try:
        yield
    finally:
        _are_awaited.reset(token)


class Future(Generic[T]):
    """A value that is set once, and that any thread can wait for.

    >>> first = torch.futures.Future()
    >>> second = first.then(lambda done: done.value() + 1)
    >>> first.set_result(1)
    >>> second.wait()
    2
    """

    def __init__(self, *, devices: Sequence[Any] | None = None) -> None:
        self._lock, self._is_done = threading.Lock(), threading.Event()
        self._result: Any = None
        self._error: BaseException | None = None
        self._callbacks: list[Callable[[Future[T]], object]] = []
        # Blocks until this future is done, if nothing else would complete it. Whoever runs it takes it.
        self._drive: Callable[[], object] | None = None

    @classmethod
    def _after(cls, wait: Callable[[], T], is_completed: Callable[[], bool] | None = None) -> Future[T]:
        """The future of `wait()`, which is called when the result is needed."""
        future = cls()
        future._drive = lambda: future._settle_with(wait)
        if is_completed is not None:
            future._can_drive_at_once = is_completed  # type: ignore[method-assign]
        return future

    def _can_drive_at_once(self) -> bool:
        return False

    def _run(self) -> None:
        with self._lock:
            drive, self._drive = self._drive, None
        if drive is not None:
            drive()

    def _settle(self, result: Any, error: BaseException | None) -> None:
        with self._lock:
            if self._is_done.is_set():
                raise RuntimeError("this Future already has its result")
            self._result, self._error, self._drive = result, error, None
            self._is_done.set()
            callbacks, self._callbacks = self._callbacks, []
        for callback in callbacks:
            callback(self)

    def _settle_with(self, compute: Callable[[], T]) -> None:
        try:
            result = compute()
        except BaseException as error:
            self._settle(None, error)
        else:
            self._settle(result, None)

    def done(self) -> bool:
        if self._can_drive_at_once():
            self._run()
        return self._is_done.is_set()

    def wait(self) -> T:
        """Blocks until there is a result, and returns it or raises its exception."""
        self._run()
        self._is_done.wait()
        return self.value()

    def value(self) -> T:
        """The result of a future that is done."""
        if not self.done():
            raise RuntimeError("this Future has no value yet. Call wait().")
        if self._error is not None:
            raise self._error
        result: T = self._result
        return result

    def set_result(self, result: T) -> None:
        self._settle(result, None)

    def set_exception(self, result: BaseException) -> None:
        if not isinstance(result, BaseException):
            raise TypeError(f"expected an exception, but got {type(result).__name__}")
        self._settle(None, result)

    def add_done_callback(self, callback: Callable[[Future[T]], object]) -> None:
        """Calls `callback(future)` when this is done: at once if it is, and otherwise perhaps on another thread."""
        with self._lock:
            if not self._is_done.is_set():
                self._callbacks.append(callback)
                if self._drive is not None and not _are_awaited.get():
                    threading.Thread(target=self._run, daemon=True).start()
                return
        callback(self)

    def then(self, callback: Callable[[Future[T]], S]) -> Future[S]:
        """The future of `callback(future)`, which is called as by `add_done_callback`."""
        following: Future[S] = Future()
        following._drive = self._run
        self.add_done_callback(lambda done: following._settle_with(lambda: callback(done)))
        return following


def collect_all(futures: Sequence[Future[Any]]) -> Future[list[Future[Any]]]:
    """The future of the list of these, once all are done. It raises if one of them does."""
    listed = list(futures)

    def wait() -> list[Future[Any]]:
        wait_all(listed)
        return listed

    return Future._after(wait, lambda: all(future.done() for future in listed))


def wait_all(futures: Sequence[Future[T]]) -> list[T]:
    return [future.wait() for future in futures]
