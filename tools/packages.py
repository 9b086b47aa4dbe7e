"""Builds the packages of the last commit, installs them as their users do, and trains far from the checkout.

Compiling takes most of the time, so pip's builds are laid out as ./dev's own is, and ccache serves them from it. Only
the conda package, which has another compiler, is compiled anew.
"""

from __future__ import annotations

import importlib.util
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path

import conda
import workspace
from workspace import BIN, BUILD, CMAKE, COMPILER, CONDA, CORES, PYTHON, RATTLER, ROOT, VENV, announce

WHEEL_LIMIT = 45_000_000
DIST = BUILD / "dist"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, env=workspace.environment(), check=True, stdout=subprocess.PIPE, text=True).stdout


def keep(package: Path) -> None:
    DIST.mkdir(exist_ok=True)
    announce(f"It works: {shutil.copy(package, DIST)}, {package.stat().st_size / 1e6:.1f} MB")


class Site:
    """A temporary folder, with a clone of the last commit and its source distribution."""

    def __init__(self, folder: Path, ccache: str) -> None:
        self.folder = folder
        self.clone = folder / "clone"
        settings = workspace.ccache_settings(folder) | {"CCACHE_DIR": output_of(ccache, "-k", "cache_dir").strip()}
        # In the launcher itself, because rattler-build passes on only the variables that the recipe names.
        self.launcher = ["env", *(f"{name}={value}" for name, value in settings.items()), ccache]
        self.variables = workspace.environment(
            CMAKE_BUILD_PARALLEL_LEVEL=os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", str(CORES)),
            CMAKE_CXX_COMPILER_LAUNCHER=";".join(self.launcher),
            CXX=COMPILER,
            TMPDIR=str(folder),
        )
        self.run("git", "-c", "advice.detachedHead=false", "clone", "--quiet", ROOT, self.clone)
        self.sdist = self.build_sdist()

    def run(self, *command: str | Path, quiet: bool = False, **variables: str) -> None:
        workspace.run(*command, env=self.variables | variables, cwd=self.folder, quiet=quiet)

    def build_sdist(self) -> Path:
        announce("Building the source distribution")
        self.run(PYTHON, "-m", "build", "--sdist", "--outdir", self.folder, self.clone, quiet=True)
        (sdist,) = self.folder.glob("*.tar.gz")
        with tarfile.open(sdist) as archive:
            packed = {member.name.partition("/")[2] for member in archive if not member.isdir()}
        tracked = set(output_of("git", "-C", self.clone, "ls-files", "-z").split("\0")[:-1]) | {"PKG-INFO"}
        if packed != tracked:
            sys.exit(f"error: {sdist.name} lacks {sorted(tracked - packed)}, and has {sorted(packed - tracked)} extra.")
        return sdist

    def bare_environment(self, name: str) -> Path:
        """Makes a virtual environment that has only pip, from the system's Python if that can, and returns its bin."""
        python = sys.executable if importlib.util.find_spec("ensurepip") else CONDA / "bin/python"
        self.run(python, "-m", "venv", self.folder / name)
        return self.folder / name / "bin"

    def pip_build(self, environment: Path, verb: str, *arguments: str | Path) -> None:
        # pip would put the same nanobind under a new path each time, which ccache takes for other headers.
        nanobind = next(VENV.glob("lib/python*/site-packages/nanobind/cmake"))
        settings = (f"-Cbuild-dir={CMAKE.relative_to(ROOT)}", f"-Ccmake.define.nanobind_DIR={nanobind}")
        self.run(environment / "pip", verb, "--quiet", *settings, *arguments)

    def train_with(self, environment: Path) -> None:
        """pip has deleted its build folder, with the libraries fetched there, so the package must stand alone."""
        self.run(environment / "rushlight", "info")
        aliased = "import importlib.metadata, torch; assert importlib.metadata.version('torch') == torch.__version__"
        self.run(environment / "rushlight", "run", "-c", aliased)
        self.run(environment / "python", shutil.copy(self.clone / "tools/installed_check.py", self.folder))

    def train_in_cpp_with(self, environment: Path) -> None:
        package = output_of(environment / "rushlight", "info", "--cmake-dir").strip()
        build = self.folder / "examples"
        options = ("-GNinja", f"-DCMAKE_MAKE_PROGRAM={BIN / 'ninja'}", f"-Drushlight_DIR={package}")
        self.run(BIN / "cmake", "-S", self.clone / "examples/cpp", "-B", build, *options, quiet=True)
        self.run(BIN / "cmake", "--build", build, "--target", "xor", quiet=True)
        self.run(build / "xor")


def check_git_url(site: Site) -> None:
    announce("Installing from a git URL")
    user = site.bare_environment("from_git")
    site.pip_build(user, "install", f"git+{site.clone.as_uri()}")
    site.train_with(user)


def check_wheel(site: Site) -> None:
    # These two steps are also what `pip install` does with a source distribution.
    announce("Building a wheel from the source distribution")
    site.pip_build(site.bare_environment("builder"), "wheel", "--no-deps", "--no-cache-dir", site.sdist)
    (wheel,) = site.folder.glob("*.whl")
    if (size := wheel.stat().st_size) >= WHEEL_LIMIT:
        sys.exit(f"error: {wheel.name} has {size / 1e6:.1f} MB, but must be under {WHEEL_LIMIT / 1e6:.0f} MB.")
    announce("Installing the wheel")
    user = site.bare_environment("from_wheel")
    site.run(user / "pip", "install", "--quiet", wheel)
    site.train_with(user)
    site.train_in_cpp_with(user)
    keep(site.sdist)
    keep(wheel)


def check_conda(site: Site) -> None:
    """The recipe's own tests install the package in a new environment, and train there."""
    announce("Building and testing the conda package")
    with workspace.exclusive():
        workspace.install_from_conda(RATTLER, "rattler")
    output = site.folder / "channel"
    # Each build installs the compiler anew, so its file's date says nothing.
    launcher = ["env", "CCACHE_COMPILERCHECK=content", *site.launcher]
    recipe = ("--recipe", site.clone / "conda", "--channel", conda.CHANNEL)
    options = ("--output-dir", output, "--no-build-id", "--log-style=plain", "--color=never")
    program = RATTLER / "bin/rattler-build"
    site.run(program, "build", *recipe, *options, quiet=True, CMAKE_CXX_COMPILER_LAUNCHER=";".join(launcher))
    (package,) = output.glob("linux-*/rushlight-*.conda")
    keep(package)


CHECKS: dict[str, Callable[[Site], None]] = {"git": check_git_url, "wheel": check_wheel, "conda": check_conda}
USUAL = ["git", "wheel"]


def check(names: list[str]) -> None:
    if unknown := [name for name in names if name not in CHECKS]:
        sys.exit(f"error: ./dev test-packages takes any of {', '.join(CHECKS)}, but got {' '.join(unknown)}.")
    with workspace.exclusive():
        workspace.install("build", "packages")
        ccache = workspace.find_ccache()
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder).resolve(), ccache)
        for name in dict.fromkeys(names or USUAL):
            CHECKS[name](site)
