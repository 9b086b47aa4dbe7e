"""`./dev test-sanitizers`: runs tests under Clang's sanitizers, and libFuzzer on the parsers."""

from __future__ import annotations

import itertools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import workspace
from workspace import BIN, NATIVE_TESTS, PYTHON, ROOT, announce

CLANG = os.environ.get("RUSHLIGHT_CLANG", "clang-19")
CLANGXX = CLANG.replace("clang", "clang++")
PACKAGES = "clang-19, libclang-rt-19-dev and libomp-19-dev"

# The others spend their time in Python, in other programs or in waiting.
ADDRESS_TESTS = [
    *(f"tests/{name}" for name in "operators tensor autograd nn saving records compiling graphs quantization".split()),
    *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("tests/test_*.py")),
]


def clang_file(name: str) -> Path:
    path = Path(subprocess.check_output([CLANG, f"-print-file-name={name}"], text=True).strip())
    if not path.is_file():
        sys.exit(f"error: {CLANG} has no {name}. On Debian, install {PACKAGES}.")
    return path


class Sanitized:
    """A build under some sanitizers: a Python package, and the installation that C and C++ programs use."""

    def __init__(self, name: str, sanitizers: str, runtime: str, *targets: str) -> None:
        self.sanitizers = sanitizers
        self.folder = workspace.VARIANTS / name
        self.package = self.folder / "python/rushlight"
        self.reports = self.folder / "reports"
        self.runtime = clang_file(f"libclang_rt.{runtime}-{os.uname().machine}.so")
        options: dict[str, str | Path] = {
            "CMAKE_C_COMPILER": CLANG,
            "CMAKE_CXX_COMPILER": CLANGXX,
            "CMAKE_CXX_FLAGS": "-march=native",
            "CMAKE_BUILD_RPATH": self.runtime.parent,
            "CMAKE_INSTALL_RPATH": self.runtime.parent,
            "RUSHLIGHT_SANITIZE": sanitizers,
        }
        workspace.build_variant(name, options, *targets)
        for stale in (self.package, self.reports):
            shutil.rmtree(stale, ignore_errors=True)
        built = shutil.ignore_patterns("*.so", "_libs", "bin", "cmake", "include")
        shutil.copytree(ROOT / "python/rushlight", self.package, ignore=built)
        self.reports.mkdir()
        install = (BIN / "cmake", "--install", self.folder, "--prefix", self.package.parent)
        workspace.run(*install, env=self.environment(preloads=True), quiet=True)

    def environment(self, preloads: bool) -> dict[str, str]:
        common = f"log_path={self.reports}/report:allocator_may_return_null=1"
        variables = {
            # Python does not free everything as it exits, so only C and C++ programs are checked for leaks.
            "ASAN_OPTIONS": f"{common}:detect_leaks={int(not preloads)}:verify_asan_link_order=0",
            "UBSAN_OPTIONS": f"{common}:print_stacktrace=1",
            "TSAN_OPTIONS": f"{common}:ignore_noninstrumented_modules=1",
            "KMP_DUPLICATE_LIB_OK": "TRUE",
            "KMP_BLOCKTIME": "0",
            # The runtime's `dlopen` does not search the folders that the caller was linked with.
            "LD_LIBRARY_PATH": str(workspace.LAPACK / "lib"),
            "RUSHLIGHT_SANITIZED": "1",
        }
        if self.sanitizers == "thread":
            # OpenMP looks for this library, which tells the sanitizer how its threads wait for each other.
            variables["LD_LIBRARY_PATH"] += f":{clang_file('libarcher.so').parent}"
        if preloads:
            # The runtime looks for the C++ library's functions as it starts, and Python does not link those.
            cpp = workspace.CONDA / "lib/libstdc++.so.6"
            variables |= {"LD_PRELOAD": f"{self.runtime} {cpp}", "PYTHONPATH": str(self.package.parent)}
        return workspace.tool_environment() | variables

    def pytest(self, arguments: list[str], environment: dict[str, str]) -> bool:
        # In processes of their own, so that a test which a sanitizer ends does not end the others.
        command = [PYTHON, "-m", "pytest", "-q", *workspace.SHARED_TESTING, *arguments]
        return subprocess.run(command, cwd=ROOT, env=environment).returncode == 0

    def test_python(self, arguments: list[str]) -> bool:
        paths = f"--override-ini=pythonpath={self.package.parent} tests tools examples"
        # Sharing by file would start a test that was ended again and again.
        return self.pytest([paths, "--dist=worksteal", *arguments], self.environment(preloads=True))

    def test_native(self, arguments: list[str], **variables: str) -> bool:
        flags = f"-fsanitize={self.sanitizers}"
        variables |= {"CC": CLANG, "CXX": CLANGXX, "CFLAGS": flags, "CXXFLAGS": flags}
        variables |= {
            "LDFLAGS": f"-shared-libsan -Wl,-rpath,{self.runtime.parent}",
            "RUSHLIGHT_TEST_PREFIX": str(self.package),
        }
        return self.pytest(arguments, self.environment(preloads=False) | variables)

    def is_clean(self) -> bool:
        """Prints each distinct finding. Undefined behaviour does not end a process, so only its report shows it."""
        findings = {}
        for report in sorted(self.reports.iterdir()):
            # Tests ask for too much memory on purpose.
            content = re.sub(r".*WARNING: \w+ failed to allocate.*", "", report.read_text(errors="replace"))
            pieces = content.split("\nSUMMARY: ")
            if len(pieces) == 1 and content.strip():
                findings[report.name] = content
            for text, rest in itertools.pairwise(pieces):
                findings.setdefault(rest.partition("\n")[0], text)
        for summary, text in findings.items():
            print(*text.splitlines()[:40], summary, "", sep="\n")
        announce(f"{len(findings)} findings in {self.reports.relative_to(ROOT)}")
        return not findings


