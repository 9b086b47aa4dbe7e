"""The notebook and the benchmark that start ranks of their own."""

import json
import statistics

import nbclient
import nbformat
import pytest
from processes import python_environment
from ranks import ROOT

import rushlight
from rushlight.__main__ import main
from rushlight._bench import data_parallel, resnet

SMALL_MODEL = """
from rushlight import nn

def resnet50():
    layers = nn.Conv2d(3, 8, 8, 8), nn.BatchNorm2d(8), nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(32, 1000)
    return nn.Sequential(*layers)
"""


def test_the_notebook_trains_on_two_ranks_and_plots_the_loss(tmp_path):
    notebook = nbformat.read(ROOT / "examples/two_ranks.ipynb", as_version=4)
    variables = python_environment(IPYTHONDIR=str(tmp_path / "ipython"))
    variables.pop("MPLBACKEND", None)
    nbclient.NotebookClient(notebook, timeout=600).execute(cwd=tmp_path, env=variables)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert outputs[-1]["text"] == "The ranks have the same weights: True\n"
    first, second = (rushlight.load(tmp_path / f"spiral_rank{rank}.pt")["losses"] for rank in range(2))
    assert first != second and statistics.mean(first[-10:] + second[-10:]) < first[0] / 5


def test_the_benchmark_runs_all_three_sides(tmp_path, monkeypatch, capsys):
    (tmp_path / "model.py").write_text(SMALL_MODEL)
    monkeypatch.setattr(resnet, "MODEL_SOURCE", tmp_path / "model.py")
    options = ["--nproc", "2", "--batches", "2", "--rounds", "1", "--json", str(tmp_path / "report.json")]
    assert main(["bench", "resnet50", *options]) == 0
    [row] = json.loads((tmp_path / "report.json").read_text())["rows"]
    assert list(row["seconds"]) == ["Rushlight", "PyTorch", "tuned PyTorch"]
    assert "a model, not a measurement" in capsys.readouterr().out


def test_the_scaling_model():
    # Each of two ranks sends half of a gigabit twice, in five buckets.
    assert data_parallel.exchange_seconds(125_000_000, 2, 1, 10) == pytest.approx(0.1 + 10 * 50e-6)
