"""The memory profile, against the allocator's own statistics and against models of the programs' allocations."""

import gc
import gzip
import json
import random

import numpy as np
import pytest

import rushlight
from rushlight import cpu, nn
from rushlight.profiler import profile, record_function

KB = 1024


def block(size):
    return rushlight.empty(size, dtype=rushlight.uint8)


@pytest.fixture(autouse=True)
def no_collection():
    """What other tests left must not be freed in the middle of a profile."""
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("seed", range(3))
def test_the_peak_is_the_allocators(seed):
    rng = random.Random(seed)
    held = [block(rng.randrange(32 * KB, 900 * KB)) for _ in range(10)]
    cpu.reset_peak_memory_stats()
    before = cpu.memory_allocated()
    with profile(profile_memory=True) as recorded:
        for _ in range(300):
            if held and rng.random() < 0.48:
                held.pop(rng.randrange(len(held)))
            else:
                held.append(block(rng.randrange(32 * KB, 900 * KB)))
    memory = recorded.memory()
    # The small weights of modules that other tests keep.
    small = memory.timeline[0].total - before
    assert memory.peak - small == cpu.max_memory_allocated() <= cpu.memory_reserved()
    assert memory.timeline[-1].total - small == cpu.memory_allocated()
    assert memory.peak == max(sample.total for sample in memory.timeline)
    for parts in (memory.by_role(), memory.by_module(), memory.by_operator()):
        assert sum(parts.values()) == memory.peak


@pytest.mark.parametrize("seed", range(3))
def test_what_was_alive_at_the_peak(seed):
    rng, held, most = random.Random(seed), {}, {}
    layers = [type(f"Maker{i}", (nn.Module,), {"forward": lambda self, size: block(size)})() for i in range(200)]
    with profile(profile_memory=True) as recorded:
        for layer in layers:
            held[type(layer).__name__] = layer(rng.choice([1, 700, 800, 20 * KB]))
            if sum(map(len, held.values())) > sum(most.values()):
                most = {name: len(tensor) for name, tensor in held.items()}
            while held and rng.random() < 0.48:
                del held[rng.choice(list(held))]
    found = {name: size for name, size in recorded.memory().by_module().items() if name.startswith("Maker")}
    assert found == most


def test_events_have_what_they_allocated_and_freed():
    old = block(64 * KB)
    with profile(profile_memory=True) as recorded, record_function("range"):
        kept = [rushlight.ones(count).neg() for count in (4, 1000, 64 * KB)]
        del old
    rows, size = {row.key: row for row in recorded.key_averages()}, sum(tensor.nbytes for tensor in kept)
    assert rows["aten::neg"].self_cpu_memory_usage == rows["aten::ones"].cpu_memory_usage == size
    assert (rows["range"].cpu_memory_usage, rows["range"].self_cpu_memory_usage) == (size - 64 * KB, -size - 64 * KB)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(32, 64, 4), nn.Flatten())
        self.head = nn.Linear(64, 128)

    def forward(self, x):
        return self.head(self.body(x))


def trained():
    model = Net()
    optimizer = rushlight.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    model(rushlight.ones(2, 32, 4, 4)).sum().backward()
    optimizer.step()
    return model, optimizer


@pytest.mark.parametrize("is_earlier", [True, False])
def test_weights_gradients_and_state_are_their_modules(is_earlier):
    made = trained() if is_earlier else None
    with profile(profile_memory=True) as recorded:
        made = made or trained()
        block(2**26)
    memory = recorded.memory()
    ours = [holding for holding in memory.alive_at_peak if holding.module.startswith("Net.")]
    assert all((holding.operator == "(before the profile)") == is_earlier for holding in ours)
    sums = {}
    for holding in ours:
        sums[holding.role, holding.module] = sums.get((holding.role, holding.module), 0) + holding.bytes
    sizes = {"Net.body.0": 4 * 64 * (32 * 16 + 1), "Net.head": 4 * 128 * 65}
    roles = "parameters", "gradients", "optimizer state"
    # The allocator may hand out a little more than it is asked for.
    assert sums == {(role, name): pytest.approx(size, abs=32 * KB) for name, size in sizes.items() for role in roles}
    assert memory.by_module(1)["Net.body"] == memory.by_module()["Net.body.0"]
    assert memory.by_operator()["aten::empty"] >= 2**26 and "Net.body.0" in memory.table(-1)


def test_activations_belong_to_the_operator_that_the_program_called():
    model, x = nn.Sequential(nn.Linear(8, 256), nn.Tanh()), rushlight.ones(4096, 8)
    with profile(profile_memory=True) as recorded:
        model(x)
    found = {(h.module.split(".")[1], h.operator) for h in recorded.memory().alive_at_peak if h.role == "activations"}
    assert found == {("0", "aten::linear"), ("1", "aten::tanh")}


def test_the_gradients_of_a_compiled_model_are_its_modules():
    class Layers(nn.Sequential):
        pass

    model = Layers(nn.Linear(256, 512, bias=False), nn.ReLU(), nn.Linear(512, 128, bias=False))
    compiled, optimizer = rushlight.compile(model), rushlight.optim.Adam(model.parameters())
    with profile(profile_memory=True) as recorded:
        compiled(rushlight.ones(2, 256)).sum().backward()
        optimizer.step()
    # A model that another test left alive has gradients too.
    new = [held for held in recorded.memory().alive_at_peak if held.operator != "(before the profile)"]
    gradients = {held.module: held.bytes for held in new if held.role == "gradients"}
    assert gradients == {"Layers.0": 512 * KB, "Layers.2": 256 * KB}


def test_the_weights_of_a_lazy_module_are_parameters():
    class Lazy(nn.LazyLinear):
        pass

    with profile(profile_memory=True) as recorded:
        model = Lazy(64, bias=False)
        model(rushlight.ones(256))
    assert ("parameters", "Lazy", 64 * KB) in [(*held[:2], held.bytes) for held in recorded.memory().alive_at_peak]


def test_borrowed_memory_is_not_counted():
    class Borrower(nn.Module):
        def forward(self):
            pass

    model = Borrower()
    model.register_buffer("values", rushlight.from_numpy(np.zeros(100)))
    with profile(profile_memory=True) as recorded:
        model()
    assert "Borrower" not in recorded.memory().by_module()


def test_a_long_timeline_is_thinned_and_keeps_its_peak():
    with profile(profile_memory=True) as recorded:
        for i in range(40_000):
            block(5000 if i == 12_345 else 8)
    memory = recorded.memory()
    assert memory.changes_per_sample > 1 and len(memory.timeline) < 33_000
    assert max(sample.total for sample in memory.timeline) == memory.peak == memory.timeline[0].total + 5000
    assert memory.timeline == sorted(memory.timeline, key=lambda sample: sample.time)


def test_exported_timelines(tmp_path):
    with profile(profile_memory=True) as recorded:
        kept = trained()
    memory = recorded.memory("cpu")
    for name in ("memory.json", "memory.raw.json.gz", "memory.html"):
        recorded.export_memory_timeline(tmp_path / name, "cpu")
    times, sizes = json.loads((tmp_path / "memory.json").read_text())
    assert times == sorted(times) and {len(row) for row in sizes} == {9} and max(map(sum, sizes)) == memory.peak
    assert sizes[-1][1] - sizes[0][1] >= sum(parameter.nbytes for parameter in kept[0].parameters())
    changes = json.loads(gzip.decompress((tmp_path / "memory.raw.json.gz").read_bytes()))
    assert sum(size for _, _, size, _ in changes) == memory.timeline[-1].total
    assert "<svg" in (tmp_path / "memory.html").read_text()
