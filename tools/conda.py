"""Installs packages from conda-forge into a prefix, with whichever installer the machine has."""

from __future__ import annotations

import argparse
import asyncio
import importlib.util
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

CHANNEL = "conda-forge"
PYPROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())


def pinned(*groups: str) -> list[str]:
    """The specifications that pyproject.toml lists under these names."""
    return [spec for group in groups for spec in PYPROJECT["tool"]["rushlight"]["conda"][group]]


def find_program() -> str | None:
    return shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")


def recorded(prefix: Path) -> list[str]:
    """The specifications that were installed into the prefix by a run that finished."""
    record = prefix / "specs.txt"
    return record.read_text().splitlines() if record.exists() else []


def install(prefix: Path, specs: list[str]) -> None:
    """Adds packages to a prefix, which is made if need be. Does nothing if they are there."""
    earlier = recorded(prefix)
    if set(specs) <= set(earlier):
        return
    wanted = list({spec.split()[0]: spec for spec in earlier + specs}.values())
    if program := find_program():
        verb = "install" if (prefix / "conda-meta/history").exists() else "create"
        options = ["--yes", "--quiet", "--prefix", str(prefix), "--override-channels", "--channel", CHANNEL]
        if subprocess.run([program, verb, *options, *wanted]).returncode != 0:
            sys.exit(f"error: {program} could not install {', '.join(wanted)} from {CHANNEL}.")
    elif importlib.util.find_spec("rattler"):
        asyncio.run(install_with_rattler(prefix, wanted))
    else:
        sys.exit(f"error: fetching from {CHANNEL} needs micromamba, conda, or `pip install py-rattler`.")
    (prefix / "specs.txt").write_text("\n".join(wanted) + "\n")


async def install_with_rattler(prefix: Path, specs: list[str]) -> None:
    import rattler

    try:
        records = await rattler.solve([CHANNEL], specs, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, show_progress=sys.stderr.isatty())
    except Exception as error:  # py-rattler's exceptions have no base class of their own.
        sys.exit(f"error: py-rattler could not install {', '.join(specs)} from {CHANNEL}: {error}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("groups", nargs="*", help="names under [tool.rushlight.conda] in pyproject.toml")
    parser.add_argument("--spec", action="append", default=[], help="one more package, such as 'python 3.12.*'")
    arguments = parser.parse_args()
    install(arguments.prefix.absolute(), pinned(*arguments.groups) + arguments.spec)


if __name__ == "__main__":
    main()
