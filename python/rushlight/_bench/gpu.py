"""A training step of ResNet-50 on a GPU, eager and compiled, against eager PyTorch."""

from __future__ import annotations

from rushlight import _gpu, cuda
from rushlight._bench import resnet, steps
from rushlight._bench.report import Report
from rushlight._bench.sides import BenchmarkError
from rushlight._bench.small import PYTORCH

EAGER_BAR, COMPILED_BAR = 1.1, 2.0
# Both sides convolve in TF32, as they do by default, and need not choose the same kernels.
LOSS_TOLERANCE = 2e-2
STEPS_PER_TURN = 10

SETUP = """
import numpy
random = numpy.random.default_rng(0)
model = build_model(source, "resnet50", [], random).to(device)
images = lib.from_numpy(random.standard_normal((batch, 3, 224, 224), dtype="float32")).to(device)
labels = lib.from_numpy(random.integers(1000, size=batch)).to(device)
optimizer = lib.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)

def train():
    loss = lib.nn.functional.cross_entropy(model(images), labels)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss

if compiles and lib.__name__ == "rushlight":
    train = lib.compile(train)

def step():
    return train().item()
"""


def _step(batch: int, compiles: bool, device: str = "cuda") -> steps.Step:
    names = {"source": str(resnet.MODEL_SOURCE), "batch": batch, "compiles": compiles, "device": device}
    return steps.Step(f"batch {batch}{', compiled' if compiles else ''}", SETUP, names, STEPS_PER_TURN, LOSS_TOLERANCE)


def measure(rounds: int, threads: int, peer_python: str, batches: list[int]) -> Report:
    try:
        is_simulated = _gpu.usable().is_simulated()
    except RuntimeError as error:
        raise BenchmarkError(str(error)) from None
    if is_simulated:
        raise BenchmarkError("the device is a simulation, whose times mean nothing.")
    chosen = [*(_step(batch, compiles=False) for batch in dict.fromkeys(batches)), _step(1, compiles=True)]
    what = (
        "One float32 training step of ResNet-50 on 3x224x224 images that are already on the GPU: forward, "
        "cross-entropy, backward, SGD with momentum, clearing the gradients, reading the loss. PyTorch is eager in "
        f"every row, and the compiled one needs {COMPILED_BAR:g}x."
    )
    report = steps.measure("resnet50", what, chosen, rounds, threads, peer_python)
    for row, step in zip(report.rows, chosen, strict=True):
        row.bars = {PYTORCH: COMPILED_BAR if step.names["compiles"] else EAGER_BAR}
    report.conditions["GPU"] = cuda.get_device_name()
    return report
