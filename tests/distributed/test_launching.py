"""Starting ranks in each way, and ending them. Every job is also checked for processes that it leaves behind."""

import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from ranks import RUSHLIGHT_RUN, finished, output_of, started

from rushlight import _rank
from rushlight.distributed import _installation

CASES = Path(__file__).with_name("job_cases.py")
RUN = [*RUSHLIGHT_RUN, "--nproc", "2", CASES]
PYTHON = [sys.executable, CASES]
SLURM = {
    "SLURM_PROCID": "5",
    "SLURM_STEP_NUM_TASKS": "7",
    "SLURM_LOCALID": "1",
    "SLURM_NODEID": "2",
    "SLURM_STEP_TASKS_PER_NODE": "2(x3),1",
}


def mpiexec(*arguments):
    """Finds MPI only when the job is due."""
    return lambda: finished(*_installation.find_mpiexec().command({"localhost": 2}), *PYTHON, *arguments)


def job(*command, **variables):
    return lambda: finished(*command, **variables)


@pytest.fixture(scope="module")
def outcomes(request):
    """The jobs of all chosen tests run side by side, since they mostly wait."""
    tests = [item for item in request.session.items if item.module is request.module and "outcome" in item.fixturenames]
    with ThreadPoolExecutor(4) as pool:
        yield {test: pool.submit(test.callspec.params["outcome"]) for test in tests}


@pytest.fixture
def outcome(request, outcomes):
    """The exit status and the output of the job that the test was given under this name."""
    return outcomes[request.node].result()


def with_jobs(names="", **rows):
    return pytest.mark.parametrize(f"outcome, {names}".rstrip(", "), rows.values(), ids=rows, indirect=["outcome"])


def output_if_well(outcome):
    status, output = outcome
    assert status == 0, output
    return output


@pytest.fixture(scope="module")
def cores():
    return int(output_of(sys.executable, "-c", "import rushlight; print(rushlight.get_num_threads())"))


@with_jobs(
    run=job(*RUN, "report"),
    mpiexec=mpiexec("report"),
    spawn=job(*PYTHON, "spawn", "spawn"),
    fork=job(*PYTHON, "spawn", "fork"),
    Process=job(*PYTHON, "processes"),
)
def test_ranks_know_their_place_and_share_the_cores(outcome, cores):
    reports = sorted({line for line in output_if_well(outcome).splitlines() if " sum " in line})
    assert reports == [f"{rank} {rank} 2 2 sum 3 threads {max(cores // 2, 1)}" for rank in (0, 1)]


@with_jobs(spawn=job(*PYTHON, "spawn_lingering"))
def test_mpiexec_outlasts_a_child_that_is_slow_to_exit(outcome):
    output = output_if_well(outcome)
    assert output.count("connected") == 2 and "Broken pipe" not in output, output


ECHO = "import sys, torch; print(torch.__name__, torch.get_num_threads(), sys.argv[1:])"


@with_jobs(run=job(*RUSHLIGHT_RUN, "--nproc=2", "-c", ECHO, "--nproc", "a b", OMP_NUM_THREADS="3"))
def test_the_program_gets_its_arguments_the_alias_and_the_users_threads(outcome):
    assert output_if_well(outcome).count("rushlight 3 ['--nproc', 'a b']\n") == 2, outcome


@with_jobs(
    "words",
    raises=(job(*RUN, "fail", "raise", "after"), "rank 1 raised KeyError"),
    killed=(job(*RUN, "fail", "kill", "after"), "was killed by SIGKILL"),
    unnamed_signal=(job(*RUN, "fail", "signal", "before"), "was killed by 50"),
    exits_early=(job(*RUN, "fail", "exit", "before"), "exited with status 3"),
    returns=(job(*RUN, "fail", "return", "after"), "all_reduce: rank 1 exited"),
    returns_early=(job(*RUN, "fail", "return", "before"), "DistStoreError: init_process_group: rank 1 exited"),
    vanishes=(job(*RUN, "fail", "vanish", "after"), "rank 1"),
    mpiexec_raises_early=(mpiexec("fail", "raise", "before"), "rushlight: rank 1 raised KeyError"),
    mpiexec_exits_early=(mpiexec("fail", "exit", "before"), "rushlight: rank 1 is ending the job with status 3"),
    mpiexec_exits=(mpiexec("fail", "exit", "after"), "rushlight: rank 1 is ending the job with status 3"),
)
def test_a_failing_rank_ends_the_job(outcome, words):
    status, output = outcome
    assert status != 0 and words in output and "rank 1 " in output, output


