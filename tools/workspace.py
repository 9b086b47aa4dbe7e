"""Sets up the build folder: an interpreter, pinned packages and the compiled extension, each when first needed.

build/conda   Python from conda-forge, since the pinned PyTorch needs its version, and later that PyTorch
build/venv    packages from PyPI on top of it, so that neither installer overwrites the other's files
build/lapack  OpenBLAS, whose package would replace libgomp beside oneDNN
build/mpi     MPICH, with its own dependencies; a link beside the interpreter makes its mpiexec the one that is found
build/cmake   CMake's folder; the extension is installed from there into python/rushlight, as a wheel has it
build/cmake/native  oneDNN, Highway, Eigen and nlohmann/json, apart from PyTorch's copies and its OpenMP runtime;
              a package's build fetches them to the same place, so ccache can serve it from this one
build/ccache, build/rattler, build/julia  those programs, from conda-forge; ccache only if the system has none
build/variants  CMake's folders for the sanitizers and for Arm
build/carry   what `./dev test-cuda` needs on a machine with no network, and build/cuda CMake's folder there
build/libraries  torchvision and timm, which only tests/libraries may see: PyTorch's own test code would import them
"""

from __future__ import annotations

import contextlib
import fcntl
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import conda
import debian

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
CONDA, VENV, CMAKE, BOOTSTRAP = (BUILD / name for name in ("conda", "venv", "cmake", "bootstrap"))
CCACHE, RATTLER, JULIA = (BUILD / name for name in ("ccache", "rattler", "julia"))
NATIVE = CMAKE / "native"
LAPACK = BUILD / "lapack"
MPI = BUILD / "mpi"
VARIANTS = BUILD / "variants"
LIBRARIES = BUILD / "libraries"
BIN = VENV / "bin"
PYTHON = BIN / "python"
CORES = len(os.sched_getaffinity(0))
# Each holds PyTorch and its operator samples, and the longest file takes about a quarter of the time.
MOST_TESTERS = 4
SHARED_TESTING = [f"--numprocesses={min(CORES, MOST_TESTERS)}", "--dist=loadfile"]
# The tests that run only C and C++ programs, and so can check any build.
NATIVE_TESTS = ["-m", "native", "tests/cpp", "tests/c_api/test_c_programs.py", "tests/c_api/test_c_operators.py"]
COMPILER = os.environ.get("CXX", "g++")


def announce(step: str) -> None:
    print(f"==> {step}", file=sys.stderr, flush=True)


def environment(**extra: str) -> dict[str, str]:
    """The variables for a child process. It sees no other Python's packages, and keeps bytecode, which conda's lack."""
    dropped = ("PYTHONPATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE")
    inherited = {name: value for name, value in os.environ.items() if name not in dropped}
    return inherited | {"PYTHONNOUSERSITE": "1", "PIP_ROOT_USER_ACTION": "ignore"} | extra


def ccache_settings(base: Path) -> dict[str, str]:
    """Paths under `base` count as relative, which lets ccache serve one copy of the sources from another's objects."""
    sloppiness = "pch_defines,time_macros,include_file_mtime,include_file_ctime"
    return {"CCACHE_BASEDIR": str(base), "CCACHE_NOHASHDIR": "1", "CCACHE_SLOPPINESS": sloppiness}


def tool_environment() -> dict[str, str]:
    return environment(PATH=f"{BIN}{os.pathsep}{os.environ['PATH']}", **ccache_settings(ROOT))


def run(*command: str | Path, env: dict[str, str] | None = None, cwd: Path = ROOT, quiet: bool = False) -> None:
    """Runs a command, and exits if it fails. A quiet one shows its output only then."""
    output = subprocess.PIPE if quiet else None
    errors = subprocess.STDOUT if quiet else None
    result = subprocess.run(command, cwd=cwd, env=env or tool_environment(), stdout=output, stderr=errors, text=True)
    if result.returncode != 0:
        sys.exit(
            f"{result.stdout or ''}error: `{shlex.join(map(str, command))}` ended with status {result.returncode}."
        )


