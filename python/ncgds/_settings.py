"""The arguments of `enable`, as the environment variables that the library reads."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping

BACKGROUND = "NCGDS_BACKGROUND"
COMPRESS = "NCGDS_COMPRESS"


def patterns(given: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None) -> str | None:
    """One pattern or several, as the value of a variable."""
    if given is None:
        return None
    if isinstance(given, (str, os.PathLike)):
        return os.fspath(given)
    if not isinstance(given, Iterable):
        raise TypeError(f"expected patterns of file names, such as '*' for every file, not {given!r}")
    return ",".join(os.fspath(pattern) for pattern in given)


def patterns_with_codecs(
    given: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None,
) -> str | None:
    """As `patterns`, but a mapping gives the codec of each."""
    if isinstance(given, Mapping):
        return patterns([f"{os.fspath(pattern)}={codec}" for pattern, codec in given.items()])
    return patterns(given)


def current() -> dict[str, str]:
    """Those of the variables that are set."""
    return {name: os.environ[name] for name in (BACKGROUND, COMPRESS) if name in os.environ}


@contextlib.contextmanager
def unless_it_fails(name: str, value: str | None) -> Iterator[None]:
    """Sets a variable, unless `value` is None. An exception puts the old value back."""
    before = os.environ.get(name)
    if value is not None:
        os.environ[name] = value
    try:
        yield
    except BaseException:
        if before is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = before
        raise
