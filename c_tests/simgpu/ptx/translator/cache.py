"""Compiled kernels, each in a file that is named after all that went into it."""

from __future__ import annotations

import fcntl
import hashlib
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

HEADERS = Path(__file__).resolve().parent
FLAGS = [
    "-std=gnu11",
    "-O2",
    "-shared",
    "-fPIC",
    # PTX's integers wrap, it reads one buffer as several types, and it rounds each result.
    "-fwrapv",
    "-fno-strict-aliasing",
    "-ffp-contract=off",
]


def file_name(source: str) -> str:
    headers = [header.read_text() for header in sorted(HEADERS.glob("*.h"))]
    inputs = "\0".join([source, *headers, *FLAGS, platform.machine()])
    return hashlib.sha256(inputs.encode()).hexdigest()[:32] + ".so"


def users_folder() -> Path:
    """Each user has a cache, because what is in it gets executed."""
    default = Path(tempfile.gettempdir(), f"simgpu-{os.geteuid()}")
    folder = Path(os.environ.get("SIMGPU_CACHE") or default).absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.lstat().st_uid != os.geteuid() or folder.stat().st_mode & 0o022:
        sys.exit(f"simgpu: other users can write to {folder}; set SIMGPU_CACHE to a private folder")
    return folder


def compiled(source: str, folder: Path, compiler: list[str]) -> Path:
    """Of the processes that ask at once, one compiles. The file appears whole or not at all."""
    library = folder / file_name(source)
    with open(library.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            partial = library.with_suffix(".partial")
            command = [*compiler, *FLAGS, f"-I{HEADERS}", "-o", str(partial), "-xc", "-", "-lm"]
            subprocess.run(command, input=source, text=True, stdout=sys.stderr, check=True)
            partial.rename(library)
    return library