def names_tests(arguments: list[str]) -> bool:
    return any((ROOT / argument.partition("::")[0]).exists() for argument in arguments)


def address_build() -> Sanitized:
    return Sanitized("address", "address,undefined", "asan", "rushlight-fuzz")


def check_tests(build: Sanitized, python_tests: list[str], native_tests: list[str], arguments: list[str]) -> bool:
    if names_tests(arguments):
        passed = [build.test_python(arguments)]
    else:
        passed = [build.test_python([*python_tests, *arguments]), build.test_native([*native_tests, *arguments])]
    return build.is_clean() and all(passed)


def check_address(arguments: list[str]) -> bool:
    return check_tests(address_build(), ADDRESS_TESTS, NATIVE_TESTS, arguments)


def check_threads(arguments: list[str]) -> bool:
    build = Sanitized("thread", "thread", "tsan")
    return check_tests(build, ["tests/test_concurrency.py"], [*NATIVE_TESTS, "-k", "thread"], arguments)


def check_parsers(arguments: list[str]) -> bool:
    build = address_build()
    fuzzer = str(build.folder / "rushlight-fuzz")
    passed = build.test_native(["--dist=load", "tests/fuzz", *arguments], RUSHLIGHT_FUZZER=fuzzer)
    return build.is_clean() and passed


CHECKS: dict[str, Callable[[list[str]], bool]] = {
    "address": check_address,
    "thread": check_threads,
    "fuzz": check_parsers,
}


def choose(arguments: list[str]) -> list[str]:
    if arguments and arguments[0] not in CHECKS:
        sys.exit(f"error: ./dev test-sanitizers takes one of {', '.join(CHECKS)} first, but got {arguments[0]}.")
    workspace.require([CLANG, CLANGXX], PACKAGES)
    return arguments[:1] or list(CHECKS)


def check(names: list[str], arguments: list[str]) -> None:
    if failed := [name for name in names if not CHECKS[name](arguments)]:
        sys.exit(f"error: these checks failed: {', '.join(failed)}.")
