"""Fast netCDF I/O for netCDF4 and xarray, from host and GPU memory.

Importing this package changes nothing, and loads neither NumPy nor netCDF4. Call `enable`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar, overload

from ._errors import Error
from ._report import Report

if TYPE_CHECKING:
    from collections.abc import Iterable
    from os import PathLike

    from netCDF4 import Variable
    from numpy.typing import NDArray

    from ._selection import Index

__all__ = ["Error", "Report", "enable", "get", "put", "report", "wait"]
__version__ = "0.1.0"

_Out = TypeVar("_Out")


def enable(
    *,
    background: str | PathLike[str] | Iterable[str | PathLike[str]] | None = None,
    compress: str | PathLike[str] | Iterable[str | PathLike[str]] | None = None,
) -> None:
    """Sends the netCDF files that this process opens from now on through ncgds.

    Call it before or after `import netCDF4`, and as often as you like. Worker processes that
    multiprocessing or dask starts afterwards inherit it. A driver that `NCGDS_VFD` or `.ncrc`
    names, such as `off`, still wins.

    `background` sets `NCGDS_BACKGROUND`: one or more patterns, such as `"history_*.nc"`, for files
    whose `sync` and `close` return at once. See `wait`.

    `compress` sets `NCGDS_COMPRESS`: one or more patterns for new files that are written as
    compressed netCDF-4, whatever format the script asks for. The codec is deflate at level 1,
    unless you name one, as in `"*.nc=zstd3"` or `{"*.nc": "zstd3"}`.

    Raises `Error`, with the reason, if it cannot take effect.
    """
    from . import _library, _settings, _workers

    with _settings.unless_it_fails(_settings.BACKGROUND, _settings.patterns(background)), \
            _settings.unless_it_fails(_settings.COMPRESS, _settings.patterns_with_codecs(compress)):
        _library.enable()
    if background is not None:
        _library.allow_deferring(True)
    _workers.pass_on()


def wait() -> None:
    """Returns once every `sync` and `close` that goes on in the background is done.

    Raises `Error` if one has failed, and no other call has raised that yet.
    """
    from . import _library

    _library.wait()


def report() -> Report:
    """What ncgds has done in this process so far, files that are still open included.

    Print it for the summary. As a dict, it has the keys that the JSON report has under "process".

    Counting starts at `enable`, or at the first open if `NCGDS_REPORT` is set. With neither, this
    raises `Error`. The time of inquiries is counted only with that setting.
    """
    from . import _library

    return _library.report()


def put(variable: Variable[Any], array: object, index: Index = ...) -> None:
    """Does `variable[index] = array`, with no masking or scaling, from host or GPU memory.

    `array` is anything with `__cuda_array_interface__`, `__dlpack__` or the buffer protocol,
    strided or not. Work that is queued on its stream is waited for, and it may be reused on return.
    `index` takes integers, slices and `...`.

    A wrong type, shape or index raises TypeError, ValueError or IndexError, and nothing is written.
    OverflowError means that some values did not fit the variable's type, and the rest are written.
    """
    from . import _transfer

    _transfer.put(variable, array, index)


@overload
def get(variable: Variable[Any], index: Index = ..., out: None = None) -> NDArray[Any]: ...
@overload
def get(variable: Variable[Any], index: Index = ..., *, out: _Out) -> _Out: ...
@overload
def get(variable: Variable[Any], index: Index, out: _Out) -> _Out: ...
def get(variable: Variable[Any], index: Index = ..., out: object = None) -> object:
    """Does `out[...] = variable[index]`, with no masking or scaling, and returns `out`.

    `out` is a writable array of any kind that `put` takes, and holds the values on return. Without
    it, they come as a new NumPy array. The exceptions are those of `put`.
    """
    from . import _transfer

    return _transfer.get(variable, index, out)
