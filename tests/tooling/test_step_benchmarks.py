"""Both sides really train, on small models. The command fails if their losses differ."""

import pytest

from rushlight.__main__ import main
from rushlight._bench import gpt, report, resnet

TINY_GPT = "GPT of 2x16, vocabulary 11, batch 3 of 8 tokens"
TINY_RESNET = """
from rushlight import nn

def resnet50():
    return nn.Sequential(nn.Conv2d(3, 4, 3, stride=32), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(196, 1000))
"""


@pytest.mark.parametrize("name, rows", [("gpt", [TINY_GPT]), ("bfloat16", ["ResNet-50, batch 2", TINY_GPT])])
def test_each_step_gets_a_marked_row(name, rows, tmp_path, monkeypatch):
    (tmp_path / "model.py").write_text(TINY_RESNET)
    monkeypatch.setattr(resnet, "MODEL_SOURCE", tmp_path / "model.py")
    monkeypatch.setattr(gpt, "SHAPES", [(11, 8, 16, 2, 2, 3)])
    assert main(["bench", name, "--rounds", "1", "--json", str(tmp_path / "a.json")]) == 0
    assert [row.name for row in report.load(tmp_path / "a.json", name).rows if row.bars] == rows


def test_inference_compares_four_sides_and_times_compiling(tmp_path, monkeypatch):
    (tmp_path / "model.py").write_text(TINY_RESNET)
    monkeypatch.setattr(resnet, "MODEL_SOURCE", tmp_path / "model.py")
    assert main(["bench", "inference", "--rounds", "1", "--batches", "2", "--json", str(tmp_path / "a.json")]) == 0
    measured = report.load(tmp_path / "a.json", "inference")
    assert [(row.name, len(row.seconds)) for row in measured.rows] == [("batch 2", 4)]
    assert "Compiling the model for training" in measured.method
