"""Starting ranks in each way, and ending them. Every job is also checked for processes that it leaves behind."""

import signal
import sys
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


def mpiexec():
    return [*_installation.find_mpiexec().command({"localhost": 2}), *PYTHON]


def reports(output):
    return sorted({line for line in output.splitlines() if " sum " in line})


@pytest.mark.parametrize(
    "command",
    [
        lambda: [*RUN, "report"],
        lambda: [*mpiexec(), "report"],
        lambda: [*PYTHON, "spawn", "spawn"],
        lambda: [*PYTHON, "spawn", "fork"],
        lambda: [*PYTHON, "processes"],
    ],
    ids=["run", "mpiexec", "spawn", "fork", "Process"],
)
def test_ranks_know_their_place_and_share_the_cores(command):
    cores = int(output_of(sys.executable, "-c", "import rushlight; print(rushlight.get_num_threads())"))
    assert reports(output_of(*command())) == [
        f"{rank} {rank} 2 2 sum 3 threads {max(cores // 2, 1)}" for rank in (0, 1)
    ]


def test_the_program_gets_its_arguments_the_alias_and_the_users_threads():
    source = "import sys, torch; print(torch.__name__, torch.get_num_threads(), sys.argv[1:])"
    output = output_of(*RUSHLIGHT_RUN, "--nproc=2", "-c", source, "--nproc", "a b", OMP_NUM_THREADS="3")
    assert output.count("rushlight 3 ['--nproc', 'a b']\n") == 2, output


@pytest.mark.parametrize(
    "how, when, words",
    [
        ("raise", "after", "rank 1 raised KeyError"),
        ("kill", "after", "was killed by SIGKILL"),
        ("exit", "before", "exited with status 3"),
        ("return", "after", "all_reduce: rank 1 exited"),
        ("return", "before", "rank 1 exited"),
        ("vanish", "after", "rank 1"),
    ],
)
def test_a_failing_rank_ends_the_job(how, when, words):
    status, output = finished(*RUN, "fail", how, when)
    assert status != 0 and words in output and "rank 1 " in output, output


@pytest.mark.parametrize("how, when", [("raise", "before"), ("exit", "after")])
def test_a_failing_rank_ends_a_plain_mpiexec(how, when):
    status, output = finished(*mpiexec(), "fail", how, when)
    assert status != 0 and "rushlight: rank 1 " in output, output


@pytest.mark.parametrize(
    "how, when, words",
    [
        ("raise", "after", "Process 1 terminated with the following error"),
        ("kill", "after", "process 1 terminated with signal SIGKILL"),
        ("exit", "after", "process 1 terminated with exit code 3"),
        ("return", "before", "process 1 of spawn ended"),
    ],
)
def test_a_failing_child_of_spawn_ends_the_job(how, when, words):
    status, output = finished(*PYTHON, "spawn_failing", how, when)
    assert status == 1 and words in output, output


def test_a_rank_that_never_arrives_meets_a_time_out():
    status, output = finished(*RUN, "never_arrive")
    assert status != 0 and "DistStoreError: init_process_group: timed out after 0.5 s" in output, output


def test_ranks_may_finish_apart_and_leave_work_behind():
    assert "saved 2" in output_of(*RUN, "finish_apart")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_to_the_launcher_reaches_waiting_ranks(number):
    with started(*RUN, "wait_forever") as job:
        # MPI may print warnings of its own.
        for _ in range(2):
            assert any(line.endswith("waiting\n") for line in job.stdout)
        job.send_signal(number)
        output, _ = job.communicate(timeout=60)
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
