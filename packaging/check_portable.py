"""check_portable.py PACKAGE...: fails unless every ELF file in them meets manylinux_2_28.

A package is a wheel or a .tar.gz.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

# The newest symbol versions of glibc and of libgcc_s that manylinux_2_28 allows.
NEWEST = {"GLIBC": (2, 28), "GCC": (7, 0, 0)}
RUNTIME = re.compile(r"lib(c|m|dl|rt|util|pthread|gcc_s)\.so\.\d|ld-linux[\w-]*\.so\.\d")


def members(package: Path) -> Iterator[tuple[str, bytes]]:
    if package.suffix == ".whl":
        with zipfile.ZipFile(package) as wheel:
            yield from ((name, wheel.read(name)) for name in wheel.namelist())
        return
    with tarfile.open(package) as archive:
        for member in archive:
            file = archive.extractfile(member) if member.isfile() else None
            if file:
                yield member.name, file.read()


def is_old_enough(version: str) -> bool:
    """A version with no number, such as GLIBC_ABI_DT_RELR, is not."""
    found = re.fullmatch(r"(GLIBC|GCC)_(\d+(?:\.\d+)*)", version)
    return found is not None and tuple(map(int, found[2].split("."))) <= NEWEST[found[1]]


def faults(elf: bytes) -> Iterator[str]:
    with tempfile.NamedTemporaryFile() as file:
        file.write(elf)
        file.flush()
        listing = subprocess.check_output(
            ["readelf", "--wide", "--dynamic", "--version-info", file.name],
            env={**os.environ, "LC_ALL": "C"}, text=True)
    for version in re.findall(r"Name: (\S+) +Flags:", listing):
        if not is_old_enough(version):
            yield f"needs {version}"
    for library in re.findall(r"\(NEEDED\).*\[(.*)\]", listing):
        if not RUNTIME.fullmatch(library):
            yield f"needs {library}"
    for path in re.findall(r"\((?:RPATH|RUNPATH)\).*\[(.*)\]", listing):
        yield f"searches {path} for libraries"
    if "(RELR)" in listing:
        yield "has packed relocations, which need glibc 2.36"


def main(packages: list[str]) -> None:
    found = []
    for package in map(Path, packages):
        files = {name: data for name, data in members(package) if data.startswith(b"\x7fELF")}
        if not files:
            found.append(f"{package.name}: holds no ELF file")
        for name, elf in files.items():
            found += [f"{package.name}: {name} {fault}" for fault in faults(elf)]
    if found:
        sys.exit("\n".join(["This is not fit for glibc 2.28:", *found]))


if __name__ == "__main__":
    main(sys.argv[1:])
