"""Translates a PTX module into one shared library for each kernel.

    translator PREBUILT                       serves cuModuleLoadData, with the PTX on stdin
    translator PREBUILT PTX COMPILER [ARG...] fills the folder PREBUILT, as a step of the build

The answer, on stdout or in PREBUILT/answer, is the line `invalid`, or else the line `valid` and
a line `NAME LIBRARY` for each kernel. A relative path starts from PREBUILT. The driver asks only if
its text differs from PREBUILT/module.ptx.
"""

from __future__ import annotations

import shutil
import sys
from pathlib import Path

from cache import compiled, file_name, users_folder
from emit import c_source
from syntax import InvalidPtx, parse_module


def translate(ptx: bytes) -> dict[str, str]:
    return {kernel.name: c_source(kernel) for kernel in parse_module(ptx.decode("latin-1"))}


def answer(libraries: dict[str, str]) -> str:
    return "valid\n" + "".join(f"{name} {library}\n" for name, library in libraries.items())


def serve(prebuilt: Path) -> None:
    try:
        sources = translate(sys.stdin.buffer.read())
    except InvalidPtx as error:
        print(f"simgpu: invalid PTX: {error}", file=sys.stderr)
        print("invalid")
        return
    libraries = {name: file_name(source) for name, source in sources.items()}
    for name, source in sources.items():
        if not (prebuilt / libraries[name]).exists():
            libraries[name] = str(compiled(source, users_folder(), ["cc"]))
    print(answer(libraries), end="")


def prebuild(prebuilt: Path, ptx: Path, compiler: list[str]) -> None:
    try:
        sources = translate(ptx.read_bytes())
    except InvalidPtx as error:
        sys.exit(f"{ptx}: {error}")
    prebuilt.mkdir(parents=True, exist_ok=True)
    libraries = {name: compiled(text, prebuilt, compiler).name for name, text in sources.items()}
    for file in prebuilt.iterdir():
        if file.name not in libraries.values():
            file.unlink()
    (prebuilt / "answer").write_text(answer(libraries))
    shutil.copyfile(ptx, prebuilt / "module.ptx")


if __name__ == "__main__":
    if len(sys.argv) == 2:
        serve(Path(sys.argv[1]))
    elif len(sys.argv) >= 4:
        prebuild(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
    else:
        sys.exit(__doc__)
