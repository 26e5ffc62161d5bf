"""The package's one exception."""

from __future__ import annotations


class Error(RuntimeError):
    """ncgds cannot take effect, or libnetcdf has refused a call.

    Like netCDF4's own errors, it is a RuntimeError. `code` is the netCDF status, if there is one.
    """

    __module__ = "ncgds"

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code
