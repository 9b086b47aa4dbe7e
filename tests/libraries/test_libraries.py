"""Unmodified libraries give PyTorch's results under `rushlight run`. `library_cases.py` has the programs.

A quick subset runs by default. LIBRARY_CASES=all runs every case, and LIBRARY_CASES=timm:resnet10t,... the named ones,
listed here or not. `./dev test` installs torchvision and timm in build/libraries; LIBRARY_FOLDER names another place.
"""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from processes import python_environment, run_python, succeeded

HERE = Path(__file__).parent
LIBRARIES = Path(os.environ.get("LIBRARY_FOLDER", HERE.parents[1] / "build/libraries"))

# Errors relative to an array's norm. A gradient's is larger, as rounding switches a few ReLUs and maxima.
TOLERANCE = 1e-4
GRADIENT_TOLERANCE = 2e-2


def listed(quick_only):
    lines = [line.split() for line in (HERE / "cases.txt").read_text().splitlines() if line and line[0] != "#"]
    return [name for name, *marks in lines if "quick" in marks or not quick_only]


CHOICE = os.environ.get("LIBRARY_CASES", "quick")
NAMES = listed(CHOICE == "quick") if CHOICE in ("quick", "all") else CHOICE.split(",")


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    assert LIBRARIES.is_dir(), f"{LIBRARIES} is missing. Run the tests with ./dev test."
    variables = python_environment(LIBRARIES)
    folders = tmp_path_factory.mktemp("ours"), tmp_path_factory.mktemp("theirs")
    for folder, launcher in zip(folders, (["-m", "rushlight", "run"], []), strict=True):
        succeeded(run_python(*launcher, HERE / "library_cases.py", folder, *NAMES, env=variables))
    return folders


def norm(array):
    return np.linalg.norm(array.astype(np.float64))


def assert_same(ours, theirs, label, tolerance=TOLERANCE, floor=0.0):
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs), label
        if label.endswith("gradients"):
            # Some gradients are zero but for rounding, such as that of attention's key bias.
            tolerance, floor = GRADIENT_TOLERANCE, 1e-3 * np.median([norm(value) for value in theirs.values()])
        for key in theirs:
            assert_same(ours[key], theirs[key], f"{label}/{key}", tolerance, floor)
    elif isinstance(theirs, np.ndarray):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), label
        difference = np.abs(ours.astype(np.float64) - theirs)
        if theirs.dtype == np.uint8:
            # A pixel that lies at a rounding boundary can fall to either side. A mask has no such pixels.
            assert difference.max() <= (theirs.max() > 1) and difference.mean() < 0.25, label
        else:
            assert np.isfinite(theirs).all() and norm(difference) <= tolerance * (norm(theirs) + floor), label
    else:
        assert ours == theirs, label


@pytest.mark.parametrize("name", NAMES)
def test_library(folders, name):
    ours, theirs = (pickle.loads((folder / f"{NAMES.index(name)}.pickle").read_bytes()) for folder in folders)
    for results in (theirs, ours):
        if isinstance(results, str):
            pytest.fail(results, pytrace=False)
    assert_same(ours, theirs, name)
