"""The `ncgds` command: this process becomes the program that the package holds."""

from __future__ import annotations

import os
import signal
import sys

COMMAND = os.path.join(os.path.dirname(__file__), "bin", "ncgds")


def main() -> None:
    # Python ignores these, and so would the program that `ncgds run` starts.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    environment = _environment_at_start()
    if sys.argv[1:2] in (["doctor"], ["bench"]) and sys.executable:
        environment.setdefault(b"NCGDS_PYTHON", os.fsencode(sys.executable))
    try:
        os.execve(COMMAND, ["ncgds", *sys.argv[1:]], environment)
    except OSError as error:
        print(f"ncgds: cannot run {COMMAND}: {error.strerror}; reinstall ncgds", file=sys.stderr)
        sys.exit(125)


def _environment_at_start() -> dict[bytes, bytes]:
    """In the C locale, Python sets LC_CTYPE for itself. The user's program must not get that."""
    environment = dict(os.environb)
    try:
        with open("/proc/self/environ", "rb") as file:
            at_start = file.read().split(b"\0")
    except OSError:
        return environment
    environment.pop(b"LC_CTYPE", None)
    for entry in at_start:
        name, _, value = entry.partition(b"=")
        if name == b"LC_CTYPE":
            environment[name] = value
    return environment


if __name__ == "__main__":
    main()
