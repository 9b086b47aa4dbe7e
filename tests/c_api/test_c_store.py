"""A store that a shared library registers from C, used from Python. Run as a script, this file is one rank."""

import ctypes
import gc
import pickle
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from c_programs import compile_c

import rushlight
from rushlight import kvstore

HERE = Path(__file__).parent


def train(fw, share, wrap):
    """The weights after some steps on this share of each batch."""
    nn, random = fw.nn, np.random.default_rng(0)
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.Tanh(), nn.Flatten(), nn.Linear(32, 16), nn.ReLU(), nn.Linear(16, 3))
    for parameter in model.double().parameters():
        # Only the first rank starts with these values, so the other needs the broadcast.
        values = random.standard_normal(parameter.shape) / 4 + (share.start or 0)
        parameter.detach().copy_(fw.from_numpy(values))
    wrapped, optimizer = wrap(model), fw.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for _ in range(5):
        images, labels = fw.from_numpy(random.standard_normal((8, 3, 4, 4))), fw.from_numpy(random.integers(0, 3, 8))
        optimizer.zero_grad()
        nn.functional.cross_entropy(wrapped(images[share]), labels[share]).backward()
        optimizer.step()
    return [parameter.detach().numpy() for parameter in model.parameters()]


def counter(library, name):
    return ctypes.c_int.in_dll(library, name).value


def be_a_rank(path, rank, descriptor):
    library = ctypes.CDLL(path)
    store = kvstore.create("pair", options=f"{rank} {descriptor}")
    wrap = lambda model: rushlight.nn.parallel.DistributedDataParallel(model, kvstore=store, bucket_cap_mb=0.001)
    weights = train(rushlight, slice(4 * int(rank), 4 * int(rank) + 4), wrap)
    pickle.dump((weights, counter(library, "issued_tickets"), counter(library, "open_tickets")), sys.stdout.buffer)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = compile_c(tmp_path_factory.mktemp("c") / "libpair.so", "-shared", "-fPIC", HERE / "pair_store.c")
    return ctypes.CDLL(str(path))


@pytest.fixture
def ends():
    first, second = socket.socketpair()
    with first, second:
        yield first, second


def test_two_ranks_take_the_steps_that_pytorch_takes_on_the_whole_batch(library, ends, monkeypatch):
    import torch

    monkeypatch.setenv("PYTHONPATH", f"{Path(rushlight.__file__).parents[1]}:{HERE.parent}")
    ranks = []
    for rank, end in enumerate(ends):
        command = [sys.executable, __file__, library._name, str(rank), str(end.fileno())]
        ranks.append(subprocess.Popen(command, pass_fds=[end.fileno()], stdout=subprocess.PIPE))
        end.close()
    try:
        outputs = [rank.communicate(timeout=120)[0] for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    expected = train(torch, slice(None), lambda model: model)
    for weights, issued, left_open in map(pickle.loads, outputs):
        assert issued > 5 and left_open == 0
        for actual, wanted in zip(weights, expected, strict=True):
            np.testing.assert_allclose(actual, wanted, rtol=1e-10, atol=1e-12)


def test_a_store_waits_without_the_gil_and_can_compress(library, ends):
    def add_up(rank):
        store = kvstore.create("Pair", options=f"{rank} {ends[rank].fileno()}", compression=rushlight.bfloat16)
        assert (store.type, store.rank, store.num_workers) == ("pair", rank, 2)
        store.pushpull("key", value := rushlight.tensor([1.001, 2.0]) * (rank + 1))
        return value.tolist()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(add_up, range(2))) == [[3, 6], [3, 6]]


def test_an_exchange_that_nobody_waits_for_still_ends_before_its_store(library, ends):
    ends[1].close()
    exchange = kvstore.create("pair", options=f"0 {ends[0].fileno()}")._store.pushpull("key", rushlight.ones(2))
    gc.collect()
    assert (counter(library, "open_stores"), counter(library, "open_tickets")) == (1, 1)
    del exchange
    assert (counter(library, "open_stores"), counter(library, "open_tickets")) == (0, 0)


def test_failures_arrive_as_exceptions(library, ends):
    with pytest.raises(ValueError, match="create of the store 'pair' failed: the options must be"):
        rushlight.nn.parallel.DistributedDataParallel(rushlight.nn.Linear(1, 1), kvstore="pair")
    with pytest.raises(ValueError, match="2 workers cannot have rank 5"):
        kvstore.create("pair", options="5 0")
    with pytest.raises(TypeError, match="must be a str"):
        kvstore.create("pair", options=5)
    with pytest.raises(ValueError, match="only .*'pair'"):
        kvstore.create("other")
    ends[1].close()
    with pytest.raises(RuntimeError, match="the other rank has gone"):
        kvstore.create("pair", options=f"0 {ends[0].fileno()}").pushpull("key", rushlight.ones(2))


if __name__ == "__main__":
    be_a_rank(*sys.argv[1:])
