"""What int8 costs the demo's network in accuracy, and what it gains ResNet-50 in speed.

Run it with `./dev python benchmarks/quantization.py`.
"""

from __future__ import annotations

import argparse
import contextlib
import statistics
import sys
from pathlib import Path

import rushlight
from rushlight._bench import machine, resnet
from rushlight._bench.sides import Side, turns
from rushlight.quantization import quantize
from rushlight.utils.data import DataLoader, Dataset, Subset

CALIBRATION_IMAGES = 1024
MODEL = """
import numpy
random = numpy.random.default_rng(0)
model = build_model(source, "resnet50", [], random, gain=1).eval().requires_grad_(False)
images = lib.randn(batch, 3, 224, 224)
"""
SIDES = {
    "float32, eager": MODEL,
    "float32, compiled": MODEL + "model = lib.compile(model)",
    "int8, compiled": MODEL + "model = lib.compile(lib.quantization.quantize(model, images))",
}


@rushlight.no_grad()
def accuracy(model: rushlight.nn.Module, data: Dataset) -> float:
    return sum((model(images).argmax(1) == labels).sum().item() for images, labels in DataLoader(data, 500)) / len(data)


def report_accuracy() -> None:
    sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
    import fashion_mnist
    import fashion_mnist_data

    train_set, test_set = fashion_mnist_data.load()
    rushlight.manual_seed(0)
    network = fashion_mnist.train(train_set, test_set, epochs=3)[0].eval()
    batches = [images for images, _ in DataLoader(Subset(train_set, range(CALIBRATION_IMAGES)), 128)]
    print(f"float32: {accuracy(network, test_set):.2%}")
    for method in ("minmax", "entropy"):
        for bits in (8, 7):
            quantized = quantize(network, batches, method=method, reduce_range=bits == 7)
            print(f"{method}, {bits}-bit weights: {accuracy(quantized, test_set):.2%}")


def report_speed(rounds: int) -> None:
    threads = rushlight.get_num_threads()
    print(machine.conditions(threads), "without VNNI" if rushlight._C._needs_narrow_weights() else "with VNNI")
    with contextlib.ExitStack() as stack:
        sides = [stack.enter_context(Side(name, threads)) for name in SIDES]
        for batch in (1, 16):
            for side in sides:
                side.call("load", "rushlight")
                side.call("define", SIDES[side.name], {"source": str(resnet.MODEL_SOURCE), "batch": batch})
            seconds: dict[str, list[float]] = {name: [] for name in SIDES}
            for side in turns(sides, rounds):
                seconds[side.name].append(side.call("time_best_call", "model(images)", max(1, 8 // batch)))
            print(f"batch {batch}:", *(f"{name} {statistics.median(seconds[name]) * 1e3:.1f} ms;" for name in SIDES))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("accuracy", "speed"))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if options.only != "speed":
        report_accuracy()
    if options.only != "accuracy":
        report_speed(options.rounds)
