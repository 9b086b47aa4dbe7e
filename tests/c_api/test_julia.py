"""The Julia package's own tests, which train XOR."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from c_programs import LIBRARY

PACKAGE = Path(__file__).parents[2] / "julia"


@pytest.fixture(scope="module")
def julia(tmp_path_factory):
    program = shutil.which("julia")
    assert program, "julia is not on the PATH; ./dev test puts it there"
    # The empty entry stands for Julia's own depot, which has the standard library compiled.
    depot = {"JULIA_DEPOT_PATH": f"{tmp_path_factory.mktemp('depot')}:"}
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("JULIA", "RUSHLIGHT"))}

    def run(*arguments, **variables):
        command = [program, "--startup-file=no", "--optimize=0", f"--project={PACKAGE}", *arguments]
        environment = inherited | depot | variables
        return subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    return run


def test_the_package_passes_its_tests_on_the_library_that_the_command_names(julia, tmp_path):
    (tmp_path / "rushlight").write_text(f'#!/bin/sh\n[ "$*" = "info --library" ] && echo "{LIBRARY}"\n')
    (tmp_path / "rushlight").chmod(0o755)
    result = julia(PACKAGE / "test/runtests.jl", PATH=f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert result.returncode == 0, result.stdout


def test_the_manuals_example_runs(julia):
    source = (PACKAGE.parent / "docs/c-api.md").read_text().partition("```julia\n")[2].partition("```")[0]
    result = julia("--eval", source, RUSHLIGHT_LIBRARY=str(LIBRARY))
    assert result.returncode == 0 and result.stdout.endswith("Float32[4.0 4.0; 6.0 6.0]\n"), result.stdout


def test_a_missing_library_is_explained(julia, tmp_path):
    result = julia("--eval", "using Rushlight", RUSHLIGHT_LIBRARY=str(tmp_path / "absent.so"))
    assert result.returncode != 0 and "absent.so" in result.stdout and "RUSHLIGHT_LIBRARY" in result.stdout
