"""Borrows the memory of an array, by whichever of the standard protocols it offers."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _dlpack, _library
from ._cuda_array import CudaArray


@contextlib.contextmanager
def borrowed(array: object) -> Iterator[CudaArray | NDArray[Any]]:
    """Host memory comes as a NumPy array. Neither kind may be used after the block."""
    with contextlib.ExitStack() as loans:
        lent = _borrow(array, loans)
        # CUDA's arrays may also be in pinned host memory.
        if isinstance(lent, CudaArray) and (
                0 in lent.shape or _library.wait_if_on_host(lent.address, lent.stream)):
            lent = lent.as_numpy()
        yield lent


def _borrow(array: object, loans: contextlib.ExitStack) -> CudaArray | NDArray[Any]:
    if isinstance(array, np.ndarray):
        return np.asarray(array)
    if isinstance(array, np.generic):
        # The buffer of a date, a duration or a string is plain bytes, which hides the type.
        copy = np.array(array)
        copy.flags.writeable = False
        return copy
    # A view of PyTorch's can be negated by a flag alone, which neither protocol passes on.
    if getattr(array, "is_neg", lambda: False)():
        raise ValueError("the tensor's sign is yet to be applied; pass tensor.resolve_neg()")
    interface = _cuda_interface(array)
    has_dlpack = hasattr(array, "__dlpack__")
    if interface is None:
        buffer = None
        with contextlib.suppress(TypeError, BufferError):
            buffer = memoryview(array)  # type: ignore[arg-type]
        if buffer is not None:
            return _from_buffer(buffer)
        if not has_dlpack:
            raise TypeError(f"a {type(array).__name__} is not an array: it has no "
                            "__cuda_array_interface__, __dlpack__ or buffer protocol")
        return loans.enter_context(_dlpack.borrowed(array))
    # PyTorch and JAX name no stream in the CUDA interface. Only DLPack orders us with their work.
    if has_dlpack and interface.stream is None:
        with contextlib.suppress(BufferError):
            lent = loans.enter_context(_dlpack.borrowed(array))
            if isinstance(lent, CudaArray):
                return lent._replace(is_writable=lent.is_writable and interface.is_writable)
    return interface


def _from_buffer(buffer: memoryview) -> NDArray[Any]:
    try:
        return np.asarray(buffer)
    except (TypeError, ValueError, NotImplementedError):
        raise TypeError(f"netCDF has no type for the buffer's format {buffer.format!r}; "
                        "convert the array first") from None


def _cuda_interface(array: object) -> CudaArray | None:
    interface: Mapping[str, Any] | None = getattr(array, "__cuda_array_interface__", None)
    if interface is None:
        return None
    try:
        address, is_read_only = interface["data"]
        shape, strides = tuple(map(int, interface["shape"])), interface.get("strides")
        dtype = np.dtype(interface["typestr"])
    except KeyError as error:
        raise TypeError(f"the array's __cuda_array_interface__ has no {error}") from None
    if interface.get("mask") is not None:
        raise TypeError("the array has a mask; fill the masked values first")
    if strides is not None:
        strides = tuple(map(int, strides))
        if len(strides) != len(shape):
            raise ValueError(f"the array has the shape {shape}, but the strides {strides}")
    stream = int(interface.get("stream") or 0) or None
    return CudaArray(int(address or 0), shape, strides, dtype, not is_read_only, stream)
