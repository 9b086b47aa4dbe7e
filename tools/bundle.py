"""Installs the library and the binaries that use it, with private copies of its dependencies and their licences.

A copy has a soname of its own, so the loader never takes another package's oneDNN for it, and oneDNN finds the newer
libstdc++ that it was built for whichever one the process loaded first. Our library, oneDNN and OpenBLAS are
pointed at the same copy of the OpenMP runtime, so they share one pool of threads.
"""

from __future__ import annotations

import argparse
import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

# libgcc_s is left to the system, because a process must have one unwinder.
RUNTIMES = ("libgomp.so.1", "libstdc++.so.6")
# Not the libgomp beside OpenBLAS, which in a conda prefix is LLVM's runtime under that name.
FORTRAN_RUNTIMES = ("libgfortran.so.5", "libquadmath.so.0")
SYSTEM_FOLDERS = ("/lib", "/lib64", "/usr/lib", "/usr/lib64")
GPL = Path("/usr/share/common-licenses/GPL-3")
LGPL = GPL.with_name("LGPL-2.1")


def patchelf(*arguments: str | Path) -> str:
    if not shutil.which("patchelf"):
        sys.exit("error: installing needs patchelf; `pip install patchelf` gives it.")
    return subprocess.run(["patchelf", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def private_name(soname: str) -> str:
    return "librushlight_" + soname.removeprefix("lib")


def choose_libraries(used: list[Path], runtimes: tuple[str, ...]) -> dict[str, Path]:
    """The files to copy, by soname: the shared libraries that aren't the system's, and the runtimes beside them."""
    chosen = {}
    for library in used:
        if library.suffix == ".a" or any(library.is_relative_to(folder) for folder in SYSTEM_FOLDERS):
            continue
        chosen[patchelf("--print-soname", library)] = library.resolve()
        chosen |= {name: (library.parent / name).resolve() for name in runtimes if (library.parent / name).exists()}
    return chosen


def copy_binary(source: Path, target: Path, repointed: set[str], search_path: str, soname: str | None = None) -> None:
    # A running process may have the target mapped, so it is replaced and never written to.
    draft = target.with_name(f"draft.{target.name}")
    subprocess.run(["strip", "--strip-unneeded", "-o", draft, source], check=True)
    for needed in repointed.intersection(patchelf("--print-needed", draft).split()):
        patchelf("--replace-needed", needed, private_name(needed), draft)
    if soname:
        patchelf("--set-soname", soname, draft)
    # Unlike a RUNPATH, an RPATH is followed by the interpreter's own. So in a conda environment the extension takes
    # that environment's libstdc++, rather than load the system's older one ahead of packages that need the newer.
    patchelf("--force-rpath", "--set-rpath", search_path, draft)
    draft.replace(target)


def copy_licences(library: Path, folder: Path) -> str:
    """Copies the licence of the conda package that holds a library, and returns a line that credits it."""
    prefix = next((parent for parent in library.parents if (parent / "conda-meta").is_dir()), library.parent)
    for record in (prefix / "conda-meta").glob("*.json"):
        package = json.loads(record.read_text())
        if str(library.relative_to(prefix)) not in package["files"]:
            continue
        texts = [prefix / name for name in package["files"] if name.startswith("share/licenses/")]
        if unpacked := package.get("extracted_package_dir"):
            texts += Path(unpacked, "info/licenses").glob("*")
        licence = package["license"]
        if licence.startswith("GPL-3"):
            texts.append(GPL)
        # It comes in GCC's package, whose record names only the licence of the rest.
        if library.name.startswith("libquadmath"):
            licence = "LGPL-2.1-or-later"
            texts.append(LGPL)
        (folder / package["name"]).mkdir(exist_ok=True)
        for text in filter(Path.is_file, texts):
            shutil.copyfile(text, folder / package["name"] / text.name)
        return f"{library.name}: conda-forge's {package['name']} {package['version']}, under {licence}"
    print(f"warning: found no licence for {library}; add it before you pass this package on.", file=sys.stderr)
    return f"{library.name}: supplied by whoever built this package"


def copy_nanobind_licences(folder: Path) -> str:
    """nanobind is linked statically, with the hash map that it includes, whose licence heads its header."""
    nanobind = importlib.metadata.distribution("nanobind")
    (folder / "nanobind").mkdir()
    for file in nanobind.files or []:
        if file.name == "LICENSE":
            (folder / "nanobind/LICENSE").write_text(file.read_text())
        elif file.name == "robin_map.h":
            (folder / "nanobind/LICENSE.robin_map").write_text(file.read_text().partition("#ifndef")[0])
    return f"in the extension: nanobind {nanobind.version}, under BSD-3-Clause, with robin-map, under MIT"


def copy_libraries(libraries: dict[str, Path], headers: list[Path], folder: Path, has_extension: bool) -> None:
    licences = folder / "licenses"
    notice = licences / "NOTICE"
    # The change time, unlike the modification time, moves when an installer puts an older file in place.
    inputs = [Path(__file__), *libraries.values()]
    present = {path.name for path in folder.glob("librushlight_*")} == set(map(private_name, libraries))
    if present and notice.exists() and all(path.stat().st_ctime < notice.stat().st_mtime for path in inputs):
        return
    shutil.rmtree(folder, ignore_errors=True)
    licences.mkdir(parents=True)
    credits = [copy_nanobind_licences(licences)] if has_extension else []
    credits += [copy_licences(header, licences) for header in headers]
    for soname, library in sorted(libraries.items()):
        copy_binary(library, folder / private_name(soname), set(libraries), "$ORIGIN", private_name(soname))
        credits.append(copy_licences(library, licences))
    heading = "Rushlight is distributed with these libraries. The shared ones were stripped and given new sonames."
    notice.write_text("\n".join([heading, "", *credits, ""]))


def path_from(binary_folder: Path, folder: Path) -> str:
    return os.path.join("$ORIGIN", os.path.relpath(folder, binary_folder)).removesuffix("/.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("library", type=Path, help="Rushlight's own")
    add("folder", type=Path, help="where it goes")
    add("private", type=Path, help="where the copies go: the same folder, or one of their own")
    add("--extension", type=Path, nargs=2, metavar=("FILE", "FOLDER"), help="Python's, and where it goes")
    add("--program", type=Path, nargs=2, metavar=("FILE", "FOLDER"), help="a program, and where it goes")
    add("--libraries", type=Path, nargs="*", default=[], help="what the library was linked with")
    add("--lapack", type=Path, help="the OpenBLAS that it loads on first use")
    add("--headers", type=Path, nargs="*", default=[], help="one of each library compiled into it")
    arguments = parser.parse_args()
    libraries = choose_libraries(arguments.libraries, RUNTIMES)
    if arguments.lapack:
        libraries |= choose_libraries([arguments.lapack.resolve()], FORTRAN_RUNTIMES)
    copy_libraries(libraries, arguments.headers, arguments.private, has_extension=bool(arguments.extension))
    # Our own code keeps the libstdc++ that the rest of the process uses.
    repointed = set(libraries) - {"libstdc++.so.6"}
    ours = [(arguments.library, arguments.folder, arguments.private)]
    ours += [(*user, arguments.folder) for user in (arguments.extension, arguments.program) if user]
    for binary, folder, needed in ours:
        folder.mkdir(parents=True, exist_ok=True)
        copy_binary(binary, folder / binary.name, repointed, path_from(folder, needed))


if __name__ == "__main__":
    main()
