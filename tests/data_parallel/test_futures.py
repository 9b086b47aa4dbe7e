import threading

import pytest

from rushlight import futures


def test_a_result_reaches_waiters_and_callbacks():
    first, seen = futures.Future(), []
    first.add_done_callback(lambda done: seen.append(done.value()))
    last = first.then(lambda done: done.value() + 1).then(lambda done: done.wait() * 2)
    assert not last.done()
    with pytest.raises(RuntimeError, match="no value yet"):
        last.value()
    threading.Thread(target=first.set_result, args=[2]).start()
    assert futures.wait_all([first, last]) == [2, 6] and seen == [2]
    assert futures.collect_all([first, last]).wait() == [first, last]
    with pytest.raises(RuntimeError, match="already"):
        first.set_result(3)


def test_an_exception_passes_along_a_chain():
    first = futures.Future()
    last = first.then(lambda done: done.value())
    first.set_exception(KeyError("lost"))
    for future in (first, last, futures.collect_all([last])):
        with pytest.raises(KeyError, match="lost"):
            future.wait()


def test_a_callback_on_a_collective_runs_even_if_nobody_waits():
    has_run = threading.Event()
    futures.Future._after(lambda: 1).then(lambda done: has_run.set())
    assert has_run.wait(60)
