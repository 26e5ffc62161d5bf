"""A consumer of DLPack, versions 0 and 1. NumPy's takes no GPU memory."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._cuda_array import CudaArray

# `CU_STREAM_LEGACY`. The producer makes it wait for the array's work, and we then wait for it.
_DEFAULT_STREAM = 1
_CPU = 1
# The stream to ask for, by `DLDeviceType`: the CPU, a GPU, pinned memory and managed memory.
_STREAMS = {_CPU: None, 2: _DEFAULT_STREAM, 3: None, 13: _DEFAULT_STREAM}
# By `DLDataTypeCode`.
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_READ_ONLY, _IS_COPY = 1, 2


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_Deleter = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)


class _Managed(ctypes.Structure):
    _fields_ = (("tensor", _DLTensor), ("context", ctypes.c_void_p), ("deleter", _Deleter))


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("context", ctypes.c_void_p),
        ("deleter", _Deleter),
        ("flags", ctypes.c_uint64),
        ("tensor", _DLTensor),
    )


# A capsule's name, the name that marks it as taken, and what it holds. A capsule does not copy its
# name, so these must outlive it.
_CAPSULES = (
    (b"dltensor_versioned", b"used_dltensor_versioned", _Versioned),
    (b"dltensor", b"used_dltensor", _Managed),
)


def _capsule_function(name: str, result: Any) -> Any:
    """A prototype of our own: those on `ctypes.pythonapi` are shared with every other library."""
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, ctypes.c_char_p)((name, ctypes.pythonapi))


_is_named = _capsule_function("PyCapsule_IsValid", ctypes.c_int)
_pointer_of = _capsule_function("PyCapsule_GetPointer", ctypes.c_void_p)
_rename = _capsule_function("PyCapsule_SetName", ctypes.c_int)


@contextlib.contextmanager
def borrowed(array: Any) -> Iterator[CudaArray | NDArray[Any]]:
    """The array's memory, which is given back at the end of the block."""
    device = int(array.__dlpack_device__()[0])
    if device not in _STREAMS:
        raise TypeError(f"the array is on a device of DLPack's type {device}, and ncgds takes only "
                        "host and CUDA memory")
    stream = _STREAMS[device]
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        capsule = array.__dlpack__(stream=stream)
    managed = _take(capsule)
    try:
        flags = 0
        if isinstance(managed, _Versioned):
            if managed.version[0] != 1:
                raise TypeError(f"ncgds knows DLPack 1, not the array's {managed.version[0]}")
            flags = managed.flags
        lent = _described(managed.tensor, not flags & (_READ_ONLY | _IS_COPY), stream)
        yield lent.as_numpy() if device == _CPU else lent
    finally:
        if managed.deleter:
            managed.deleter(ctypes.addressof(managed))


def _take(capsule: object) -> ctypes.Structure:
    for name, taken, layout in _CAPSULES:
        if _is_named(capsule, name):
            managed = layout.from_address(_pointer_of(capsule, name))
            _rename(capsule, taken)
            return managed
    raise TypeError("the array's __dlpack__ gave no DLPack capsule")


def _described(tensor: _DLTensor, is_writable: bool, stream: int | None) -> CudaArray:
    name = f"{_KINDS.get(tensor.code, 'a special type of ')}{tensor.bits}"
    if tensor.lanes != 1:
        name = f"vectors of {name}"
    if tensor.code > 2 or tensor.lanes != 1 or not hasattr(np, name):
        raise TypeError(f"netCDF has no type for the array's {name}; convert the array first")
    dtype = np.dtype(name)
    shape = tuple(tensor.shape[:tensor.ndim])
    strides = None
    if tensor.strides:
        strides = tuple(step * dtype.itemsize for step in tensor.strides[:tensor.ndim])
    return CudaArray(tensor.data + tensor.byte_offset, shape, strides, dtype, is_writable, stream)
