"""Training steps of an LSTM and a GRU, against PyTorch."""

from __future__ import annotations

from rushlight._bench import steps
from rushlight._bench.report import Report

LAYERS = ("LSTM", "GRU")
# The hidden size, the batch and the length.
SHAPES = [(32, 1, 500), (256, 1, 200), (64, 64, 50), (256, 8, 50), (256, 32, 35), (650, 20, 35)]

SETUP = steps.setup_for("""
draw = lambda bound, *shape: lib.from_numpy(random.uniform(-bound, bound, shape)).float()
model = getattr(lib.nn, layer)(size, size, num_layers=2)
model.load_state_dict({name: draw(size**-0.5, *value.shape) for name, value in model.state_dict().items()})
optimizer = lib.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
batches = [(draw(1, length, batch, size), draw(0.01, length, batch, size))]
loss_of = lambda outputs, targets: lib.nn.functional.mse_loss(outputs[0], targets)
""")


def step(layer: str, size: int, batch: int, length: int) -> steps.Step:
    names = {"layer": layer, "size": size, "batch": batch, "length": length}
    return steps.Step(f"{layer} of {size}, batch {batch}, {length} steps", SETUP, names)


def measure(rounds: int, threads: int, peer_python: str) -> Report:
    chosen = [step(layer, *shape) for layer in LAYERS for shape in SHAPES]
    what = (
        "One float32 training step of two layers whose input is as wide as their state: forward, mean squared error, "
        "backward, SGD with momentum, clearing the gradients."
    )
    return steps.measure("recurrent", what, chosen, rounds, threads, peer_python)
