"""`rushlight info` and `rushlight bench`. Marks and comparisons are tested on made-up times."""

import json
import venv
from pathlib import Path

import numpy as np
import pytest
import torch
from processes import run_python, succeeded

import rushlight
from rushlight.__main__ import main
from rushlight._bench import large, report, resnet, sides, small


def training_report(ours=1.0, plain=2.0, tuned=1.25, memory=1000, batch=16, processor="A"):
    seconds = {"Rushlight": ours, "PyTorch": plain, "tuned PyTorch": tuned}
    peaks = {"Rushlight": memory << 20, "PyTorch": 1500 << 20, "tuned PyTorch": 1200 << 20}
    row = report.Row(f"batch {batch}", seconds, resnet.BARS, peaks)
    return report.Report("resnet50", "A step.", {"Processor": processor}, [row])


@pytest.fixture
def bench(monkeypatch):
    """Runs the command as if it had measured the given report."""

    def run(measured, *arguments):
        monkeypatch.setattr(resnet, "measure", lambda *_: measured)
        return main(["bench", "resnet50", *map(str, arguments)])

    return run


def python(*arguments):
    return succeeded(run_python(*arguments, env=sides.environment(threads=1, ours=True)))


def test_info():
    lines = dict(line.split(":", 1) for line in python("-m", "rushlight", "info").splitlines())
    assert lines["Rushlight"].strip() == rushlight.__version__
    assert lines["Threads"].strip() == "1"
    assert all(lines[name].strip() for name in ("Processor", "Instruction set", "oneDNN"))


def test_importing_the_package_leaves_the_command_line_unloaded():
    modules = python("-c", "import sys, rushlight; print(*sys.modules)").split()
    assert "rushlight._C" in modules
    assert not {"rushlight._bench", "rushlight.__main__"} & set(modules)


@pytest.mark.parametrize(
    "changes, mark",
    [
        ({}, "pass"),
        ({"plain": 1.5, "tuned": 1.1, "memory": 1200}, "pass"),
        ({"plain": 1.499}, "FAIL: speed"),
        ({"tuned": 1.099}, "FAIL: speed"),
        ({"memory": 1201}, "FAIL: memory"),
        ({"ours": 3.0, "memory": 2000}, "FAIL: speed, memory"),
    ],
)
def test_pass_marks(changes, mark):
    measured = training_report(**changes)
    assert f" {mark} |" in report.to_markdown(measured)
    assert json.loads(report.to_json(measured))["rows"][0]["passed"] == (mark == "pass")


def test_the_report_is_printed_and_written(bench, tmp_path, capsys):
    measured = training_report(ours=2.0, plain=2.999, tuned=2.3)
    assert bench(measured, "--json", tmp_path / "new/a.json", "--markdown", tmp_path / "a.md") == 0
    text = capsys.readouterr().out
    row = next(line for line in text.splitlines() if "batch 16" in line)
    assert [cell.strip() for cell in row.strip("|").split("|")] == [
        *("batch 16", "2,000 ms", "2,999 ms", "2,300 ms", "1.49x", "1.15x"),
        *("1,000 / 1,500 / 1,200 MiB", "FAIL: speed"),
    ]
    assert "- Processor: A" in text
    assert (tmp_path / "a.md").read_text() == text
    assert report.load(tmp_path / "new/a.json", "resnet50") == measured


@pytest.mark.parametrize(
    "changes, arguments, status",
    [
        ({}, [], 0),
        ({"ours": 2.0, "plain": 4.0, "tuned": 2.5}, [], 0),
        ({"ours": 0.5, "memory": 500}, [], 0),
        ({"ours": 1.1, "memory": 1090}, [], 0),
        ({"ours": 1.1}, ["--tolerance", "0.05"], 1),
        ({"plain": 1.7}, [], 1),
        ({"tuned": 1.1}, [], 1),
        ({"memory": 1110}, [], 1),
        ({"batch": 8}, [], 2),
    ],
)
def test_comparison(bench, tmp_path, capsys, changes, arguments, status):
    path = tmp_path / "report.json"
    path.write_text(report.to_json(training_report()))
    assert bench(training_report(**changes), "--compare", path, "--json", path, *arguments) == status
    assert ("REGRESSION" in capsys.readouterr().out) == (status == 1)


def test_a_comparison_says_that_the_machine_differs(bench, tmp_path, capsys):
    (tmp_path / "a.json").write_text(report.to_json(training_report(processor="B")))
    assert bench(training_report(), "--compare", tmp_path / "a.json") == 0
    assert "Processor differs: it was B, and is A" in capsys.readouterr().out


