"""Loads libncgds.so, and makes the calls that `src/abi/python.rs` exports."""

from __future__ import annotations

import ctypes
import functools
import importlib
import json
import os
from collections.abc import Sequence

from ._errors import Error
from ._report import Report

SONAME = "libncgds.so.0"
_MESSAGE_BYTES = 1024
_TOO_OLD = (f"this process has loaded an older {SONAME}; take it out of LD_PRELOAD, or start Python "
            "with this package's `ncgds run`")


class _Transfer(ctypes.Structure):
    _fields_ = (
        ("stack", ctypes.c_int),
        ("ncid", ctypes.c_int),
        ("varid", ctypes.c_int),
        ("memory", ctypes.c_int),
        ("start", ctypes.POINTER(ctypes.c_size_t)),
        ("count", ctypes.POINTER(ctypes.c_size_t)),
        ("stride", ctypes.POINTER(ctypes.c_ssize_t)),
        ("steps", ctypes.POINTER(ctypes.c_ssize_t)),
        ("buffer", ctypes.c_void_p),
        ("stream", ctypes.c_size_t),
        ("is_put", ctypes.c_bool),
    )


@functools.lru_cache(maxsize=None)
def _library() -> ctypes.CDLL:
    """Two copies would each take the other for libnetcdf, so one that is loaded already wins."""
    try:
        library = ctypes.CDLL(SONAME, mode=os.RTLD_NOLOAD)
    except OSError:
        try:
            library = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "lib", SONAME))
        except OSError as error:
            raise Error(f"cannot load the ncgds library: {error}; install ncgds again") from None
    if not hasattr(library, "ncgds_python_transfer"):
        raise Error(_TOO_OLD)
    return library


def _call(function: str, *arguments: object, gives_answer: bool = False) -> int:
    """Any result but 0 is a failure, except a positive one of a function that `gives_answer`."""
    message = ctypes.create_string_buffer(_MESSAGE_BYTES)
    status: int = getattr(_library(), function)(*arguments, message, ctypes.c_size_t(len(message)))
    if message.value:
        raise Error(message.value.decode(errors="replace"), status)
    # The library writes no message if it fails before or outside the call's own work.
    if status < 0 or (status > 0 and not gives_answer):
        raise Error(f"ncgds failed with the netCDF status {status}; stderr may have the cause",
                    status)
    return status


@functools.lru_cache(maxsize=None)
def _extension() -> bytes:
    """The path of netCDF4's compiled module, which this loads."""
    try:
        module = importlib.import_module("netCDF4._netCDF4")
    except ImportError as error:
        raise Error(f"ncgds works through netCDF4, which cannot be imported: {error}; "
                    "install it with pip or conda") from error
    return os.fsencode(getattr(module, "__file__", None) or "")


@functools.lru_cache(maxsize=None)
def _stack() -> int:
    """The library's number for netCDF4's libnetcdf."""
    return _call("ncgds_python_stack", _extension(), gives_answer=True)


def enable() -> None:
    """Puts the library in front of libnetcdf, and makes sure that netCDF4 gets there."""
    extension = _extension()
    _call("ncgds_python_enable", extension)


def enable_unchecked() -> None:
    """The same, for a process that may never need netCDF4."""
    _call("ncgds_python_enable", None)


def allow_deferring(is_allowed: bool) -> None:
    """Whether this process's own syncs and closes may go on in the background."""
    _library().ncgds_python_allow_deferring(ctypes.c_bool(is_allowed))


def wait() -> None:
    """`ncgds_wait`. The library has printed the cause of a failure as it happened."""
    status: int = _library().ncgds_wait()
    if status != 0:
        raise Error(f"a sync or close has failed in the background, with the netCDF status {status}; "
                    "stderr has the file and the cause", status)


def report() -> Report:
    """The library lends its two texts only for the length of a call."""
    if not hasattr(_library(), "ncgds_python_report"):
        raise Error(_TOO_OLD)
    texts: list[bytes] = []
    take = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p)
    _library().ncgds_python_report(take(lambda *both: texts.extend(both)))
    if not texts:
        raise Error("nothing has been counted; call ncgds.enable() first, or set NCGDS_REPORT")
    figures, summary = texts
    return Report(json.loads(figures), summary.decode())


def wait_if_on_host(address: int, stream: int | None) -> bool:
    """Whether memory that CUDA works on is the host's. If so, that work is now done."""
    return bool(_call("ncgds_python_wait_if_on_host", ctypes.c_void_p(address),
                      ctypes.c_size_t(stream or 0), gives_answer=True))


def transfer(ids: tuple[int, int], *, is_put: bool, start: Sequence[int], count: Sequence[int],
             stride: Sequence[int], memory: int, address: int, steps: Sequence[int] | None,
             stream: int | None) -> None:
    """One put or get. Only a GPU array may have `steps`, which are in values."""
    sizes, offsets = ctypes.c_size_t * len(start), ctypes.c_ssize_t * len(start)
    call = _Transfer(_stack(), *ids, memory, sizes(*start), sizes(*count), offsets(*stride),
                     None if steps is None else offsets(*steps), address, stream or 0, is_put)
    _call("ncgds_python_transfer", ctypes.byref(call))
