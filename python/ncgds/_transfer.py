"""`put` and `get`. Everything is checked before a value moves."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import netCDF4
import numpy as np
from numpy.typing import NDArray

from . import _library
from ._arrays import borrowed
from ._convert import convert
from ._cuda_array import CudaArray
from ._errors import Error
from ._selection import Dimension, Part, select, shape_of

# netCDF's number for each of its types, by NumPy's kind and size.
_NC_TYPES = {"i1": 1, "S1": 2, "i2": 3, "i4": 4, "f4": 5, "f8": 6, "u1": 7, "u2": 8, "u4": 9,
             "i8": 10, "u8": 11}
_NC_ERANGE = -60


def put(variable: netCDF4.Variable[Any], array: object, index: object) -> None:
    _Call(variable, is_put=True).run(array, index)


def get(variable: netCDF4.Variable[Any], index: object, out: object) -> object:
    call = _Call(variable, is_put=False)
    if out is None:
        out = np.zeros(shape_of(select(index, call.dimensions)), call.dtype)
    call.run(out, index)
    return out


def _type_name(dtype: np.dtype[Any]) -> str:
    return f"{dtype.kind}{dtype.itemsize}"


def _is_open(variable: netCDF4.Variable[Any]) -> bool:
    """The id of a closed file may be another file's by now."""
    try:
        group: Any = variable.group()
        while group.parent is not None:
            group = group.parent
        return bool(group.isopen())
    except ReferenceError:
        return False


class _Call:
    def __init__(self, variable: netCDF4.Variable[Any], is_put: bool) -> None:
        if not isinstance(variable, netCDF4.Variable):
            raise TypeError(f"expected a netCDF4.Variable, not {type(variable).__name__}")
        if not _is_open(variable):
            raise Error("the variable's file is closed")
        datatype = variable.datatype
        if not isinstance(datatype, np.dtype) or _type_name(datatype) not in _NC_TYPES:
            raise TypeError(f"{variable.name!r} holds neither plain numbers nor characters; "
                            "use netCDF4's own indexing for it")
        self.variable, self.is_put, self.dtype = variable, is_put, datatype.newbyteorder("=")
        self.dimensions = [Dimension(it.name, len(it), is_put and it.isunlimited())
                           for it in variable.get_dims()]

    def run(self, array: object, index: object) -> None:
        with borrowed(array) as lent:
            self._check_type(lent.dtype)
            parts = select(index, self.dimensions, lent.shape)
            if not self.is_put:
                _check_writable(lent)
            if isinstance(lent, CudaArray):
                self._on_gpu(lent, parts)
            else:
                self._on_host(lent, parts)

    def _check_type(self, dtype: np.dtype[Any]) -> None:
        if _type_name(dtype) not in _NC_TYPES:
            raise TypeError(f"netCDF has no type for the array's {dtype}; convert the array first")
        if (dtype.kind == "S") != (self.dtype.kind == "S"):
            raise TypeError(f"the array holds {dtype}, and {self.variable.name!r} holds "
                            f"{self.dtype}: characters and numbers do not convert")

    def _on_host(self, array: NDArray[Any], parts: Sequence[Part]) -> None:
        """Like netCDF4, this has NumPy convert and pack the values.

        libnetcdf takes infinity to be out of range, and writes past the end of an array into which
        it converts a quantized variable.
        """
        backwards = tuple(it.axis for it in parts if it.axis is not None and it.indices.step < 0)
        view = np.flip(array, backwards) if backwards else array
        if view.dtype == self.dtype and view.flags.c_contiguous and view.flags.aligned:
            self._transfer(parts, self.dtype, view.ctypes.data)
            return
        packed = np.zeros(view.shape, self.dtype)
        if self.is_put:
            all_fit = convert(view, packed)
        self._transfer(parts, self.dtype, packed.ctypes.data)
        if not self.is_put:
            all_fit = convert(packed, view)
        if not all_fit:
            raise self._overflow()

    def _on_gpu(self, array: CudaArray, parts: Sequence[Part]) -> None:
        size = array.dtype.itemsize
        if not array.dtype.isnative:
            raise TypeError("a GPU array must be in this machine's byte order")
        strides = array.strides or _packed_strides(array.shape, size)
        address, steps = array.address, []
        for part in parts:
            step = 0 if part.axis is None or len(part.indices) < 2 else strides[part.axis]
            if part.indices.step < 0:
                address, step = address + step * (len(part.indices) - 1), -step
            steps.append(step)
        counts = [len(part.indices) for part in parts]
        if any(offset % size for offset in (address, *steps)):
            raise ValueError("a GPU array's values must be aligned to their size; copy it first")
        axes = zip(counts, steps, _packed_strides(counts, size))
        is_packed = all(count == 1 or step == packed for count, step, packed in axes)
        in_values = None if is_packed else [step // size for step in steps]
        self._transfer(parts, array.dtype, address, in_values, array.stream)

    def _transfer(self, parts: Sequence[Part], dtype: np.dtype[Any], address: int,
                  steps: Sequence[int] | None = None, stream: int | None = None) -> None:
        """An empty selection is a call too: in a parallel file, the other ranks wait for it."""
        ranges = [part.indices if part.indices.step > 0 else part.indices[::-1] for part in parts]
        if not all(ranges):
            ranges = [range(0)] * len(ranges)
        try:
            _library.transfer(
                (self.variable._grpid, self.variable._varid), is_put=self.is_put,
                start=[it.start for it in ranges], count=[len(it) for it in ranges],
                stride=[it.step if len(it) > 1 else 1 for it in ranges],
                memory=_NC_TYPES[_type_name(dtype)], address=address, steps=steps,
                stream=stream)
        except Error as error:
            if error.code == _NC_ERANGE:
                raise self._overflow() from None
            verb = "put" if self.is_put else "get"
            raise Error(f"cannot {verb} {self.variable.name!r}: {error}", error.code) from None

    def _overflow(self) -> OverflowError:
        goal = f"the {self.dtype} of {self.variable.name!r}" if self.is_put else "the array's type"
        return OverflowError(f"some values do not fit {goal}; the rest were moved")


def _packed_strides(shape: Sequence[int], size: int) -> tuple[int, ...]:
    strides = []
    for length in reversed(shape):
        strides.append(size)
        size *= length
    return tuple(reversed(strides))


def _check_writable(out: CudaArray | NDArray[Any]) -> None:
    if not (out.is_writable if isinstance(out, CudaArray) else out.flags.writeable):
        raise ValueError("`out` is read-only")
    axes = zip(out.shape, out.strides or ())
    if 0 not in out.shape and any(length > 1 and stride == 0 for length, stride in axes):
        raise ValueError("`out` is broadcast, so its values share memory; pass a copy of it")
