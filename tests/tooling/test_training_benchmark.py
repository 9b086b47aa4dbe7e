"""The table of training steps, on a small model. No test runs torch.compile, which takes minutes."""

from dataclasses import replace
from xml.etree import ElementTree

import pytest

from rushlight.__main__ import main
from rushlight._bench import chart, classifiers, report, scaling, training

MLP = classifiers.mlp((4, 8, 3), 2)
# In place of torch.compile: a step that is slower when eager, or a failure.
STAND_IN = """
import time
if lib.__name__ == "torch":
    if compiles and fails:
        raise RuntimeError("no compiler")
    lib.compile = lambda model, dynamic: model
"""
DELAY = """
if lib.__name__ == "torch" and not compiles:
    step = lambda step=step: time.sleep(0.2) or step()
"""


@pytest.fixture
def bench(monkeypatch, tmp_path):
    def run(workloads, *arguments):
        monkeypatch.setattr(training, "workloads", lambda: workloads)
        monkeypatch.setattr(training, "TURN_SECONDS", 0.05)
        assert main(["bench", "training", "--rounds=1", "--threads=1", f"--json={tmp_path}/a.json", *arguments]) == 0
        return report.load(tmp_path / "a.json", "training")

    return run


def test_the_faster_peer_counts_and_a_failure_to_compile_is_reported(bench, tmp_path):
    def workload(name, fails, **bars):
        step = replace(MLP, name=name, setup=STAND_IN + MLP.setup + DELAY, names=MLP.names | {"fails": fails})
        return training.Workload(name, step, 1.5, **bars)

    workloads = [workload("a", False, compiled_bars=(1.7, 0.7)), workload("b", True), workload("c", False)]
    measured = bench(workloads, "--only", "a", "b", f"--chart={tmp_path}/a.svg")
    assert [(row.name, row.notes["Counts"], row.bars[training.TUNED], row.memory_bar) for row in measured.rows] == [
        ("a", "compiled", 1.5, 1),
        ("a, compiled", "compiled", 1.7, 0.7),
        ("b", "eager", 1.5, 1),
    ]
    assert [bool(row.peak_bytes) for row in measured.rows] == [False, True, False]
    assert all(row.notes["Share of peak"].endswith("%") for row in measured.rows)
    assert float(measured.conditions["Peak"].split()[0]) > 0
    assert "a, compiled" in (tmp_path / "a.svg").read_text()


def test_a_slow_peer_takes_one_step_and_missing_timm_is_reported(bench, monkeypatch, capsys):
    monkeypatch.setattr(training, "SLOW_SECONDS", 0)
    monkeypatch.setattr(training.Contest, "load_timm", lambda *_: False)
    workloads = [training.Workload("a", MLP, 4), training.Workload("b", MLP, 1.1, needs_timm=True)]
    measured = bench(workloads, "--max-isa=AVX2")
    assert len(measured.rows) == 1
    assert measured.conditions["Instruction set"] != "AVX512"
    printed = capsys.readouterr().out
    assert "only its first step is timed, and torch.compile is not tried" in printed
    assert "Skipped: b. Both sides need timm" in printed


def test_scaling_counts_the_work_and_the_memory_of_both_sizes(monkeypatch, tmp_path):
    growth = scaling.Growth("MLP, batch", lambda size: classifiers.mlp((64, 64, 64), size), 2048)
    monkeypatch.setattr(scaling, "growths", lambda: [growth])
    assert main(["bench", "scaling", "--rounds=1", f"--json={tmp_path}/a.json"]) == 0
    (row,) = report.load(tmp_path / "a.json", "scaling").rows
    assert (row.name, row.notes["Work"]) == ("MLP, batch from 2048 to 20480", "10.0x")
    assert 7 < float(row.notes["Memory"][:-1]) < 10.5


@pytest.mark.parametrize("memory, failures", [(70, []), (71, ["memory"])])
def test_a_memory_bar(memory, failures):
    row = report.Row("a", {"Rushlight": 1, "b": 2}, {"b": 1.7}, {"Rushlight": memory, "b": 100}, memory_bar=0.7)
    assert row.failures() == failures


def test_the_chart_is_logarithmic_and_marks_failures():
    rows = [report.Row(f"<{speed}>", {"Rushlight": 1, "b": speed}, {"b": 1.5}) for speed in (0.5, 2, 8)]
    picture = ElementTree.fromstring(chart.to_svg(report.Report("training", "", {}, rows)))
    _, *bars = picture.findall("{*}rect")
    assert [float(bar.get("width")) / chart.PLOT for bar in bars] == [0.25, 0.25, 0.75]
    assert [bar.get("fill") for bar in bars] == [chart.FAILED, chart.PASSED, chart.PASSED]
