"""`rushlight autoprof`. What follows from times is tested on made-up ones."""

import csv
import subprocess
import sys
import venv

import numpy as np
import pytest
import torch

import rushlight
from rushlight.__main__ import main
from rushlight._autoprof import command, discovery, rows, summary
from rushlight._autoprof.agreement import compare_digests
from rushlight._autoprof.case import Case
from rushlight._autoprof.inputs import Inputs
from rushlight._autoprof.rows import PEER, Point, Row
from rushlight._autoprof.trial import Call, digest
from rushlight._bench.sides import OURS, environment

LARGE = Point("large", "contiguous", "forward", 2)
QUICK = ["--sizes", "small", "--passes", "forward", "--threads", "1", "--no-kernel-time"]


def records(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def row(operator="add", ours=1.0, peer=2.0, arguments="x", point=LARGE):
    return Row(operator, arguments, point, seconds={OURS: ours} | ({PEER: peer} if peer else {}))


@pytest.fixture
def autoprof(monkeypatch):
    """Runs the command as if it had measured the given rows."""

    def run(measured, *arguments):
        monkeypatch.setattr(command, "_measure", lambda *_: measured)
        return main(["autoprof", *map(str, arguments)])

    return run


def test_operators_are_timed_beside_their_peers(tmp_path, capsys):
    names = ["baddbmm", "new_ones", "new_zeros", "roc_auc_score"]
    table, text = tmp_path / "new" / "times.csv", tmp_path / "times.md"
    options = ["--sizes", "small", "medium", "--threads", "1", "2", "--peer-python", sys.executable]
    assert main(["autoprof", *names, *options, "--csv", str(table), "--markdown", str(text)]) == 0
    found = records(table)
    passes = {(record["operator"].rpartition(".")[2], record["pass"]) for record in found}
    assert passes == {("baddbmm", "backward"), *((name, "forward") for name in names)}
    assert len(found) == len(passes) * 4
    ratios = [float(record["ratio"]) for record in found]
    assert ratios == sorted(ratios)
    for record in found:
        assert float(record["ratio"]) == pytest.approx(float(record["peer_seconds"]) / float(record["seconds"]), 1e-2)
        assert bool(record["peer_kernel_seconds"]) == (record["operator"] != "metrics.roc_auc_score")
        assert record["kernel_seconds"] and not record["note"]
    assert capsys.readouterr().out == text.read_text()
    assert f"PyTorch {torch.__version__}" in text.read_text()


def test_failing_operators_are_reported_and_the_rest_go_on(tmp_path, monkeypatch, capsys):
    ours = "torch.__name__ == 'rushlight'"
    cases = {
        Case("mm", "x, images"): "RuntimeError: mm",
        Case("neg", "__import__('os').abort()"): "ended its process (Aborted)",
        Case("abs", "__import__('time').sleep(600)"): "gave no answer in 2 s",
        Case("exp", f"x + ({ours})"): "disagrees with the peer: 16 of 16 values differ",
        Case("sin", f"x if {ours} else None"): "the peer: TypeError",
        Case("cos", "x"): "",
    }
    monkeypatch.setattr(discovery, "select", lambda names: list(cases))
    assert main(["autoprof", *QUICK, "--timeout", "2", "--csv", str(tmp_path / "times.csv")]) == 1
    found = {record["operator"]: record for record in records(tmp_path / "times.csv")}
    printed = capsys.readouterr().out
    for case, note in cases.items():
        record = found[case.operator]
        assert record["note"].startswith(note) and note in printed
        assert (record["status"] == "ok") == bool(record["seconds"]) == (case.operator in ("sin", "cos"))
        assert bool(record["ratio"]) == (case.operator == "cos")


def test_without_pytorch_only_rushlight_is_timed(tmp_path, capsys):
    venv.create(tmp_path / "bare", symlinks=True)
    python = str(tmp_path / "bare" / "bin" / "python")
    (tmp_path / "packages").mkdir()
    for name in ("numpy", "numpy.libs"):
        (tmp_path / "packages" / name).symlink_to(f"{np.__path__[0]}/../{name}")
    variables = environment(1, ours=True)
    variables["PYTHONPATH"] = f"{rushlight.__path__[0]}/..:{tmp_path / 'packages'}"
    arguments = [python, "-m", "rushlight", "autoprof", "F.relu", *QUICK, "--csv", tmp_path / "times.csv"]
    done = subprocess.run(arguments, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "has no PyTorch" in done.stdout
    assert [(bool(record["seconds"]), record["ratio"]) for record in records(tmp_path / "times.csv")] == [(True, "")]
    assert main(["autoprof", "relu", "--peer-python", str(tmp_path / "absent")]) == 2
    assert "cannot run" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("request_", "operators"),
    [
        ("sum", ["sum"]),
        ("torch.Tensor.sum", ["Tensor.sum"]),
        ("F.gelu", ["nn.functional.gelu"]),
        ("new_ones", ["Tensor.new_ones"]),
        ("absolute", ["absolute"]),
        ("linalg.cho*", ["linalg.cholesky", "linalg.cholesky_ex"]),
    ],
)
def test_names_choose_operators(request_, operators):
    assert list(dict.fromkeys(case.operator for case in discovery.select([request_]))) == operators


def test_an_unknown_name_is_refused_with_a_hint(capsys):
    assert main(["autoprof", "badbmm"]) == 2
    assert "there is no operator 'badbmm'. Did you mean baddbmm" in capsys.readouterr().err


def test_a_new_pointwise_operator_is_found_by_its_record(monkeypatch):
    functions = {"blend": rushlight._C.ops._huber, "shuffle": rushlight._C.ops._empty_channels_last}
    monkeypatch.setattr(discovery, "public_functions", lambda: functions)
    monkeypatch.setattr(discovery, "catalogue", discovery.catalogue.__wrapped__)
    assert discovery.select([])[-1] == Case("blend", "x, y, 0.5, 0.5")
    assert discovery.without_cases() == ["shuffle"]


def test_timing_in_place_leaves_the_inputs_alone():
    inputs = Inputs(rushlight, "small")
    before = inputs["x"].clone()
    assert Call(inputs, Case("Tensor.exp_", "x"), "contiguous", False).seconds(1e-3) > 0
    assert inputs["x"].equal(before)


def test_only_the_first_argument_is_transposed():
    call = Call(Inputs(rushlight, "small"), Case("add", "x, y"), "transposed", False)
    assert [call.names[name].stride() for name in ("a0", "a1")] == [(1, 4), (4, 1)]


def test_results_are_compared_in_form_sample_and_mean():
    def difference(ours, agreement="values"):
        return compare_digests(digest([(str(ours.dtype), ours)]), digest([("float32", values)]), agreement)

    values = np.random.default_rng(0).standard_normal((512, 512), dtype=np.float32)
    spoiled = values.copy()
    spoiled[-1, -1] = np.nan
    assert difference(values * np.float32(1.0001)) is None
    assert "values differ" in difference(values.T)
    assert "the mean is nan" in difference(spoiled)
    assert "float64[512, 512], not float32[512, 512]" in difference(values.astype(np.float64))
    assert difference(-values, "magnitudes") is None
    assert difference(values.T, "moments") is None
    assert "deviation" in difference(values * 2, "moments")
    assert "not float32[512, 512]" in difference(values[1:], "shapes")


def test_each_operator_counts_once_in_the_mean():
    measured = [row(peer=1.0), row(peer=16.0, arguments="y"), row("mul", peer=9.0), row("neg", peer=None)]
    assert summary.geometric_means(measured) == {LARGE: (pytest.approx(6.0), 2)}


def test_the_report_lists_what_is_under_each_bar(autoprof, capsys):
    ratios = {"add": 0.89, "mul": 0.91, "special.zeta": 0.79, "linalg.inv": 0.81}
    small = row("sub", peer=3.1, point=LARGE._replace(size="small"))
    assert autoprof([*(row(name, peer=ratio) for name, ratio in ratios.items()), small]) == 0
    _, _, means, common, other = capsys.readouterr().out.split("### ")
    assert [line.split()[-2] for line in means.splitlines()[4:6]] == ["FAIL", "pass"]
    assert [[name for name in ratios if f"`{name}(" in text] for text in (common, other)] == [["add"], ["special.zeta"]]


@pytest.mark.parametrize(
    ("earlier", "now", "status"),
    [
        (row(), row(ours=1.3), 0),
        (row(), row(ours=1.4), 1),
        (row(), row(ours=3.0, peer=6.0), 0),
        (row(peer=None), row(ours=1.4, peer=None), 1),
        (row(), row(ours=1.3, peer=None), 0),
        (row(), Row("add", "x", LARGE, failed=True), 1),
        (Row("add", "x", LARGE, failed=True), row(), 0),
        (row("mul"), row(), 2),
    ],
)
def test_comparison_with_an_earlier_survey(autoprof, tmp_path, capsys, earlier, now, status):
    path = tmp_path / "times.csv"
    rows.save([earlier], path)
    assert autoprof([now], "--compare", path) == status
    assert ("| Regression" in capsys.readouterr().out) == (status == 1)


@pytest.mark.parametrize(
    "text", ["", "a,b\n1,2\n", ",".join(rows.COLUMNS) + "\nadd,x,large,contiguous,forward,1,,0,,,,,ok,\n"]
)
def test_a_damaged_earlier_survey_is_refused(autoprof, tmp_path, capsys, text):
    (tmp_path / "times.csv").write_text(text)
    assert autoprof([row()], "--compare", tmp_path / "times.csv") == 2
    assert "is not a CSV file of `rushlight autoprof`" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["=1+1", "-x, y", "+x", "@x", "'ij,jk', x"])
def test_cells_stay_text_in_a_spreadsheet(tmp_path, text):
    saved = [Row("add", text, LARGE, failed=True, note=text)]
    rows.save(saved, tmp_path / "times.csv")
    assert [records(tmp_path / "times.csv")[0][column] for column in ("arguments", "note")] == ["'" + text] * 2
    assert rows.load(tmp_path / "times.csv") == saved


def test_an_earlier_file_is_not_lost(autoprof, tmp_path):
    path = tmp_path / "times.csv"
    rows.save([row()], path)
    assert autoprof([row(ours=9.0)], "--compare", path, "--csv", path) == 2
    assert autoprof([], "--csv", path, "--markdown", tmp_path / "times.md") == 2
    assert rows.load(path) == [row()]
    assert list(tmp_path.iterdir()) == [path]


def test_an_interrupted_survey_keeps_what_it_measured(autoprof, tmp_path):
    def measured():
        yield row()
        raise KeyboardInterrupt

    assert autoprof(measured(), "--csv", tmp_path / "times.csv") == 130
    assert rows.load(tmp_path / "times.csv") == [row()]