@contextlib.contextmanager
def exclusive() -> Iterator[None]:
    """Holds the build folder against other runs, and empties it if the checkout has moved: its paths are absolute."""
    BUILD.mkdir(exist_ok=True)
    with open(BUILD / "lock", "a+") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        lock.seek(0)
        if lock.read() != str(ROOT):
            for folder in (CONDA, VENV, LAPACK, MPI, CMAKE, VARIANTS, BOOTSTRAP, CCACHE, RATTLER, JULIA):
                shutil.rmtree(folder, ignore_errors=True)
            lock.truncate(0)
            lock.write(str(ROOT))
            lock.flush()
        yield


def find_pip() -> list[str | Path]:
    """A command that runs pip with the system's Python, which on Debian may have neither pip nor ensurepip."""
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    if importlib.util.find_spec("ensurepip"):
        run(sys.executable, "-m", "venv", BOOTSTRAP / "venv")
        return [BOOTSTRAP / "venv/bin/python", "-m", "pip"]
    try:
        debian.unpack("python3-pip-whl", BOOTSTRAP / "debian")
    except OSError as error:
        sys.exit(f"error: setting up needs pip, micromamba or conda, and found none ({error}).")
    return [sys.executable, next(BOOTSTRAP.glob("debian/**/pip-*.whl")) / "pip"]


def install_from_conda(prefix: Path, *groups: str) -> None:
    specs = conda.pinned(*groups)
    if set(specs) <= set(conda.recorded(prefix)):
        return
    announce(f"Installing {', '.join(specs)}")
    rattler = BOOTSTRAP / "rattler"
    if not conda.find_program() and not rattler.exists():
        requirement = next(name for name in conda.PYPROJECT["build-system"]["requires"] if "rattler" in name)
        run(*find_pip(), "install", "--quiet", "--target", rattler, requirement, env=dict(os.environ), quiet=True)
    run(sys.executable, conda.__file__, prefix, *groups, env=environment(PYTHONPATH=str(rattler)))


def install(*groups: str, peer: bool = False) -> None:
    """Provides the interpreter, these dependency groups of pyproject.toml and, if asked, PyTorch."""
    install_from_conda(CONDA, "python", *(["peer"] if peer else []))
    record = VENV / "requirements.txt"
    if not record.exists():
        run(CONDA / "bin/python", "-m", "venv", "--clear", "--system-site-packages", VENV)
        (next(VENV.glob("lib/python*/site-packages")) / "rushlight.pth").write_text(f"{ROOT / 'python'}\n")
        record.touch()
    present = record.read_text().split()
    wanted = [requirement for group in groups for requirement in conda.PYPROJECT["dependency-groups"][group]]
    if missing := [requirement for requirement in wanted if requirement not in present]:
        announce(f"Installing {', '.join(missing)}")
        run(PYTHON, "-m", "pip", "install", "--quiet", *missing)
        by_name = {requirement.partition("==")[0]: requirement for requirement in present + missing}
        record.write_text("\n".join(by_name.values()) + "\n")


def install_program(prefix: Path, group: str, program: str) -> None:
    """Puts one program of a prefix of its own on the tools' PATH."""
    install_from_conda(prefix, group)
    if not (BIN / program).is_symlink():
        (BIN / program).symlink_to(prefix / "bin" / program)


def install_mpi() -> None:
    install_program(MPI, "mpi", "mpiexec")


def find_ccache() -> str:
    if program := shutil.which("ccache"):
        return program
    install_from_conda(CCACHE, "ccache")
    return str(CCACHE / "bin/ccache")


