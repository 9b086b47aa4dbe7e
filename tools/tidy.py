"""Runs clang-tidy on each source, unless the same text has passed with the same headers, flags and checks."""

from __future__ import annotations

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import layers
from workspace import BIN, CMAKE, COMPILER, CONDA, CORES, NATIVE, ROOT, VENV

# Outside the checkout, so that a fresh clone gains by it.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rushlight/clang-tidy"

OURS = (ROOT / "src", ROOT / "programs", ROOT / "tests/fuzz")
# These are users' projects, which the build does not compile. They alone check the public headers.
USERS = (ROOT / "examples/cpp", ROOT / "tests/cpp")
USERS_FLAGS = ["--header-filter=/include/rushlight/|/cpp/", "--", "-std=c++20", f"-I{ROOT / 'include'}"]


def reachable(source: Path, root: Path) -> list[Path]:
    """The source and every header of the project that it includes, directly or not."""
    found = [source]
    for path in found:
        for _, name in layers.includes(path, root):
            places = (root / name, root / "src" / name, root / "include" / name)
            found += [place for place in places if place.is_file() and place not in found]
    return found


def fingerprint(source: Path, root: Path, settings: str) -> str:
    """A digest of all that decides the result, which doesn't depend on where the checkout lies."""
    digest = hashlib.sha256(settings.replace(str(root), "").encode())
    for path in reachable(source, root):
        digest.update(f"\0{path.relative_to(root)}\0".encode() + path.read_bytes())
    return digest.hexdigest()


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def main() -> None:
    # The packaged clang-tidy has no omp.h, so it reads the compiler's.
    compiler_headers = output_of(COMPILER, "-print-file-name=include")
    command = [str(BIN / "clang-tidy"), "-p", str(CMAKE), "--quiet", f"--extra-arg=-idirafter{compiler_headers}"]
    # Others' headers are known by their packages' versions.
    packages = [
        *NATIVE.glob("conda-meta/*.json"),
        *CONDA.glob("conda-meta/python-[0-9]*.json"),
        *VENV.glob("lib/*/site-packages/nanobind-*"),
        *VENV.glob("lib/*/site-packages/clang_tidy-*"),
    ]
    versions = [output_of(COMPILER, "--version"), *sorted(package.name for package in packages)]
    settings = "\n".join([*command, *versions, (ROOT / ".clang-tidy").read_text()])

    def passes(source: Path, flags: str) -> bool:
        mark = CACHE / fingerprint(source, ROOT, settings + flags)
        if mark.exists():
            return True
        own_flags = [] if source in compiled else USERS_FLAGS
        result = subprocess.run([*command, source, *own_flags], capture_output=True, text=True)
        if result.returncode != 0:
            print(result.stdout or result.stderr, end="", flush=True)
        elif mark.name == fingerprint(source, ROOT, settings + flags):  # Else it was edited meanwhile.
            mark.touch()
        return result.returncode == 0

    CACHE.mkdir(parents=True, exist_ok=True)
    compiled = {
        Path(entry["file"]): entry["command"] for entry in json.loads((CMAKE / "compile_commands.json").read_text())
    }
    ours = {source: flags for source, flags in compiled.items() if any(map(source.is_relative_to, OURS))}
    ours |= {source: " ".join(USERS_FLAGS) for folder in USERS for source in folder.glob("*.cpp")}
    with ThreadPoolExecutor(CORES) as pool:
        results = list(pool.map(passes, ours, ours.values()))
    print(f"{sum(results)} of {len(results)} sources are clean")
    sys.exit(0 if results and all(results) else 1)


if __name__ == "__main__":
    main()
