"""The loader with worker processes: its batches, seeds, memory, failures and ends."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from both import in_hidden_layout, on_both, run_script
from child_processes import METHODS, Calls, Counted, Unloadable, assert_ended, draws, image
from processes import python_environment

import rushlight
from rushlight.utils.data import DataLoader, _workers, default_collate, get_worker_info

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded", "ignore:This DataLoader will")


def forked(dataset, batch_size=None, num_workers=2, fw=rushlight, **options):
    options = {"multiprocessing_context": "fork", "timeout": 60, **options}
    return fw.utils.data.DataLoader(dataset, batch_size, num_workers=num_workers, **options)


def segments():
    return {line.split()[4] for line in Path("/proc/self/maps").read_text().splitlines() if "memfd:rushlight" in line}


def is_image_batch(batch):
    images, labels = batch
    return rushlight.equal(images, labels.float().view(-1, 1, 1, 1).expand(-1, 3, 64, 64))


@pytest.fixture(autouse=True)
def no_worker_is_left():
    before = set(multiprocessing.active_children())
    yield
    assert set(multiprocessing.active_children()) <= before


@pytest.mark.parametrize("method", METHODS)
def test_every_start_method_gives_the_batches_of_no_workers(method):
    count = multiprocessing.get_context(method).Value("i")
    dataset = Counted(rushlight.randn(23, 5000), rushlight.arange(23), count=count)
    epochs = []
    for options in ({}, {"num_workers": 2, "multiprocessing_context": method, "persistent_workers": True}):
        loader = DataLoader(dataset, 4, shuffle=True, generator=rushlight.Generator().manual_seed(1), **options)
        epochs.append([*loader, *loader])
    rushlight.testing.assert_close(epochs[1], epochs[0], rtol=0, atol=0)
    assert epochs[1][0][0].is_shared() and count.value == 4 * 23


@pytest.mark.parametrize("batching", [{}, {"batch_size": 3}, {"batch_size": 3, "drop_last": True}], ids=str)
@pytest.mark.parametrize("prefetch_factor", [1, 3])
def test_uneven_streams_interleave_as_in_pytorch(batching, prefetch_factor):
    def batches(fw):
        class Shards(fw.utils.data.IterableDataset):
            def __iter__(self):
                info = fw.utils.data.get_worker_info()
                assert info.dataset is self and info.num_workers == 3 and info.seed == fw.initial_seed()
                return iter(range(100 * info.id, 100 * info.id + [4, 0, 17][info.id]))

        loader = forked(Shards(), num_workers=3, fw=fw, prefetch_factor=prefetch_factor, **batching)
        return [np.asarray(batch).tolist() for batch in loader]

    assert batches(rushlight) == batches(torch)
    assert get_worker_info() is None


class Tagged(rushlight.Tensor):
    pass


def test_all_kinds_of_tensor_arrive_whole():
    rushlight.manual_seed(0)
    base = rushlight.randn(8, 16, 16, 16)
    tagged = base.as_subclass(Tagged)
    tagged.note = "kept"
    sample = [
        *(base.to(dtype) for dtype in (rushlight.bfloat16, rushlight.bool, rushlight.complex128)),
        *(base.permute(3, 1, 0, 2), base[1:, ::2], base[0, 0, 0].expand(4096, 16), base[:0], base[0, 0, 0, 0]),
        *(in_hidden_layout(base), base.relu().to_sparse(), rushlight.nn.Parameter(base), tagged),
        [base + index for index in range(300)],
    ]
    (arrived, array, text), *_ = forked([(sample, base.numpy(), "text" * 99_999)], collate_fn=lambda sample: sample)
    rushlight.testing.assert_close(arrived, sample, rtol=0, atol=0)
    assert list(map(type, arrived)) == list(map(type, sample)) and arrived[-2].note == "kept"
    assert arrived[3].stride() == sample[3].stride() and arrived[-3].requires_grad
    assert np.array_equal(array, base.numpy()) and text == "text" * 99_999


def test_collation_in_a_worker_promotes_and_refuses_as_elsewhere():
    rows = [rushlight.ones(100, 100).long(), rushlight.rand(100, 100), rushlight.rand(100, 100).T]
    loader = forked([*rows, rushlight.ones(10_000)], 1, batch_sampler=[[0, 1], [1, 2], [1, 3]])
    batches = iter(loader)
    rushlight.testing.assert_close([next(batches), next(batches)], [default_collate(rows[i : i + 2]) for i in (0, 1)])
    with pytest.raises(RuntimeError, match="equal size"):
        next(batches)


def test_views_of_a_batch_share_its_memory():
    def collate(samples):
        images, _ = default_collate(samples)
        return images, images[1:]

    ((images, tail),) = forked(Calls(image, 4), 4, collate_fn=collate)
    assert tail.data_ptr() == images[1].data_ptr()


def test_requests_and_answers_larger_than_a_socket_do_not_deadlock():
    loader = forked(range(600_000), 100_000, collate_fn=lambda samples: samples, prefetch_factor=3)
    assert [index for batch in loader for index in batch] == list(range(600_000))


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_draw_distinct_yet_reproducible_random_numbers(persistent):
    loader = forked(Calls(draws, 4), persistent_workers=persistent)
    rushlight.manual_seed(11)
    first = list(loader)
    state = rushlight.get_rng_state()
    second = list(loader)
    assert len(set(sum(first + second, []))) == 24
    rushlight.manual_seed(11)
    assert list(loader) == first
    rushlight.set_rng_state(state)
    assert list(forked(Calls(draws, 4))) == second


def test_a_forked_worker_can_compute_after_the_parent_used_threads():
    def work(index):
        return (rushlight.full((256, 256), index + 1.0) @ rushlight.ones(256, 256)).abs().mean().item()

    threads = rushlight.get_num_threads()
    rushlight.set_num_threads(2)
    try:
        assert work(-0.5) == 128
        assert list(forked(Calls(work, 2), num_workers=1)) == [256, 512]
        assert work(3) == 1024
    finally:
        rushlight.set_num_threads(threads)


@on_both
def test_persistent_workers_start_once_and_forget_an_abandoned_epoch(fw):
    starts = []
    dataset = Calls(lambda index: [index, os.getpid(), starts], 9)
    loader = forked(dataset, fw=fw, persistent_workers=True, worker_init_fn=starts.append)
    first = list(loader)
    assert [(index, ids) for index, _, ids in first] == [(index, [index % 2]) for index in range(9)]
    next(iter(loader))
    assert list(loader) == first


def test_workers_read_no_further_ahead_than_asked():
    taken = []
    batches = iter(forked(range(99), sampler=(taken.append(index) or index for index in range(99)), prefetch_factor=3))
    assert len(taken) == 6
    assert next(batches) == 0 and len(taken) == 7


def test_out_of_order_a_slow_sample_holds_up_no_others():
    gate = multiprocessing.get_context("fork").Event()
    batches = iter(forked(Calls(lambda index: index or gate.wait() - 1, 9), in_order=False, prefetch_factor=1))
    assert [next(batches) for _ in range(8)] == list(range(1, 9))
    gate.set()
    assert list(batches) == [0]


def test_workers_outlive_the_thread_that_started_them():
    made = []
    thread = threading.Thread(target=lambda: made.append(iter(forked(range(50)))))
    thread.start()
    thread.join()
    assert list(made[0]) == list(range(50))


def test_segments_are_reused_though_labels_are_kept():
    before, seen, kept = segments(), set(), []
    for batch in forked(Calls(image, 400), 2):
        assert is_image_batch(batch)
        kept.append(batch[1])
        seen |= segments() - before
    del batch
    assert 0 < len(seen) <= 10 and segments() <= before


def test_segments_do_not_pile_up_when_sizes_change():
    before = segments()
    loader = forked(Calls(lambda index: rushlight.full((int(9000 * 1.06**index),), index * 1.0), 100), num_workers=1)
    for index, batch in enumerate(loader):
        # Eight may be idle, beside those that are under way.
        assert batch.min() == batch.max() == index and len(segments() - before) <= 8 + 6


def test_kept_batches_stay_valid_with_few_descriptors_or_mappings():
    source = """
        import resource, rushlight
        from child_processes import Calls, image
        from rushlight.utils.data import DataLoader, _transport
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
        _transport._MOST_MAPPINGS = 1500
        kept = list(DataLoader(Calls(image, 2000), num_workers=2, multiprocessing_context="fork"))
        print(all(x.min() == x.max() == y for x, y in kept), sum(x.is_shared() for x, _ in kept))
    """
    assert run_script(source) == "True 1500"


def test_a_batch_is_not_overwritten_while_a_forked_child_has_it():
    context = multiprocessing.get_context("fork")
    batches, gate = iter(forked(Calls(image, 40), 1, num_workers=1)), context.Event()
    held = [next(batches)]
    child = context.Process(target=lambda: sys.exit(0 if gate.wait() and is_image_batch(held[0]) else 1))
    child.start()
    held.clear()
    assert all(map(is_image_batch, batches))
    gate.set()
    child.join()
    assert child.exitcode == 0


def test_a_batch_that_its_worker_keeps_is_not_overwritten():
    cache = []

    def collate(samples):
        cache.append(default_collate(samples))
        return cache[len(cache) // 2]

    batches = [(int(batch[1]), is_image_batch(batch)) for batch in forked(Calls(image, 20), 1, 1, collate_fn=collate)]
    assert batches == [((index + 1) // 2, True) for index in range(20)]


class Fussy(LookupError):
    def __init__(self, code, reason):
        super().__init__(code, reason)


@pytest.mark.parametrize(
    ("error", "arrives_as"),
    [
        (ValueError("bad"), ValueError),
        (KeyError("bad"), KeyError),
        (FileNotFoundError(2, "bad"), FileNotFoundError),
        (Fussy(1, "bad"), LookupError),
        (type("Local", (Exception,), {})("bad"), RuntimeError),
    ],
)
def test_an_exception_arrives_in_turn_with_its_traceback(error, arrives_as):
    def read_sample(index):
        if index == 1:
            raise error
        return index

    batches = iter(forked(Calls(read_sample, 4)))
    assert next(batches) == 0
    with pytest.raises(arrives_as, match=r"(?s)worker process 1\.\nOriginal Traceback.*in read_sample.*bad"):
        next(batches)
    assert list(batches) == [2, 3]


def test_other_failures_in_a_worker_arrive_too():
    with pytest.raises(TypeError, match="(?s)worker process 0.*cannot pickle"):
        list(forked(Calls(lambda index: threading.Lock(), 4)))
    with pytest.raises(ZeroDivisionError, match="worker process 1"):
        list(forked(range(4), worker_init_fn=lambda worker: 1 / (worker - 1)))
    with pytest.raises(ValueError, match="(?s)worker process 0.*invalid literal"):
        list(DataLoader(Unloadable(int, "x"), num_workers=1, multiprocessing_context="spawn"))
    with pytest.raises(RuntimeError, match="exit code 4"):
        list(DataLoader(Unloadable(os._exit, 4), num_workers=1, multiprocessing_context="spawn"))
    with pytest.raises(TypeError, match="cannot pickle"):
        list(DataLoader([threading.Lock()], num_workers=2, multiprocessing_context="spawn"))


@pytest.mark.parametrize(
    ("end", "message"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "killed by signal SIGKILL"),
        (lambda: os.kill(os.getpid(), signal.SIGTERM), "killed by signal SIGTERM"),
        (lambda: sys.exit(3), "exit code 3"),
        (lambda: os._exit(0), "exit code 0"),
    ],
)
def test_a_dead_worker_raises_and_the_loader_can_start_again(end, message):
    doomed = {3}
    loader = forked(Calls(lambda index: end() if index in doomed else index, 9), persistent_workers=True)
    batches = iter(loader)
    with pytest.raises(RuntimeError, match=f"worker 1 .* exited unexpectedly .*{message}"):
        list(batches)
    with pytest.raises(RuntimeError, match="have been stopped"):
        next(batches)
    doomed.clear()
    assert list(loader) == list(range(9))
    loader._iterator._shutdown_workers()


def test_a_timeout_ends_the_workers():
    with pytest.raises(RuntimeError, match="timed out after 0.05 seconds"):
        list(forked(Calls(lambda index: time.sleep(600), 4), timeout=0.05))


def test_dropping_an_iterator_ends_even_a_stuck_worker(monkeypatch):
    monkeypatch.setattr(_workers, "_GRACE_SECONDS", 0.1)
    descriptors = len(os.listdir("/proc/self/fd"))
    batches = iter(forked(Calls(lambda index: os.getpid() if index < 2 else time.sleep(600), 9)))
    pids = [next(batches), next(batches)]
    del batches
    assert_ended(pids)
    assert len(os.listdir("/proc/self/fd")) <= descriptors


@pytest.mark.parametrize(
    ("method", "ending"), [*((method, "kill") for method in METHODS), ("fork", "interrupt"), ("fork", "exit")]
)
def test_no_worker_outlives_its_parent(method, ending, tmp_path):
    source = f"""
        import os, signal, time
        from rushlight.utils.data import DataLoader

        def collate(index):
            return os.getpid() if index < 2 or {ending == "exit"} else time.sleep(600)

        if __name__ == "__main__":
            signal.signal(signal.SIGINT, signal.default_int_handler)
            loader = DataLoader(range(9), None, num_workers=2, collate_fn=collate, multiprocessing_context="{method}")
            batches = iter(loader)
            print(next(batches), next(batches), flush=True)
            next(batches)
    """
    (tmp_path / "train.py").write_text(textwrap.dedent(source))
    environment = python_environment(*sys.path)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, tmp_path / "train.py"], env=environment, process_group=0, **pipes) as parent:
        try:
            pids = list(map(int, parent.stdout.readline().split()))
            assert len(pids) == 2
            if ending == "kill":
                parent.kill()
            elif ending == "interrupt":
                os.killpg(parent.pid, signal.SIGINT)
            assert_ended([parent.pid, *pids])
            assert parent.stderr.read().count("Traceback") == (ending == "interrupt")
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(parent.pid, signal.SIGKILL)


def exhausted(argument):
    return next(iter(()))


@pytest.mark.parametrize("num_workers", [0, 1])
def test_a_stray_stop_iteration_does_not_cut_an_epoch_short(num_workers):
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(DataLoader(range(4), num_workers=num_workers, collate_fn=exhausted))
    if num_workers:
        with pytest.raises(RuntimeError, match="StopIteration"):
            list(forked(range(4), worker_init_fn=exhausted))
