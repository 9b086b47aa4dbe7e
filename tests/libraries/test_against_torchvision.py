"""`rushlight.vision`'s transforms and folders against torchvision, which runs in a process of its own."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from libraries import vision_cases as cases
from PIL import Image
from processes import python_environment, run_python, succeeded

import rushlight
from rushlight.__main__ import main
from rushlight._bench import data, report

LIBRARIES = Path(os.environ.get("LIBRARY_FOLDER", Path(__file__).parents[2] / "build/libraries"))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    for name in "b/2.png b/10.PNG b/x/1.jpg b/x-y/1.bmp b/x/z/0.png b/y.JPEG É/é.png a/1.tif B/1.webp".split():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(cases.RGB).save(root / name)
    (root / "b/notes.txt").touch()
    (root / "a/linked").symlink_to(root / "b/x")
    return root


@pytest.fixture(scope="module")
def answers(root):
    succeeded(run_python(cases.__file__, root, env=python_environment(LIBRARIES)))
    return pickle.loads((root / "answers.pickle").read_bytes())


@pytest.mark.parametrize("expression, kind", cases.listed(cases.TRANSFORMS))
def test_transform(answers, expression, kind):
    form, ours = cases.answer(rushlight, rushlight.vision, expression, kind)
    their_form, theirs = answers[expression, kind]
    assert (form, ours.dtype, ours.shape) == (their_form, theirs.dtype, theirs.shape)
    if kind not in cases.TENSORS.split() or not any(word in expression.lower() for word in ("resize", "jitter")):
        np.testing.assert_array_equal(ours, theirs)
    elif kind == "bytes":
        # A float that lies at a rounding boundary can fall to either side.
        difference = np.abs(ours.astype(int) - theirs)
        assert difference.max() <= 1 and difference.mean() < 0.01
    else:
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-5)


@pytest.mark.parametrize("expression, kind", cases.listed(cases.REFUSALS))
def test_refusal(answers, expression, kind):
    assert issubclass(answers[expression, kind], Exception)
    assert cases.answer(rushlight, rushlight.vision, expression, kind) is answers[expression, kind]


def test_random_choices_have_the_same_distributions(answers):
    for name, samples in cases.draws(rushlight, rushlight.vision).items():
        for ours, theirs in zip(np.sort(samples, 0).T, np.sort(answers["draws"][name], 0).T, strict=True):
            # Kolmogorov and Smirnov's statistic, which passes this bound once in a thousand times.
            gaps = np.searchsorted(ours, theirs, "right") - np.searchsorted(theirs, theirs, "right")
            assert np.abs(gaps).max() < 0.05 * len(ours), name


def test_a_folder_is_listed_alike(answers, root):
    assert cases.folder_listing(rushlight.vision, str(root)) == answers["folder"]


def test_the_benchmark_reports_each_recipe(monkeypatch, tmp_path):
    monkeypatch.setattr(data, "PHOTOS", 4)
    options = ["--rounds", "1", "--threads", "1", "--libraries", str(LIBRARIES), "--json", str(tmp_path / "data.json")]
    assert main(["bench", "data", *options]) == 0
    rows = report.load(tmp_path / "data.json", "data").rows
    assert [row.name for row in rows] == list(data.JITTERS)
    assert all(list(row.peak_bytes) == ["Rushlight", "torchvision"] for row in rows)
