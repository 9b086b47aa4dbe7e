"""Run in a bare environment: checks that the installed package is whole, and trains."""

import argparse
import ctypes
import platform
import re
import sys
from pathlib import Path

import rushlight
from rushlight import nn
from rushlight.vision import models


def train() -> list[float]:
    rushlight.manual_seed(0)
    model = models.resnet18(num_classes=4)
    optimizer = rushlight.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    images, labels = rushlight.randn(8, 3, 32, 32), rushlight.arange(8) % 4
    losses = []
    for _ in range(10):
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


def check_libraries(folder: Path, names: tuple[str, ...]) -> None:
    mapped = {Path(line.split(maxsplit=5)[-1]) for line in Path("/proc/self/maps").read_text().splitlines()}
    for name in names:
        folders = [path.parent for path in mapped if re.search(rf"(^lib|_){name}[-.]", path.name)]
        assert folders == [folder], f"{name} should be loaded once, from {folder}: {folders}"


def check_files(package: Path) -> None:
    for name in ("py.typed", "_C/__init__.pyi", "include/rushlight/c_api.h", "cmake/rushlightConfig.cmake"):
        assert (package / name).exists(), f"{name} is missing"
    version = ctypes.CDLL(str(package / "_libs/librushlight.so")).rl_version
    version.restype = ctypes.c_char_p
    assert version().decode() == rushlight.version.__version__, f"the C library has the version {version()}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conda-version", help="that of a conda package, which uses its environment's libraries")
    conda_version = parser.parse_args().conda_version
    prefix = Path(sys.prefix).resolve()
    package = Path(rushlight.__file__).resolve().parent
    assert package.is_relative_to(prefix), f"imported {package}, not the installed package"

    losses = train()
    assert losses[-1] < losses[0] / 4, f"the loss did not fall: {losses}"
    print(f"ResNet-18's loss fell from {losses[0]:.3f} to {losses[-1]:.3f}")

    assert "openblas" not in Path("/proc/self/maps").read_text(), "OpenBLAS should not load before it is needed"
    matrix = rushlight.randn(300, 300, dtype=rushlight.float64)
    identity = rushlight.eye(300, dtype=rushlight.float64)
    assert rushlight.allclose(matrix @ rushlight.linalg.inv(matrix), identity), "the inverse is wrong"

    check_files(package)
    # Elsewhere Highway is only headers.
    highway = ["hwy"] if platform.machine() == "x86_64" else []
    if conda_version:
        assert conda_version == rushlight.version.__version__, f"the recipe has the version {conda_version}"
        check_libraries(prefix / "lib", ("dnnl", *highway, "g?omp", "openblasp?"))
        assert not list(package.glob("_libs/librushlight_*")), "a conda package should bundle no library"
        return
    check_libraries(package / "_libs", ("dnnl", *highway, "gomp", "openblas", "gfortran"))
    for name in ("onednn", "libhwy", "libgomp", "libstdcxx", "libopenblas", "libgfortran5", "nanobind"):
        assert any((package / "_libs/licenses" / name).iterdir()), f"the licence of {name} is missing"


if __name__ == "__main__":
    main()
