"""`rushlight profile`, on programs that end in every way."""

import html.parser
import signal
import sys
import textwrap

import pytest
from ranks import finished, started
from trace_format import count_names, read_trace

PROFILE = [sys.executable, "-m", "rushlight", "profile"]
MARKUP = '</title><script src="x">alert(1)</script><img src=x onerror="y"> & \'"'


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(source):
        (tmp_path / "job.py").write_text("import os, sys, torch\n" + textwrap.dedent(source))
        return "job.py"

    return write


def test_a_training_script(script, tmp_path):
    (tmp_path / "beside.py").write_text("STEPS = 4")
    name = script("""
        import beside, pickle, threading, time
        class Net(torch.nn.Sequential): pass
        assert __name__ == "__main__" and os.path.isabs(__file__) and sys.argv[:3] == ["job.py", "--rows", "-h"]
        os.chdir("/")
        model = Net()
        model.add_module(sys.argv[3], torch.nn.Linear(64, 64))
        optimizer = torch.optim.Adam(model.parameters())
        with torch.profiler.profile() as own:
            for _ in range(beside.STEPS):
                with torch.profiler.record_function(sys.argv[3]):
                    model(torch.ones(8, 64)).sum().backward()
                optimizer.step()
        assert own.events()
        threading.Thread(target=lambda: (time.sleep(0.1), pickle.dumps(model), torch.eye(2))).start()
        sys.stdout = None
    """)
    status, output = finished(*PROFILE, "--output", "new/folder", "--rows", "3", name, "--rows", "-h", MARKUP)
    assert status == 0 and "Traceback" not in output, output
    assert output.count("%  ") == 3 + 1 and "Peak memory of cpu" in output and "GFLOP/s" in output
    assert max(len(line) for line in output.splitlines() if "%" in line) <= 120
    folder = tmp_path / "new/folder"
    assert sorted(path.name for path in folder.iterdir()) == ["job.profile.html", "job.trace.json"]
    names = count_names(read_trace(folder / "job.trace.json"))
    assert (names["Optimizer.step#Adam.step"], names[MARKUP], names["aten::eye"]) == (4, 4, 1)
    page = Page(folder / "job.profile.html")
    assert {"svg", "path", "polyline", "rect", "table"} <= page.tags and not {"script", "img", "link"} & page.tags
    assert not {"src", "href", "onerror"} & page.attributes
    assert {MARKUP, f"Net.{MARKUP}", "optimizer state", "forward", "outside modules", "finished"} <= set(page.texts)


@pytest.mark.parametrize(
    ("ending", "status", "outcome"),
    [
        ("sys.exit(3)", 3, "exited with 3"),
        ("raise KeyError('lost')", 1, "raised KeyError"),
        ("os.kill(os.getpid(), 2); __import__('time').sleep(60)", -signal.SIGINT, "was interrupted"),
        ("os.fork() or sys.exit(); os.wait(); assert not os.path.exists('job.trace.json')", 0, "finished"),
    ],
)
def test_the_ending_is_the_programs_own(ending, status, outcome, script, tmp_path):
    name = script(f"import signal; signal.signal(2, signal.default_int_handler)\ntorch.eye(2)\n{ending}")
    code, output = finished(*PROFILE, name)
    assert code == status and output.count("Self CPU time total") == 1, output
    assert output.count('File "') == output.count('job.py", line') == (status in (1, -signal.SIGINT))
    assert outcome in Page(tmp_path / "job.profile.html").texts
    assert count_names(read_trace(tmp_path / "job.trace.json"))["aten::eye"] == 1


def test_a_program_that_cannot_start_leaves_the_earlier_report(script, tmp_path):
    (tmp_path / "job.profile.html").write_text("earlier")
    status, output = finished(*PROFILE, script("def broken(:"))
    assert status == 1 and "SyntaxError" in output and (tmp_path / "job.profile.html").read_text() == "earlier"


def test_a_removed_folder_and_a_name_that_the_locale_lacks(script, tmp_path):
    name = script("""
        os.rmdir("results")
        with torch.profiler.record_function("\\u65e5"):
            torch.eye(2)
    """)
    ascii_only = ["env", "LC_ALL=C", "PYTHONUTF8=0", "PYTHONCOERCECLOCALE=0"]
    status, output = finished(*ascii_only, *PROFILE, "--output", "results", name)
    assert status == 0 and "\\u65e5" in output, output
    assert count_names(read_trace(tmp_path / "results/job.trace.json"))["\u65e5"] == 1


def test_a_job_that_is_terminated(script, tmp_path):
    name = script("torch.eye(2); print('ready', flush=True); __import__('time').sleep(60)")
    with started(*PROFILE, name) as job:
        assert job.stdout.readline() == "ready\n"
        job.terminate()
        job.communicate(timeout=60)
    assert job.returncode == -signal.SIGTERM and "was terminated" in Page(tmp_path / "job.profile.html").texts


def test_a_long_run_keeps_its_totals_and_says_what_it_dropped(script, tmp_path):
    script("""
        x = torch.ones(1)
        for i in range(20_000):
            with torch.profiler.record_function(f"iteration {i:>1000}"):
                x.neg_()
    """)
    status, output = finished(*PROFILE, "--max-events=100", "--no-memory", "-m", "job")
    assert status == 0, output
    assert next(line for line in output.splitlines() if "aten::neg_" in line).split()[4] == "20000"
    assert "the first 100 events" in output and "too many different names" in output and "Peak" not in output
    trace = read_trace(tmp_path / "job.trace.json")
    assert count_names(trace).total() == 100 and trace["droppedEvents"] >= 39_900


RANK = """
    import torch.distributed as dist
    def work(rank, *_):
        os.environ.update(RANK=str(rank), WORLD_SIZE="2")
        dist.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
        model(torch.ones(4)).sum().backward()
        works = [dist.all_reduce(torch.ones(1000), async_op=True) for _ in range(2)]
        for work in works:
            work.wait()
        for _ in range(rank + 1):
            torch.eye(2)
        dist.destroy_process_group()
    if __name__ == "__main__":
"""


@pytest.mark.parametrize(
    ("options", "start"),
    [(["--nproc", "2"], "work(int(os.environ['RANK']))"), ([], "torch.multiprocessing.spawn(work, nprocs=2)")],
)
def test_each_rank_has_its_files(options, start, script, tmp_path):
    status, output = finished(*PROFILE, *options, script(f"{RANK}        {start}"))
    assert status == 0, output
    for rank in range(2):
        trace = read_trace(tmp_path / f"job.rank{rank}.trace.json")
        assert trace["distributedInfo"] == {"rank": rank, "world_size": 2}
        assert count_names(trace)["aten::eye"] == rank + 1
        assert count_names(trace)["wait for all_reduce"] >= count_names(trace, "b")["mpi:all_reduce"] >= 3
        assert "communication" in Page(tmp_path / f"job.rank{rank}.profile.html").texts


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "needs a script"), (["absent.py"], "no script absent.py"), (["--output", "job.py/x", "job.py"], "job.py")],
)
def test_refusals_come_before_the_program_runs(arguments, message, script, capsys):
    from rushlight.__main__ import main

    script("raise AssertionError")
    assert main(["profile", *arguments]) == 2 and message in capsys.readouterr().err
