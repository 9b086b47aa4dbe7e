"""Compiled inference of ResNet-50, against eager mode, tuned PyTorch and ONNX Runtime, and the time to compile."""

from __future__ import annotations

import contextlib
import math
import statistics
import sys
import tempfile
from pathlib import Path

from rushlight._bench import machine, resnet
from rushlight._bench.report import Report, Row
from rushlight._bench.resnet import TUNED, check_preloaded, find_tcmalloc
from rushlight._bench.sides import OURS, BenchmarkError, Side, require_peer, turns

EAGER, RUNTIME = "eager", "ONNX Runtime"
BARS = {EAGER: 1.0, TUNED: 1.5, RUNTIME: 1.0}
COMPILING_BAR_SECONDS = 2
IMAGES_PER_TURN = 8
TOLERANCE = 1e-3

MODEL = """
import numpy
random = numpy.random.default_rng(0)
model = build_model(source, "resnet50", [], random, gain=1).eval()
images = lib.from_numpy(random.standard_normal((batch, 3, 224, 224), dtype="float32")).clone()

def infer():
    with lib.inference_mode():
        return model(images).numpy()
"""
SETUPS = {
    OURS: MODEL + "model = lib.compile(model)",
    EAGER: MODEL + "lib.onnx.export(model, (images,), path, input_names=['images']); numpy.save(path, images.numpy())",
    TUNED: MODEL + "model, images = (part.to(memory_format=lib.channels_last) for part in (model, images))",
    RUNTIME: """
import numpy
options = lib.SessionOptions()
options.intra_op_num_threads = threads
session = lib.InferenceSession(path, options, providers=["CPUExecutionProvider"])
images = numpy.load(path + ".npy")

def infer():
    return session.run(None, {"images": images})[0]
""",
}
MODULES = {OURS: "rushlight", EAGER: "rushlight", TUNED: "torch", RUNTIME: "onnxruntime"}

# An eager step comes first, so that making primitives and taking memory from the system do not count as compiling.
COMPILING = (
    MODEL
    + """
import timeit

def step():
    model.zero_grad()
    model(images).square().mean().backward()

model.train()
step()
model = lib.compile(model)
first, *later = timeit.repeat(step, number=1, repeat=4)
"""
)


def measure_batch(sides: list[Side], batch: int, rounds: int, threads: int) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        names = {"source": str(resnet.MODEL_SOURCE), "batch": batch, "threads": threads, "path": f"{folder}/model.onnx"}
        for side in sides:
            side.call("define", SETUPS[side.name], names)
    sizes = {side.name: side.call("evaluate", "float(abs(infer()).sum())") for side in sides}
    if not all(math.isclose(found, sizes[TUNED], rel_tol=TOLERANCE) for found in sizes.values()):
        raise BenchmarkError(f"from the same weights at batch {batch}, the sides' outputs differ in size: {sizes}.")
    seconds: dict[str, list[float]] = {side.name: [] for side in sides}
    for side in turns(sides, rounds):
        seconds[side.name].append(side.call("time_best_call", "infer()", max(1, IMAGES_PER_TURN // batch)))
    return Row(f"batch {batch}", {name: statistics.median(samples) for name, samples in seconds.items()}, BARS)


def time_compiling(threads: int) -> str:
    """The report's sentence on compiling for training."""
    with Side(OURS, threads) as side:
        side.call("load", "rushlight")
        side.call("define", COMPILING, {"source": str(resnet.MODEL_SOURCE), "batch": 2})
        first, later = side.call("evaluate", "first, min(later)")
    return (
        f"Compiling the model for training {'passes' if first - later < COMPILING_BAR_SECONDS else 'FAILS'} its bar of "
        f"{COMPILING_BAR_SECONDS} s: at batch 2, the first step takes {first:.2f} s and a later one {later:.2f} s."
    )


def measure(rounds: int, threads: int, peer_python: str, batches: list[int], tcmalloc: Path | None) -> Report:
    prefixes = require_peer(peer_python, "onnxruntime")
    tcmalloc = tcmalloc.absolute() if tcmalloc else find_tcmalloc(prefixes)
    conditions = machine.conditions(threads)
    with contextlib.ExitStack() as stack:
        ours, eager = (stack.enter_context(Side(name, threads)) for name in (OURS, EAGER))
        tuned = stack.enter_context(Side(TUNED, threads, peer_python, settings={"LD_PRELOAD": str(tcmalloc)}))
        sides = [ours, eager, tuned, stack.enter_context(Side(RUNTIME, threads, peer_python))]
        check_preloaded(tuned, tcmalloc)
        versions = {side.name: side.call("load", MODULES[side.name]) for side in sides}
        conditions |= {"PyTorch": versions[TUNED], RUNTIME: versions[RUNTIME]}
        rows = []
        for batch in dict.fromkeys(batches):
            print(f"Measuring batch {batch}", file=sys.stderr, flush=True)
            rows.append(measure_batch(sides, batch, rounds, threads))
    method = (
        "Compiled float32 inference of ResNet-50 on 3x224x224 images. Tuned PyTorch has `channels_last`, and tcmalloc "
        "preloaded. ONNX Runtime runs the model as Rushlight exports it. Times are medians over "
        f"{rounds} rounds of each turn's best call. {time_compiling(threads)}"
    )
    return Report("inference", method, conditions, rows)
