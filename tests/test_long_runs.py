"""Memory over a long run, and after it has run out. Each script has a process to itself."""

import json

import pytest
from both import run_script
from installation import needs_usual_build

pytestmark = needs_usual_build

SOAK = """
    import ctypes, gc, json, random, resource, sys, rushlight
    from rushlight import nn

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.image = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2))
            self.gru, self.attention = nn.GRU(8, 8, batch_first=True), nn.MultiheadAttention(8, 2, batch_first=True)
            self.head = nn.Linear(8, 2)

        def forward(self, images):
            steps = self.gru(self.image(images).mean(3).transpose(1, 2))[0]
            return self.head(self.attention(steps, steps, steps, need_weights=False)[0].mean(1))

    heap = ctypes.CDLL(None).mallinfo2
    heap.restype = type("Heap", (ctypes.Structure,), {"_fields_": [("words", ctypes.c_size_t * 10)]})
    MAPPED, IN_USE = 4, 7

    random.seed(0)
    rushlight.manual_seed(0)
    model = Model()
    forward = rushlight.compile(model) if sys.argv[1] == "compiled" else model
    optimizer = rushlight.optim.AdamW(model.parameters())
    samples = []
    for step in range(10_000):
        labels = rushlight.randint(2, (random.randint(2, 8),))
        images = rushlight.randn(len(labels), 3, random.randint(4, 40), random.randint(4, 40))
        images[:, 0, ::2] += 2 * labels.view(-1, 1, 1)
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(forward(images), labels)
        loss.backward()
        optimizer.step()
        if step % 1000 == 999:
            gc.collect()
            resident = int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
            held = heap().words[MAPPED] + heap().words[IN_USE] + rushlight.cpu.memory_reserved()
            samples.append({"resident": resident, "held": held, "objects": len(gc.get_objects()), "loss": loss.item()})
    print(json.dumps(samples))
"""


@pytest.mark.parametrize("mode", ["eager", "compiled"])
def test_ten_thousand_steps_of_changing_shapes_keep_nothing(mode):
    samples = json.loads(run_script(SOAK, mode, OMP_NUM_THREADS="1"))
    # By then the bounded caches are full. A loss of 300 bytes in each later step would show.
    settled, last = samples[2], samples[-1]
    assert last["held"] - settled["held"] < 2 << 20, samples
    # malloc's free gaps take longer to settle, as those caches turn over.
    assert last["resident"] < 1.1 * settled["resident"], samples
    assert last["objects"] - settled["objects"] < 1000, samples
    assert min(sample["loss"] for sample in samples) < 0.1


RUNNING_OUT = """
    import copy, resource, sys, rushlight
    from rushlight import nn

    rushlight.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(3, 32, 3, padding=1), nn.GroupNorm(4, 32), nn.GELU(), nn.Conv2d(32, 32, 3, padding=1), nn.Tanh(),
        nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 2),
    )
    twin = copy.deepcopy(model)
    forward = rushlight.compile(model) if sys.argv[1] == "compiled" else model

    def gradients(forward, model, images):
        model.zero_grad()
        forward(images).square().mean().backward()
        return [weight.grad for weight in model.parameters()]

    images = rushlight.randn(1, 3, 128, 128)
    want = gradients(twin, twin, images)
    gradients(forward, model, images)
    mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + (256 << 20), resource.RLIM_INFINITY))

    # As the batch shrinks, memory ends later and later in the forward pass, then in the backward pass, then not at all.
    failures, in_use = 0, rushlight._C._memory_stats()["in_use"]
    for batch in [400, 200, 100, *range(80, 0, -4)]:
        try:
            got = gradients(forward, model, images.expand(batch, -1, -1, -1))
            break
        except rushlight.OutOfMemoryError as error:
            assert "out of memory" in str(error)
            failures += 1
        assert rushlight.is_grad_enabled() and rushlight._C._memory_stats()["in_use"] < in_use + (1 << 20)
    else:
        raise SystemExit("no batch fitted")
    rushlight.testing.assert_close(got, want, rtol=1e-3, atol=1e-5)
    print(failures)
"""


@pytest.mark.parametrize("mode", ["eager", "compiled"])
def test_a_batch_that_does_not_fit_raises_and_a_smaller_one_then_trains(mode):
    # Each further thread, and each arena of malloc, would take some of the address space.
    assert int(run_script(RUNNING_OUT, mode, OMP_NUM_THREADS="2", MALLOC_ARENA_MAX="1")) > 5
