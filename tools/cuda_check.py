"""`./dev test-cuda`: checks the CUDA back end on the GPU if there is one, and otherwise on the simulation."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import workspace
from workspace import BUILD, CORES, NATIVE, ROOT, VENV, announce, run

CARRIED = BUILD / "carry"
DATA_FOLDERS = [CARRIED / "fashion-mnist", Path("/usr/share/datasets/fashion-mnist"), BUILD / "data/fashion-mnist"]
# Highway's CMake files insist on its other libraries too.
NATIVE_PARTS = [
    *("include/hwy", "lib/libhwy.so*", "lib/libhwy_*.so.*.*", "lib/cmake/hwy"),
    *("include/eigen3", "share/eigen3", "include/nlohmann", "share/cmake/nlohmann_json"),
]
TABLE = "tests/cuda/test_cuda_table.py"
# Each process holds a context of about half a gigabyte.
MOST_PROCESSES = 12
# The sanitizer slows kernels a hundredfold, so it gets every so-manyth row of the table.
SANITIZED_SHARE = 40


def find_data() -> Path | None:
    return next((folder for folder in DATA_FOLDERS if any(folder.glob("train-images*"))), None)


def pack() -> None:
    """Gathers what a machine without a network lacks. None of it depends on that machine's Python."""
    with workspace.exclusive():
        workspace.configure()
    shutil.rmtree(CARRIED, ignore_errors=True)
    found = [(path, path.relative_to(NATIVE)) for pattern in NATIVE_PARTS for path in NATIVE.glob(pattern)]
    found += [(path, Path("nanobind")) for path in VENV.glob("lib/python*/site-packages/nanobind")]
    if data := find_data():
        found += [(path, Path("fashion-mnist", path.name)) for path in data.glob("*.gz")]
    for source, name in found:
        (CARRIED / name).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if source.is_dir() else shutil.copyfile)(source, CARRIED / name)
    print(f"Take {CARRIED.relative_to(ROOT)} along with the checkout, and run ./dev test-cuda there.")


def build_with_what_is_installed() -> None:
    """For this Python, without oneDNN and LAPACK. cuDNN and NCCL may be those that came with its PyTorch."""
    packages = Path(sysconfig.get_path("purelib"), "nvidia")
    options = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_PREFIX_PATH": CARRIED,
        "CMAKE_INCLUDE_PATH": f"{packages}/cudnn/include;{packages}/nccl/include",
        "CMAKE_LIBRARY_OUTPUT_DIRECTORY": ROOT / "python/rushlight",
        "Python_EXECUTABLE": sys.executable,
        "nanobind_DIR": CARRIED / "nanobind/cmake",
        **{f"RUSHLIGHT_{name}": "OFF" for name in ("FETCH", "ONEDNN", "LAPACK")},
        **{f"RUSHLIGHT_{name}": "ON" for name in ("CUDA", "CUDA_SIMULATION")},
    }
    announce(f"Building for {sys.executable} from {CARRIED.relative_to(ROOT)}")
    definitions = [f"-D{name}={value}" for name, value in options.items()]
    run("cmake", "-S", ROOT, "-B", BUILD / "cuda", *definitions, env=dict(os.environ), quiet=True)
    run("cmake", "--build", BUILD / "cuda", "-j", str(CORES), env=dict(os.environ), quiet=True)


def run_together(commands: dict[str, list[str | Path]], environment: dict[str, str]) -> list[str]:
    """Shows each command's output once it has ended, and returns the names of those that failed."""
    started = []
    for name, command in commands.items():
        output = tempfile.TemporaryFile("w+")
        process = subprocess.Popen(command, cwd=ROOT, env=environment, stdout=output, stderr=subprocess.STDOUT)
        started.append((name, process, output))
    for name, process, output in started:
        process.wait()
        announce(name)
        with output:
            output.seek(0)
            print(output.read(), end="", flush=True)
    return [name for name, process, _ in started if process.returncode != 0]


def check_on_hardware(python: str | Path, pytest: list[str | Path], environment: dict[str, str]) -> list[str]:
    failed = []
    toolkit = Path(os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda")
    if sanitizer := shutil.which("compute-sanitizer") or shutil.which(toolkit / "bin/compute-sanitizer"):
        tool = ["env", "RUSHLIGHT_CUDA_NO_CACHING=1", sanitizer, "--error-exitcode=1", "--report-api-errors=no"]
        command = [*tool, *pytest, TABLE, f"--share=0/{SANITIZED_SHARE}", "--brief"]
        failed += run_together({"Some rows under compute-sanitizer": command}, environment)
    else:
        announce("Skipping compute-sanitizer, which is not installed")
    if data := find_data():
        demo = [python, "examples/fashion_mnist.py", "--device=cuda", "--epochs=1", f"--data={data}"]
        failed += run_together({"The demo": demo}, environment)
    else:
        announce("Skipping the demo for lack of its data. The tests have trained its network on made-up images.")
    bench = [python, "-m", "rushlight", "bench", "--device", "cuda", "--rounds=3"]
    return failed + run_together({"The benchmark": bench}, environment)


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev test-cuda", description=__doc__)
    parser.add_argument("--pack", action="store_true", help="fill build/carry, for a machine with no network")
    parser.add_argument("--carried", action="store_true", help="use this Python and build/carry, even without a GPU")
    options = parser.parse_args(arguments)
    if options.pack:
        return pack()

    has_gpu = workspace.has_gpu()
    if options.carried or (has_gpu and CARRIED.exists()):
        build_with_what_is_installed()
        python, environment = sys.executable, os.environ | {"PYTHONPATH": str(ROOT / "python")}
    else:
        with workspace.exclusive():
            workspace.install("build", "demo", "examples", "test", peer=True)
            workspace.install_mpi()
            workspace.build(cuda=True)
        python, environment = workspace.PYTHON, workspace.tool_environment()
    environment.pop("RUSHLIGHT_CUDA_SIMULATE", None)
    if not has_gpu:
        announce("There is no GPU, so the tests run on the simulation, and kernels are only compiled for real ones")
        environment["RUSHLIGHT_CUDA_ALSO_COMPILE"] = "80,90"

    pytest = [python, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    count = min(CORES, MOST_PROCESSES)
    shares = {f"Tests, part {i + 1} of {count}": [*pytest, "tests/cuda", f"--share={i}/{count}"] for i in range(count)}
    failed = run_together(shares, environment | {"OMP_NUM_THREADS": "1"})
    if has_gpu:
        failed += check_on_hardware(python, pytest, environment)
    sys.exit(f"error: these failed: {'; '.join(failed)}." if failed else 0)
