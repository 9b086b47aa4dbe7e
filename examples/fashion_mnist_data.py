"""Finds or fetches Fashion-MNIST, checks it, and reads it into NumPy arrays."""

from __future__ import annotations

import gzip
import hashlib
import subprocess
import sys
import urllib.request
import zlib
from pathlib import Path

import numpy as np

CREDIT = "Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf (2017), (c) Zalando SE, under the MIT licence."
CHECKOUT = Path(__file__).resolve().parents[1]
DOWNLOADS = CHECKOUT / "build/data/fashion-mnist"
DEBIAN_PACKAGE = "dataset-fashion-mnist"
DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
UPSTREAM = "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion"

# SHA-256 of the contents after decompression, which holds however a distributor has compressed them.
CHECKSUMS = {
    "train-images-idx3-ubyte.gz": "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
    "train-labels-idx1-ubyte.gz": "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
    "t10k-images-idx3-ubyte.gz": "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
    "t10k-labels-idx1-ubyte.gz": "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
}


def read(path: Path) -> np.ndarray:
    """The array in one of the four files. Raises OSError if it is missing or not the published one."""
    try:
        contents = gzip.decompress(path.read_bytes())
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise OSError(f"{path} is damaged: {error}") from None
    if (digest := hashlib.sha256(contents).hexdigest()) != CHECKSUMS[path.name]:
        raise OSError(f"{path} has the checksum {digest}, but should have {CHECKSUMS[path.name]}")
    # The IDX format: four bytes that end in the number of dimensions, each size as a big-endian word, then the values.
    shape = np.frombuffer(contents, ">u4", count=contents[3], offset=4)
    return np.frombuffer(contents, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def read_folder(folder: Path) -> list[np.ndarray]:
    return [read(folder / name) for name in CHECKSUMS]


def fetch_from_debian(folder: Path) -> None:
    print(f"Fetching Debian's {DEBIAN_PACKAGE}", file=sys.stderr)
    command = [sys.executable, CHECKOUT / "tools/debian.py", DEBIAN_PACKAGE, folder / "debian"]
    if (result := subprocess.run(command, capture_output=True, text=True)).returncode != 0:
        raise OSError(result.stderr.strip())
    for name in CHECKSUMS:
        (folder / "debian" / DEBIAN_FOLDER.relative_to("/") / name).replace(folder / name)


def fetch_from_upstream(folder: Path) -> None:
    print(f"Fetching {UPSTREAM}", file=sys.stderr)
    for name in CHECKSUMS:
        with urllib.request.urlopen(f"{UPSTREAM}/{name}", timeout=60) as response:
            (folder / name).write_bytes(response.read())


def load(folder: Path | None = None) -> list[np.ndarray]:
    """The training images and labels, then the test images and labels, from `folder` or wherever they can be had."""
    if folder is not None:
        return read_folder(folder)
    problems = []
    sources = [
        (DEBIAN_FOLDER, None),
        (DOWNLOADS, None),
        (DOWNLOADS, fetch_from_debian),
        (DOWNLOADS, fetch_from_upstream),
    ]
    for place, fetch in sources:
        try:
            if fetch:
                place.mkdir(parents=True, exist_ok=True)
                fetch(place)
            return read_folder(place)
        except OSError as error:
            problems.append(f"\n  {error}")
    raise OSError(f"found no sound copy of Fashion-MNIST. Pass --data with a folder that has it.{''.join(problems)}")