@with_jobs(
    "words",
    raises=(job(*PYTHON, "spawn_failing", "raise", "after"), "Process 1 terminated with the following error"),
    killed=(job(*PYTHON, "spawn_failing", "kill", "after"), "process 1 terminated with signal SIGKILL"),
    exits=(job(*PYTHON, "spawn_failing", "exit", "after"), "process 1 terminated with exit code 3"),
    returns_early=(job(*PYTHON, "spawn_failing", "return", "before"), "process 1 of spawn ended"),
)
def test_a_failing_child_of_spawn_ends_the_job(outcome, words):
    status, output = outcome
    assert status == 1 and words in output, output


@with_jobs(run=job(*RUN, "never_arrive"), mpiexec=mpiexec("never_arrive"))
def test_a_rank_that_never_arrives_meets_a_time_out(outcome):
    status, output = outcome
    assert status != 0 and "DistStoreError: init_process_group: timed out after 0.5 s" in output, output


@with_jobs(run=job(*RUN, "finish_apart"))
def test_ranks_may_finish_apart_and_leave_work_behind(outcome):
    assert "saved 2" in output_if_well(outcome)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_to_the_launcher_reaches_waiting_ranks(number):
    with started(*RUN, "wait_forever") as launcher:
        # MPI may print warnings of its own.
        for _ in range(2):
            assert any(line.endswith("waiting\n") for line in launcher.stdout)
        launcher.send_signal(number)
        output, _ = launcher.communicate(timeout=60)
    # Open MPI turns Ctrl-C into SIGTERM.
    if number == signal.SIGINT and _installation.find_mpiexec().family == _rank.MPICH:
        assert output.count("interrupted") == 2, output


@pytest.mark.parametrize(
    "variables, words",
    [
        ({"RANK": "0", "WORLD_SIZE": "4", "MASTER_ADDR": "localhost"}, "`rushlight run --nproc 4 SCRIPT`"),
        (SLURM, "does not understand the launcher"),
        (SLURM | {"RUSHLIGHT_MPI_LIBRARY": "libabsent.so"}, "apt install mpich"),
    ],
    ids=["torchrun", "srun-without-pmi", "no-library"],
)
def test_ranks_that_cannot_be_joined_say_so(variables, words):
    source = "import rushlight; rushlight.distributed.init_process_group('gloo')"
    status, output = finished(sys.executable, "-c", source, **variables)
    assert status == 1 and words in output, output


def test_the_library_of_another_mpi_is_refused():
    found = _installation.find_mpiexec()
    other = _rank.OPEN_MPI if found.family == _rank.MPICH else _rank.MPICH
    source = f"""if True:
        import os
        from rushlight.distributed import _installation as mpi
        os.environ["RUSHLIGHT_MPI_LIBRARY"] = mpi.load_library({found.family!r}, None)._name
        mpi.load_library({other!r}, None)
    """
    assert f"belongs to {found.family}, but the mpiexec of {other}" in finished(sys.executable, "-c", source)[1]


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["--nproc", "0", "x.py"], "positive integer"),
        (["--nproc", "2"], "SCRIPT"),
        (["--hosts", "a,a", "x.py"], "different names"),
        (["--nproc", "2", "--mpiexec", "absent", "x.py"], "apt install mpich"),
    ],
)
def test_bad_commands(arguments, words):
    status, output = finished(*RUSHLIGHT_RUN, *arguments)
    assert status == 2 and words in output, output


def test_slurms_variables(monkeypatch):
    for name, value in SLURM.items():
        monkeypatch.setenv(name, value)
    assert _rank.find_place() == ("Slurm", 5, 7, 1, 2)
    # As under `srun torchrun`.
    monkeypatch.setenv("RANK", "11")
    assert _rank.find_place() is None
