"""Checks the profiler against the clock and the allocator on ResNet-50 training steps. It exits with 1 on a miss."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable

import rushlight
from rushlight import profiler
from rushlight.vision.models import resnet50

TIME_TOLERANCE, MEMORY_TOLERANCE = 0.05, 0.01


def training_step(batch: int) -> Callable[[], float]:
    """A function that makes one step, and returns its milliseconds."""
    model = resnet50()
    optimizer = rushlight.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
    images, labels = rushlight.randn(batch, 3, 224, 224), rushlight.randint(1000, (batch,))

    def step() -> float:
        start = time.perf_counter()
        rushlight.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        optimizer.zero_grad()
        return (time.perf_counter() - start) * 1000

    return step


def measure(batch: int, rounds: int) -> bool:
    step = training_step(batch)
    step()
    step()
    shares: dict[str, list[float]] = {}
    plain_times = []
    for _ in range(rounds):
        plain_times.append(plain := step())
        with profiler.profile() as timed:
            wall = step()
        rushlight.cpu.reset_peak_memory_stats()
        with profiler.profile(record_shapes=True, profile_memory=True, with_modules=True) as full:
            full_wall = step()
        rows = timed.key_averages()
        operators = sum(row.self_cpu_time_total for row in rows if row.key.startswith("aten::"))
        for name, share in {
            "all events / that step": rows.self_cpu_time_total / 1000 / wall,
            "operators alone / that step": operators / 1000 / wall,
            "all events / a step without a profile": rows.self_cpu_time_total / 1000 / plain,
            "a profiled step / one without": wall / plain,
            "with shapes, modules and memory / one without": full_wall / plain,
        }.items():
            shares.setdefault(name, []).append(share)
    medians = {name: statistics.median(values) for name, values in shares.items()}
    ours, allocators = full.memory().peak, rushlight.cpu.max_memory_allocated()
    print(f"Batch {batch}: {statistics.median(plain_times):.0f} ms a step, {len(timed.events())} events")
    for name, share in medians.items():
        print(f"  {share:7.1%}  {name}")
    print(f"  {ours / allocators:7.1%}  the peak, {ours / 2**20:.1f} MB / the allocator's, {allocators / 2**20:.1f} MB")
    sums = [share for name, share in medians.items() if name.startswith("all events")]
    return all(abs(share - 1) <= TIME_TOLERANCE for share in sums) and abs(ours / allocators - 1) <= MEMORY_TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, nargs="+", default=[16, 1])
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    print(f"Medians of {options.rounds} rounds on {rushlight.get_num_threads()} threads")
    results = [measure(batch, options.rounds) for batch in options.batches]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