@pytest.mark.parametrize(
    "text, message",
    [
        (None, "No such file"),
        ("", "is not a report"),
        ("[1]", "is not a report"),
        (report.to_json(training_report()).replace('"Rushlight": 1.0', '"Rushlight": 0'), "not a positive number"),
        (report.to_json(training_report()).replace('"Rushlight"', '"Other"'), "is not a report"),
        (report.to_json(training_report()).replace("resnet50", "small"), "of the benchmark small"),
    ],
)
def test_a_bad_earlier_report_is_refused(bench, tmp_path, capsys, text, message):
    if text is not None:
        (tmp_path / "a.json").write_text(text)
    assert bench(None, "--compare", tmp_path / "a.json") == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("arguments", [["--batches", "0"], ["--rounds", "-1"], ["--tolerance", "nan"]])
def test_bad_options_are_refused(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["bench", "resnet50", *arguments])
    assert f"but got '{arguments[1]}'" in capsys.readouterr().err


def test_a_missing_peer_is_named(tmp_path, capsys):
    assert main(["bench", "resnet50", "--peer-python", str(tmp_path / "bin/python")]) == 2
    assert "cannot run" in capsys.readouterr().err
    venv.create(tmp_path, symlinks=True)
    assert main(["bench", "resnet50", "--peer-python", str(tmp_path / "bin/python")]) == 2
    assert "has no torch" in capsys.readouterr().err


def test_pytorch_is_never_silently_untuned(tmp_path, capsys, monkeypatch):
    assert main(["bench", "resnet50", "--tcmalloc", str(tmp_path / "libtcmalloc.so")]) == 2
    assert "could not be preloaded" in capsys.readouterr().err
    monkeypatch.setattr("ctypes.util.find_library", lambda name: None)
    with pytest.raises(sides.BenchmarkError, match="tcmalloc, which was not found"):
        resnet.find_tcmalloc([str(tmp_path)])


@pytest.mark.parametrize("ours", [7.1, float("nan")])
def test_sides_that_disagree_are_not_timed(ours):
    with pytest.raises(sides.BenchmarkError, match="first losses differ"):
        resnet.check_losses({"Rushlight": ours, "PyTorch": 7.0, "tuned PyTorch": 7.0}, batch=1)


def test_sides_take_turns_in_rotation():
    assert "".join(sides.turns("abc", 4)) == "abc" + "bca" + "cab" + "abc"


def test_a_side_is_suspended_between_calls_and_has_its_own_peak():
    ballast = np.ones(200 << 20, np.uint8)
    with sides.Side("ours", 1) as side:
        assert 0 < side.call("peak_bytes") < ballast.nbytes / 2
        process = Path(f"/proc/{side._process.pid}")
        assert "State:\tT" in (process / "status").read_text()
    assert not process.exists()


def test_a_side_that_dies_is_reported():
    with sides.Side("ours", 1) as side, pytest.raises(sides.BenchmarkError, match="'ours' failed in load"):
        side.call("load", "no_such_framework")


def test_one_model_source_serves_all_three_sides(tmp_path):
    assert main(["bench", "resnet50", "--batches", "1", "--rounds", "1", "--json", str(tmp_path / "a.json")]) == 0
    measured = report.load(tmp_path / "a.json", "resnet50")
    assert measured.conditions["PyTorch"] == torch.__version__
    (row,) = measured.rows
    assert list(row.seconds) == list(row.peak_bytes) == ["Rushlight", "PyTorch", "tuned PyTorch"]


@pytest.mark.parametrize(
    "spellings", [row for rows in small.OPERATIONS.values() for row in rows], ids=lambda row: row[0]
)
def test_a_small_operation_is_the_same_on_every_side(spellings):
    def result(lib, statement):
        names = {"lib": lib}
        exec(small.SETUP, names)
        exec(statement if statement.startswith("c") else f"c = {statement}", names)
        return np.asarray(names["c"])

    expected = result(np, spellings[-1])
    for lib in (rushlight, torch):
        actual = result(lib, spellings[0])
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        if "empty" not in spellings[0]:
            np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_the_large_operations_are_the_same_on_both_sides():
    ours, theirs = ({"lib": lib, "rows": 32} for lib in (rushlight, torch))
    for names in (ours, theirs):
        exec(large.SETUP, names)
    for statement in (statement for group in large.OPERATIONS.values() for statement in group):
        actual, expected = eval(statement, ours), eval(statement, theirs)
        assert str(actual.dtype).split(".")[1] == str(expected.dtype).split(".")[1], statement
        np.testing.assert_allclose(actual.double(), expected.double(), rtol=1e-5, err_msg=statement, strict=True)


def test_the_large_benchmark_marks_each_group(tmp_path, monkeypatch):
    monkeypatch.setattr(large, "ROWS", 16)
    assert main(["bench", "large", "--rounds", "1", "--threads", "1", "--json", str(tmp_path / "a.json")]) == 0
    rows = report.load(tmp_path / "a.json", "large").rows
    assert [row.name.partition(",")[0] for row in rows if row.bars] == [*large.OPERATIONS, "all"]
    assert all(list(row.seconds) == ["Rushlight", "PyTorch"] for row in rows)
