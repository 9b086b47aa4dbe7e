"""Programs in strict C99: the checks beside this file, and the manual's example."""

import re
import subprocess
from pathlib import Path

import pytest
from c_programs import compile_c
from installation import EMULATOR

pytestmark = pytest.mark.native

HERE = Path(__file__).parent
CHECKS = re.findall(r"ENTRY\((?!check)(\w+)\)", (HERE / "checks.c").read_text())


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_c(tmp_path_factory.mktemp("c") / "checks", HERE / "checks.c", HERE / "pair_store.c", "-pthread")


@pytest.mark.parametrize("check", CHECKS)
def test_check(program, check):
    result = subprocess.run([*EMULATOR, program, check], capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")


def test_the_manuals_example_prints_what_it_shows(tmp_path):
    page = (HERE.parents[1] / "docs/c-api.md").read_text()
    source, printed = re.search(r"```c\n(.*?)```.*?```text\n(.*?)```", page, re.DOTALL).groups()
    (tmp_path / "example.c").write_text(source)
    program = compile_c(tmp_path / "example", tmp_path / "example.c")
    assert subprocess.check_output([*EMULATOR, program], text=True) == printed
