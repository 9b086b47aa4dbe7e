"""The commands of ./dev. Each sets up what it needs under build/."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import arm
import cuda_check
import lint
import packages
import sanitizers
import workspace
from workspace import BUILD, PYTHON, ROOT

# The CUDA back end is built where there is both a GPU and the toolkit.
USES_GPU = None if workspace.has_gpu() else False


def prepare(*groups: str, peer: bool = False, mpi: bool = False, cuda: bool | None = USES_GPU) -> None:
    with workspace.exclusive():
        workspace.install("build", *groups, peer=peer)
        if mpi:
            workspace.install_mpi()
        workspace.build(cuda)


def become_python(*arguments: str | Path) -> NoReturn:
    """Replaces this process, so that Ctrl-C and the exit status are the program's own."""
    os.execve(PYTHON, (PYTHON, *arguments), workspace.tool_environment())


def demo(arguments: list[str]) -> None:
    """Train a small residual network on Fashion-MNIST."""
    prepare("demo")
    become_python(ROOT / "examples/fashion_mnist.py", *arguments)


def test(arguments: list[str]) -> None:
    """Run the tests. Arguments go to pytest; without any, the files are shared among processes."""
    prepare("demo", "examples", "test", peer=True, mpi=True, cuda=False)
    with workspace.exclusive():
        workspace.install_libraries()
        workspace.install_program(workspace.JULIA, "julia", "julia")
    os.chdir(ROOT)
    become_python("-m", "pytest", *(arguments or workspace.SHARED_TESTING))


def test_cuda(arguments: list[str]) -> None:
    """Check the CUDA back end: on the GPU, or else on a simulation. It needs the toolkit."""
    cuda_check.main(arguments)


def test_sanitizers(arguments: list[str]) -> None:
    """Run tests under Clang's sanitizers: address, thread and fuzz, or the one named. The rest goes to pytest."""
    names = sanitizers.choose(arguments)
    prepare("demo", "examples", "test", peer=True, cuda=False)
    sanitizers.check(names, arguments[1:])


def test_arm(arguments: list[str]) -> None:
    """Cross-compile, and test under qemu: aarch64 and armv7, or the one named. The rest goes to pytest."""
    names = arm.choose(arguments)
    prepare("demo", "examples", "test", peer=True, cuda=False)
    arm.check(names, arguments[1:])


def bench(arguments: list[str]) -> None:
    """Measure against PyTorch, and write the report to build/bench. Arguments go to `rushlight bench`."""
    named = arguments and not arguments[0].startswith("-")
    name, *options = arguments if named else ["resnet50", *arguments]
    if name in ("data", "training"):
        prepare("examples", peer=True)
        with workspace.exclusive():
            workspace.install_libraries()
        options = [f"--libraries={workspace.LIBRARIES}", *options]
    else:
        prepare(peer=True, mpi=True)
    report = BUILD / "bench" / name
    become_python("-m", "rushlight", "bench", name, f"--json={report}.json", f"--markdown={report}.md", *options)


def autoprof(arguments: list[str]) -> None:
    """Time operators beside PyTorch's, and write the report to build/bench. Arguments go to `rushlight autoprof`."""
    prepare("test", peer=True)
    report = BUILD / "bench" / "autoprof"
    become_python("-m", "rushlight", "autoprof", f"--csv={report}.csv", f"--markdown={report}.md", *arguments)


def python(arguments: list[str]) -> None:
    """Run a Python that imports this checkout's Rushlight, and has what the examples need."""
    prepare("demo", "examples", mpi=True)
    become_python(*arguments)


def build() -> None:
    """Compile the extension into python/rushlight."""
    prepare()


def check() -> None:
    """Check formatting, layers and types, and run ruff and clang-tidy."""
    # mypy needs the extension's stubs, which the build writes.
    prepare("lint", cuda=None)
    lint.check()


def reformat() -> None:
    """Format the C++ and Python sources in place."""
    with workspace.exclusive():
        workspace.install("lint")
    lint.reformat()


def refresh_api() -> None:
    """Write the snapshot of the public API anew, and list what has gone from it."""
    prepare("demo", "examples", "test", peer=True)
    become_python(ROOT / "tools/public_api.py", "--refresh")


def reference() -> None:
    """Write the API reference to build/reference."""
    prepare("reference")
    become_python(ROOT / "tools/write_reference.py")


def test_packages(arguments: list[str]) -> None:
    """Install the last commit's packages, and train with each: git and wheel, or those named, also conda."""
    packages.check(arguments)


WITH_ARGUMENTS: dict[str, Callable[[list[str]], None]] = {
    "demo": demo,
    "test": test,
    "test-cuda": test_cuda,
    "test-packages": test_packages,
    "test-sanitizers": test_sanitizers,
    "test-arm": test_arm,
    "bench": bench,
    "autoprof": autoprof,
    "python": python,
}
PLAIN: dict[str, Callable[[], None]] = {
    "build": build,
    "lint": check,
    "format": reformat,
    "reference": reference,
    "refresh-api": refresh_api,
}


def usage() -> str:
    lines = [f"  {name:<17}{command.__doc__}" for name, command in [*WITH_ARGUMENTS.items(), *PLAIN.items()]]
    return "\n".join(["usage: ./dev COMMAND [ARGUMENTS]", "", *lines, "", "Each sets up what it needs under build/."])


def main() -> None:
    name, *arguments = sys.argv[1:] or ["--help"]
    if name in WITH_ARGUMENTS:
        WITH_ARGUMENTS[name](arguments)
    elif name in ("-h", "--help", "help") or arguments in (["-h"], ["--help"]):
        print(usage())
    elif name not in PLAIN:
        sys.exit(f"{usage()}\n\nerror: there is no command {name!r}.")
    elif arguments:
        sys.exit(f"error: ./dev {name} takes no arguments, but got {' '.join(arguments)}.")
    else:
        PLAIN[name]()


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