def install_libraries() -> None:
    wanted = conda.PYPROJECT["dependency-groups"]["libraries"]
    record = LIBRARIES / "requirements.txt"
    if record.exists() and record.read_text().split() == wanted:
        return
    announce(f"Installing {', '.join(wanted)}")
    shutil.rmtree(LIBRARIES, ignore_errors=True)
    run(PYTHON, "-m", "pip", "install", "--quiet", "--no-deps", "--target", LIBRARIES, *wanted)
    record.write_text("\n".join(wanted) + "\n")


def configure() -> None:
    """Provides CMake's folder, with a compile_commands.json that lists today's sources."""
    if not shutil.which(COMPILER):
        sys.exit(f"error: building needs a C++20 compiler, and {COMPILER} was not found. Install g++ 12 or later.")
    install("build")
    install_from_conda(NATIVE, "hwy", "dnnl", "Eigen3", "nlohmann_json")
    install_from_conda(LAPACK, "lapack")
    if (CMAKE / "build.ninja").exists():
        run(BIN / "ninja", "-C", CMAKE, "build.ninja", quiet=True)
        return
    announce("Configuring")
    options = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_CXX_COMPILER": COMPILER,
        "CMAKE_CXX_COMPILER_LAUNCHER": find_ccache(),
        "CMAKE_PREFIX_PATH": f"{NATIVE};{LAPACK}",
        "Python_EXECUTABLE": PYTHON,
    }
    definitions = [f"-D{name}={value}" for name, value in options.items()]
    run(BIN / "cmake", "-S", ROOT, "-B", CMAKE, "-G", "Ninja", *definitions, quiet=True)


def require(programs: list[str], packages: str) -> None:
    if missing := [program for program in programs if not shutil.which(program)]:
        sys.exit(f"error: {' and '.join(missing)} could not be found. On Debian, install {packages}.")


def build_variant(name: str, options: dict[str, str | Path], *targets: str) -> Path:
    """Builds with other options, and without oneDNN, in a folder that it returns. `configure` must have run."""
    folder = VARIANTS / name
    usual = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_CXX_COMPILER_LAUNCHER": find_ccache(),
        "CMAKE_PREFIX_PATH": f"{NATIVE};{LAPACK}",
        "Python_EXECUTABLE": PYTHON,
        **{f"RUSHLIGHT_{option}": "OFF" for option in ("ONEDNN", "BUNDLE", "DISPATCH")},
    }
    definitions = [f"-D{option}={value}" for option, value in (usual | options).items()]
    announce(f"Building {folder.relative_to(ROOT)}")
    run(BIN / "cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", *definitions, quiet=True)
    run(BIN / "ninja", "-C", folder, "-j", str(CORES), "-k", "0", "all", *targets)
    return folder


def has_gpu() -> bool:
    return Path("/dev/nvidiactl").exists()


def has_cuda_toolkit() -> bool:
    """Whether CMake found all the headers that the CUDA back end needs."""
    return "RUSHLIGHT_CUDA_IS_POSSIBLE:INTERNAL=ON" in (CMAKE / "CMakeCache.txt").read_text()


def build(cuda: bool | None = False) -> None:
    """With `cuda=None`, it has the CUDA back end if the toolkit is present."""
    configure()
    setting = "ON" if cuda or (cuda is None and has_cuda_toolkit()) else "OFF"
    options = {"RUSHLIGHT_CUDA": setting, "RUSHLIGHT_CUDA_SIMULATION": setting, "RUSHLIGHT_STATIC": "ON"}
    cache = (CMAKE / "CMakeCache.txt").read_text()
    if any(f"{name}:BOOL={value}" not in cache for name, value in options.items()):
        run(BIN / "cmake", *(f"-D{name}={value}" for name, value in options.items()), CMAKE, quiet=True)
    announce("Building")
    run(BIN / "ninja", "-C", CMAKE, "-j", str(CORES))
    run(BIN / "cmake", "--install", CMAKE, "--prefix", ROOT / "python", quiet=True)
