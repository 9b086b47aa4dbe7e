"""Runs tests on several ranks. Starting a job is slow, so one job runs all of a file's cases for a number of ranks.

A case takes its rank and the number of ranks, and works in a folder that they share. Its file must not import PyTorch
at the top, since `torch` is Rushlight in the ranks.
"""

import datetime
import functools
import os
import pickle
import runpy
import sys
import tempfile
import traceback
from pathlib import Path

import pytest
from ranks import ROOT, RUSHLIGHT_RUN, finished

import rushlight

IMPORT_PATH = os.pathsep.join(str(ROOT / folder) for folder in ("python", "tests", "examples"))
_cases = {}


@functools.cache
def _outcomes(path, ranks):
    with tempfile.TemporaryDirectory() as folder:
        _, output = finished(*RUSHLIGHT_RUN, "--nproc", ranks, __file__, path, folder, PYTHONPATH=IMPORT_PATH)
        files = [Path(folder, f"{rank}.pickle") for rank in range(ranks)]
        return [pickle.loads(file.read_bytes()) if file.exists() else {} for file in files], output


def results(case, ranks):
    """What the case returned on each rank."""
    outcomes, errors = _outcomes(case.__code__.co_filename, ranks)
    outcomes = [each.get(case.__name__, (f"the job ended before this case did:\n{errors}", None)) for each in outcomes]
    if failures := [f"on rank {rank}: {failure}" for rank, (failure, _) in enumerate(outcomes) if failure]:
        pytest.fail("\n".join(failures), pytrace=False)
    return [value for _, value in outcomes]


def rank_case(*counts):
    """For a case whose `results` a test looks at."""

    def register(case):
        _cases[case.__name__] = case, counts
        return case

    return register


def on_ranks(*counts):
    """Makes a test of a case."""

    def make_test(case):
        rank_case(*counts)(case)

        @pytest.mark.parametrize("ranks", counts)
        def test(ranks):
            results(case, ranks)

        return test

    return make_test


def _run_cases(path, folder):
    distributed = rushlight.distributed
    distributed.init_process_group(timeout=datetime.timedelta(seconds=60))
    rank, ranks, outcomes = distributed.get_rank(), distributed.get_world_size(), {}
    runpy.run_path(path)
    for name, (case, counts) in _cases.items():
        if ranks not in counts:
            continue
        (place := Path(folder, name)).mkdir(exist_ok=True)
        os.chdir(place)
        rushlight.manual_seed(0)
        try:
            outcomes[name] = None, case(rank, ranks)
        except (Exception, pytest.fail.Exception):
            outcomes[name] = traceback.format_exc(), None
        Path(folder, f"{rank}.pickle").write_bytes(pickle.dumps(outcomes))
        # After a failure, the others may be waiting for this rank inside the case.
        distributed.barrier(timeout=datetime.timedelta(seconds=3 if outcomes[name][0] else 60))


if __name__ == "__main__":
    # The cases register with the module of this name, which is not this script.
    import rank_cases

    rank_cases._run_cases(*sys.argv[1:])
