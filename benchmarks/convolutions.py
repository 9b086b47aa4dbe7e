"""Times each implementation of convolution on each pass: the evidence for the rule that chooses between them.

Prints GFLOP/s, counting the arithmetic of a direct convolution whatever the method. oneDNN's figures include
repacking the weight, as a training step must. The last figure is for compiled inference: the output from a weight
that is already packed, with a norm and ReLU, of an input that has been through ReLU.
"""

import argparse
import time
from collections.abc import Callable

import rushlight.backends
from rushlight._C import ops

# Input channels, output channels, side of the input, side of the kernel, stride, groups.
LAYERS = [
    (3, 64, 224, 7, 2, 1),
    (3, 32, 224, 3, 2, 1),
    (64, 64, 56, 1, 1, 1),
    (64, 256, 56, 1, 1, 1),
    (256, 64, 56, 1, 1, 1),
    (256, 512, 56, 1, 2, 1),
    (128, 512, 28, 1, 1, 1),
    (1024, 256, 14, 1, 1, 1),
    (512, 2048, 7, 1, 1, 1),
    (128, 128, 56, 3, 2, 1),
    (512, 512, 14, 3, 2, 1),
    (16, 16, 32, 3, 1, 1),
    (32, 32, 28, 3, 1, 1),
    (64, 64, 56, 3, 1, 1),
    (128, 128, 28, 3, 1, 1),
    (256, 256, 14, 3, 1, 1),
    (512, 512, 7, 3, 1, 1),
    (48, 64, 35, 5, 1, 1),
    (24, 72, 56, 1, 1, 1),
    (480, 20, 1, 1, 1, 1),
    (128, 128, 56, 3, 1, 32),
    (256, 256, 28, 3, 1, 32),
    (512, 512, 28, 3, 2, 32),
    (512, 512, 14, 3, 1, 32),
    (1024, 1024, 7, 3, 1, 32),
    (96, 96, 112, 3, 2, 96),
    (144, 144, 56, 3, 1, 144),
    (672, 672, 14, 5, 1, 672),
    (96, 96, 56, 7, 1, 96),
]
ENGINES = ("onednn", "direct", "winograd", "sliding", "automatic")


def channels_last(*shape: int) -> rushlight.Tensor:
    return ops._empty_channels_last(shape).normal_()


def passes(batch: int, layer: tuple[int, ...], engines: list[str]) -> tuple[float, list[Callable[[str], object]]]:
    """The operations in one pass, and a function of the engine's name for each pass."""
    inputs, outputs, side, kernel, stride, groups = layer
    options = ((stride, stride), ((kernel - 1) // 2 if kernel > stride else 0,) * 2, (1, 1), groups)
    x, w = channels_last(batch, inputs, side, side), channels_last(outputs, inputs // groups, kernel, kernel)
    grad = ops._convolution(x, w, None, *options)
    rectified, line, packed = x.relu(), rushlight.ones(outputs), {}
    for engine in engines:
        rushlight._C._force_engine(engine)
        packed[engine] = ops._pack_filters(w, x.shape, *options)
    return 2.0 * grad.numel() * w.numel() / outputs, [
        lambda _: ops._convolution(x, w, None, *options),
        lambda _: ops._convolution_input_gradient(grad, w, x.shape, *options),
        lambda _: ops._convolution_weight_gradient(grad, x, w.shape, *options),
        lambda engine: ops._fused_convolution(rectified, w, packed[engine], *options, line, line, None, "relu"),
    ]


def suits(engine: str, layer: tuple[int, ...]) -> bool:
    inputs, outputs, _, kernel, stride, groups = layer
    narrowest = min(inputs, outputs) // groups
    return {
        "direct": groups == 1 or narrowest >= 16,
        "winograd": (kernel, stride, groups) == (3, 1, 1),
        "sliding": kernel > 1 and narrowest <= 32,
    }.get(engine, True)


def best_seconds(function: Callable[[str], object], engines: list[str], rounds: int) -> dict[str, float]:
    best = dict.fromkeys(engines, float("inf"))
    for _ in range(rounds):
        for engine in engines:
            rushlight._C._force_engine(engine)
            start = time.perf_counter()
            function(engine)
            best[engine] = min(best[engine], time.perf_counter() - start)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 16])
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    print(f"{rushlight.backends.cpu.get_cpu_capability()}, {rushlight.get_num_threads()} threads")
    print("Each cell: output / input gradient / weight gradient / fused output\n")
    print("| Batch | In, out, side, kernel, stride, groups | " + " | ".join(ENGINES) + " |")
    print("| --- " * (2 + len(ENGINES)) + "|")
    for batch in arguments.batches:
        for layer in LAYERS:
            engines = [engine for engine in ENGINES if suits(engine, layer)]
            work, functions = passes(batch, layer, engines)
            times = [best_seconds(function, engines, arguments.rounds) for function in functions]
            cells = [
                " / ".join(f"{work / seconds[engine] / 1e9:3.0f}" for seconds in times) if engine in engines else ""
                for engine in ENGINES
            ]
            print(f"| {batch} | {', '.join(map(str, layer)):24} | " + " | ".join(f"{cell:21}" for cell in cells) + " |")


if __name__ == "__main__":
    main()
