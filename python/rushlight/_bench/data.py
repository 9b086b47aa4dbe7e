"""Loading JPEG photos with ImageNet's augmentation, against torchvision."""

from __future__ import annotations

import contextlib
import statistics
import tempfile
from pathlib import Path

from rushlight._bench import machine
from rushlight._bench.large import KEEP_FREED_MEMORY
from rushlight._bench.report import Report, Row
from rushlight._bench.sides import OURS, BenchmarkError, Side, require_peer, turns

TORCHVISION = "torchvision"
BARS = {TORCHVISION: 1.2}
BATCH = 32
PHOTOS, DISTINCT_PHOTOS = 384, 32
# ImageNet's commonest shape. At this quality the files have about its mean size, 110 KB.
WIDTH, HEIGHT, QUALITY = 500, 375, 89
JITTERS = {"Crop and flip": [], "With colour jitter": [0.4, 0.4, 0.4], "With hue too": [0.4, 0.4, 0.4, 0.1]}

SETUP = """
import importlib, os, pathlib, time
vision = importlib.import_module(package)

def start(jitter):
    global loader
    T = vision.transforms
    steps = [T.RandomResizedCrop(224), T.RandomHorizontalFlip(), *([T.ColorJitter(*jitter)] if jitter else [])]
    steps += [T.ToTensor(), T.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]
    photos = vision.datasets.ImageFolder(folder, T.Compose(steps))
    lib.manual_seed(0)
    loader = lib.utils.data.DataLoader(photos, batch, shuffle=True, num_workers=workers, persistent_workers=workers > 0)
    return max(held_bytes() for _ in loader)

def stop():
    global loader
    del loader

def held_bytes():
    import multiprocessing
    processes = [os.getpid(), *(child.pid for child in multiprocessing.active_children())]
    summaries = [pathlib.Path(f"/proc/{process}/smaps_rollup").read_text() for process in processes]
    return sum(int(summary.partition("Pss:")[2].split()[0]) for summary in summaries) * 1024

def epoch():
    begun = time.perf_counter()
    count = sum(len(images) for images, _ in loader)
    return (time.perf_counter() - begun) / count
"""


def write_photos(folder: Path) -> float:
    """Fills the folder with pictures whose spectrum falls as that of photos does. Returns their mean size in bytes."""
    import numpy as np
    from PIL import Image

    random = np.random.default_rng(0)
    frequency = np.hypot(np.fft.fftfreq(HEIGHT)[:, None], np.fft.rfftfreq(WIDTH)) + 1 / WIDTH
    paths = [folder / str(index % 2) / f"{index}.JPEG" for index in range(PHOTOS)]
    for index, path in enumerate(paths):
        path.parent.mkdir(exist_ok=True)
        if index >= DISTINCT_PHOTOS:
            path.write_bytes(paths[index % DISTINCT_PHOTOS].read_bytes())
            continue
        planes = np.fft.irfft2(np.fft.rfft2(random.standard_normal((4, HEIGHT, WIDTH))) / frequency)
        pixels = planes[0] + 0.3 * planes[1:]
        pixels = (128 + 50 * pixels / pixels.std()).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels.transpose(1, 2, 0)).save(path, quality=QUALITY)
    return statistics.mean(path.stat().st_size for path in paths)


def measure_recipe(sides: list[Side], name: str, rounds: int) -> Row:
    peaks = {side.name: side.call("evaluate", f"start({JITTERS[name]})") for side in sides}
    seconds: dict[str, list[float]] = {side.name: [] for side in sides}
    for side in turns(sides, rounds):
        seconds[side.name].append(side.call("evaluate", "epoch()"))
    for side in sides:
        side.call("evaluate", "stop()")
    return Row(name, {side: statistics.median(samples) for side, samples in seconds.items()}, BARS, peaks)


def measure(rounds: int, threads: int, peer_python: str, libraries: Path | None = None) -> Report:
    """Each side gets a worker for each thread. `libraries` is a further folder in which to look for torchvision."""
    require_peer(peer_python)
    conditions = machine.conditions(threads)
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        sides = [
            stack.enter_context(Side(OURS, threads)),
            stack.enter_context(Side(TORCHVISION, threads, peer_python, settings=KEEP_FREED_MEMORY)),
        ]
        common = {"folder": folder, "batch": BATCH, "workers": threads}
        conditions[OURS] = sides[0].call("load", "rushlight")
        conditions["PyTorch"] = sides[1].call("load", "torch")
        conditions[TORCHVISION] = sides[1].call("load_library", TORCHVISION, [str(libraries)] if libraries else [])
        if not conditions[TORCHVISION]:
            raise BenchmarkError(f"{peer_python} has no torchvision. Install it, or pass --libraries with its folder.")
        for side, package in zip(sides, ("rushlight.vision", TORCHVISION), strict=True):
            side.call("define", SETUP, common | {"package": package})
        size = write_photos(Path(folder))
        rows = [measure_recipe(sides, name, rounds) for name in JITTERS]
    method = (
        f"The time per image, from an ImageFolder of {PHOTOS} synthetic {WIDTH}x{HEIGHT} JPEGs of {size / 1e3:.0f} "
        f"KB to normalised batches of {BATCH} random 224x224 crops, with {threads} workers. Times are medians over "
        f"{rounds} epochs. Memory is the peak of the proportional set sizes of all of a side's processes together. "
        "PyTorch's malloc is set to keep freed memory, as Rushlight does."
    )
    return Report("data", method, conditions, rows)
