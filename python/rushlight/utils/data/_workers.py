"""A loader's worker processes, and the iterator that deals out requests to them."""

from __future__ import annotations

import collections
import contextlib
import math
import multiprocessing
import multiprocessing.util
import os
import pickle
import select
import socket
import time
from typing import TYPE_CHECKING, Any

from rushlight.multiprocessing import _children
from rushlight.utils.data import _transport, _working
from rushlight.utils.data._channel import Channel
from rushlight.utils.data._iteration import _BaseDataLoaderIter
from rushlight.utils.data._transport import PackedBatch
from rushlight.utils.data._working import Failure

if TYPE_CHECKING:
    from rushlight.utils.data.dataloader import DataLoader

# A worker that is no longer needed has this long to finish the batch in hand, which may be writing a cache.
_GRACE_SECONDS = 5.0
# And this long when something has gone wrong, or the user is waiting after Ctrl-C.
_BRIEF_GRACE_SECONDS = 0.25

# None says that the worker's stream has ended.
_Answer = PackedBatch | Failure | None


class _Worker:
    """A worker as its loader sees it. It gives one answer for each request, in order."""

    def __init__(self, number: int, context: Any, contents: object) -> None:
        ours, theirs = socket.socketpair()
        try:
            self.process = _children.start(context, _working.main, theirs, contents, daemon=True)
        except BaseException:
            ours.close()
            raise
        ours.setblocking(False)
        self.number = number
        self.channel = Channel(ours)
        self.receiver = _transport.Receiver()
        self.answers: collections.deque[_Answer] = collections.deque()
        self._unanswered = 0
        self._unwanted = 0

    def begin_epoch(self, num_workers: int, seed: int) -> None:
        self.answers.clear()
        self._unwanted = self._unanswered
        self._send((_working.EPOCH, self.number, num_workers, seed))

    def ask(self, request: object) -> None:
        # Pickled apart, so that a worker which cannot read it still answers.
        self._send((_working.REQUEST, pickle.dumps(request, pickle.HIGHEST_PROTOCOL), self.receiver.returns()))
        self._unanswered += 1

    def _send(self, message: object) -> None:
        # A death is reported when the loader next waits.
        with contextlib.suppress(ConnectionError):
            self.channel.send(message)

    def exchange(self, events: int) -> None:
        try:
            if events & select.POLLOUT:
                self.channel.flush()
            messages = self.channel.receive() if events & ~select.POLLOUT else []
        except ConnectionError:
            raise self.death() from None
        for kind, *details in messages:
            if kind == _transport.SEGMENT:
                self.receiver.add_segment(self.channel.descriptors.popleft(), *details)
            elif kind == _transport.BATCH:
                self._take(self.receiver.accept(*details))
            else:
                self._take(details[0] if kind == _transport.FAILURE else None)

    def _take(self, answer: _Answer) -> None:
        self._unanswered -= 1
        if self._unwanted:
            self._unwanted -= 1
        else:
            self.answers.append(answer)

    def death(self) -> RuntimeError:
        _children.end([self.process], _GRACE_SECONDS)
        code = self.process.exitcode or 0
        name = _children.signal_name(code)
        cause = f"with exit code {code}" if name is None else f"and was killed by signal {name}"
        hint = " The system may have run out of memory." if name == "SIGKILL" else ""
        return RuntimeError(
            f"DataLoader worker {self.number} (pid {self.process.pid}) exited unexpectedly {cause}.{hint}"
        )


def _stop(workers: list[_Worker], grace_seconds: float) -> None:
    stopping = workers[:]
    workers.clear()
    for worker in stopping:
        worker.channel.close()
        worker.answers.clear()
        worker.receiver.close()
    _children.end([worker.process for worker in stopping], grace_seconds)


