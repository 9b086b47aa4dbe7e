"""Training steps of models that classify, for the benchmarks to share."""

from __future__ import annotations

from rushlight._bench import resnet
from rushlight._bench.steps import Step, setup_for

# Fifty layers of batch norm magnify the differences in rounding.
MIXED_LOSS_TOLERANCE = 0.05

_IMAGES = """
images = lib.from_numpy(random.standard_normal((batch, *shape), dtype="float32")).clone()
if channels_last:
    model, images = (part.to(memory_format=lib.channels_last) for part in (model, images))
optimizer = lib.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)
batches = [(images, lib.from_numpy(random.integers(1000, size=batch))) for _ in range(64)]
"""
_RESNET = """
model = build_model(source, "resnet50", [], random)
shape = (3, 224, 224)
"""
_TIMM = """
import timm
model = draw_weights(timm.create_model(name), random, gain=1)
shape = model.pretrained_cfg["input_size"]
"""
_CONVNET = """
nn = lib.nn
def stage(*channels):
    return [nn.Conv2d(*channels, 3, padding=1), nn.BatchNorm2d(channels[1]), nn.ReLU(), nn.MaxPool2d(2)]
stages = [*stage(3, 32), *stage(32, 64), *stage(64, 128)]
head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 1000)]
model = draw_weights(nn.Sequential(*stages, *head), random, gain=2)
shape = (3, 64, 64)
"""
_MLP = """
layers = [layer for sizes in itertools.pairwise(widths) for layer in (lib.nn.Linear(*sizes), lib.nn.ReLU())]
model = draw_weights(lib.nn.Sequential(*layers[:-1]), random, gain=2)
optimizer = lib.optim.AdamW(model.parameters())
inputs = lib.from_numpy(random.standard_normal((batch, widths[0]), dtype="float32")).clone()
batches = [(inputs, lib.from_numpy(random.integers(widths[-1], size=batch))) for _ in range(64)]
"""


def resnet50(batch: int, is_mixed: bool = False) -> Step:
    names = {"source": str(resnet.MODEL_SOURCE), "batch": batch, "is_mixed": is_mixed}
    tolerance = MIXED_LOSS_TOLERANCE if is_mixed else resnet.LOSS_TOLERANCE
    return Step(f"ResNet-50, batch {batch}", setup_for(_RESNET + _IMAGES), names, tolerance=tolerance)


def from_timm(name: str, batch: int) -> Step:
    """The sides must have loaded timm."""
    return Step(f"{name}, batch {batch}", setup_for(_TIMM + _IMAGES), {"name": name, "batch": batch})


def convnet(batch: int) -> Step:
    return Step(f"ConvNet, batch {batch}", setup_for(_CONVNET + _IMAGES), {"batch": batch})


def mlp(widths: tuple[int, ...], batch: int) -> Step:
    name = f"MLP of {'-'.join(map(str, widths))}, batch {batch}"
    return Step(name, setup_for(_MLP), {"widths": widths, "batch": batch})
