"""Unpacks a Debian package into a folder, without root and without installing it."""

from __future__ import annotations

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def unpack(package: str, folder: Path) -> None:
    """Raises OSError if the package can't be had."""
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        raise OSError(f"cannot fetch Debian's {package}: this system has no apt-get")
    with tempfile.TemporaryDirectory() as scratch:

        def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
            return subprocess.run(command, cwd=scratch, capture_output=True, text=True)

        result = run("apt-get", "download", package)
        if result.returncode != 0:
            # The system's package lists are missing or stale, and only root may renew them: use lists of our own.
            Path(scratch, "lists/partial").mkdir(parents=True)
            private = ["-o", f"Dir::State::Lists={scratch}/lists", "-o", f"Dir::Cache={scratch}"]
            run("apt-get", *private, "update")
            result = run("apt-get", *private, "download", package)
        if result.returncode == 0:
            folder.mkdir(parents=True, exist_ok=True)
            result = run("dpkg-deb", "--extract", next(Path(scratch).glob("*.deb")), folder.absolute())
        if result.returncode != 0:
            raise OSError(f"cannot fetch Debian's {package}: {result.stderr.strip()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package")
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    try:
        unpack(arguments.package, arguments.folder)
    except OSError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
