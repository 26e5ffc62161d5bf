"""blank_paths.py FILE FOLDER...: overwrites the folders' paths in a binary with slashes.

Panic messages and Fortran's run-time errors name their source files. A release should not show
where its maker keeps those, and the compilers' own options for that would compile everything again.
Only the leading folders go: /home/me/.cargo/registry becomes ////////////////registry.
"""

import sys
from pathlib import Path


def main(binary: Path, folders: "list[str]") -> None:
    content = binary.read_bytes()
    for folder in map(Path, folders):
        path = bytes(folder) + b"/"
        content = content.replace(path, (bytes(Path(folder.name)) + b"/").rjust(len(path), b"/"))
    binary.write_bytes(content)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