class _MultiProcessingDataLoaderIter(_BaseDataLoaderIter):
    """Whenever it takes a worker's answer, it gives that worker the next request.

    In order, that deals batches round in turn, so a seed fixes which worker makes which. Out of order, a quick worker
    gets more of them.
    """

    def __init__(self, loader: DataLoader[Any]) -> None:
        super().__init__(loader)
        self._is_persistent = loader.persistent_workers
        self._owner = os.getpid()
        self._workers: list[_Worker] = []
        self._asked: collections.deque[_Worker] = collections.deque()
        # This runs when the iterator is dropped or the process exits, but never in a forked child.
        multiprocessing.util.Finalize(self, _stop, (self._workers, _GRACE_SECONDS), exitpriority=0)
        context = loader.multiprocessing_context or multiprocessing.get_context()
        # Kept, because a spawned worker finds the dataset's locks only while they exist here.
        self._contents = loader._recipe(), loader.worker_init_fn
        try:
            for number in range(loader.num_workers):
                self._workers.append(_Worker(number, context, self._contents))
            self._begin_epoch(loader)
        except BaseException:
            self._abort()
            raise

    def _can_restart(self) -> bool:
        return bool(self._workers) and self._owner == os.getpid()

    def _reset(self, loader: DataLoader[Any]) -> None:
        """Starts another epoch with the same workers."""
        try:
            self._draw_epoch(loader)
            self._begin_epoch(loader)
        except BaseException:
            self._abort()
            raise

    def _begin_epoch(self, loader: DataLoader[Any]) -> None:
        self._timeout, self._in_order = loader.timeout, loader.in_order
        self._asked.clear()
        for worker in self._workers:
            worker.begin_epoch(len(self._workers), self._base_seed + worker.number)
        for worker in self._workers * (loader.prefetch_factor or 2):
            self._ask(worker)

    def _ask(self, worker: _Worker) -> None:
        for request in self._requests:
            worker.ask(request)
            self._asked.append(worker)
            return

    def _next_batch(self) -> Any:
        if self._owner != os.getpid():
            raise RuntimeError("this iterator's workers belong to the process that made it. Call iter(loader) again.")
        while self._asked:
            if not self._workers:
                raise RuntimeError("this iterator's workers have been stopped. Call iter(loader) to start again.")
            try:
                worker = self._wait()
                self._asked.remove(worker)
                if (answer := worker.answers.popleft()) is None:
                    continue
                self._ask(worker)
            except BaseException:
                # An interrupt can come between any two steps, so nothing is known of what is under way.
                self._asked.append(self._workers[0])
                self._abort()
                raise
            if isinstance(answer, Failure):
                raise answer.exception(worker.number)
            return self._delivered(answer.open())
        if not self._is_persistent:
            self._shutdown_workers()
        raise StopIteration

    def _ready(self) -> _Worker | None:
        if self._in_order:
            return self._asked[0] if self._asked[0].answers else None
        return next((worker for worker in self._asked if worker.answers), None)

    def _wait(self) -> _Worker:
        """The worker whose answer comes next."""
        deadline = time.monotonic() + (self._timeout or math.inf)
        while (worker := self._ready()) is None:
            if (left := deadline - time.monotonic()) <= 0:
                raise RuntimeError(f"DataLoader timed out after {self._timeout} seconds")
            self._exchange(min(left, _children.POLL_SECONDS))
        return worker

    def _exchange(self, seconds: float) -> None:
        by_descriptor = {worker.channel.link.fileno(): worker for worker in self._workers}
        poll = select.poll()
        for descriptor, worker in by_descriptor.items():
            poll.register(descriptor, select.POLLIN | (select.POLLOUT if worker.channel.unsent else 0))
        ready = poll.poll(seconds * 1000)
        for descriptor, events in ready:
            by_descriptor[descriptor].exchange(events)
        if not ready:
            for worker in self._workers:
                if worker.process.exitcode is not None:
                    raise worker.death()

    def _abort(self) -> None:
        _stop(self._workers, _BRIEF_GRACE_SECONDS)

    def _shutdown_workers(self) -> None:
        if self._owner == os.getpid():
            _stop(self._workers, _GRACE_SECONDS)
