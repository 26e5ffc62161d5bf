"""Borrows the memory of an array, by whichever of the standard protocols it offers."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _dlpack


class CudaArray(NamedTuple):
    """Memory that Python must not touch."""

    address: int
    shape: tuple[int, ...]
    # In bytes. None if the values lie packed in order.
    strides: tuple[int, ...] | None
    dtype: np.dtype[Any]
    is_writable: bool
    # The stream to wait for. With None, all of the GPU's work is waited for.
    stream: int | None


@contextlib.contextmanager
def borrowed(array: object) -> Iterator[CudaArray | NDArray[Any]]:
    """Host memory comes as a NumPy array. Neither kind may be used after the block."""
    interface = None if isinstance(array, np.ndarray) else _cuda_interface(array)
    if interface is not None and (interface.stream or not hasattr(array, "__dlpack__")):
        yield interface
        return
    if interface is None:
        on_host = _buffer(array)
        if on_host is not None:
            yield on_host
            return
        if not hasattr(array, "__dlpack__"):
            raise TypeError(f"a {type(array).__name__} is not an array: it has no "
                            "__cuda_array_interface__, __dlpack__ or buffer protocol")
    # PyTorch and JAX name no stream in the CUDA interface. Only DLPack orders us with their work.
    with contextlib.ExitStack() as stack:
        try:
            tensor = stack.enter_context(_dlpack.borrowed(array))
        except BufferError:
            if interface is None:
                raise
            lent: CudaArray | NDArray[Any] = interface
        else:
            lent = _from_tensor(tensor, interface is None or interface.is_writable)
        yield lent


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


def _buffer(array: Any) -> NDArray[Any] | None:
    if isinstance(array, np.ndarray):
        return np.asarray(array)
    try:
        return np.asarray(memoryview(array))
    except (TypeError, BufferError):
        return None


class _HostMemory:
    def __init__(self, tensor: _dlpack.Tensor, is_writable: bool) -> None:
        self.__array_interface__ = {
            "version": 3, "data": (tensor.address, not is_writable), "shape": tensor.shape,
            "strides": tensor.strides, "typestr": tensor.dtype.str,
        }


def _from_tensor(tensor: _dlpack.Tensor, is_writable: bool) -> CudaArray | NDArray[Any]:
    is_writable &= tensor.is_writable
    if tensor.stream is not None:
        return CudaArray(tensor.address, tensor.shape, tensor.strides, tensor.dtype, is_writable,
                         tensor.stream)
    if 0 in tensor.shape:
        # Its address may be null, which NumPy does not take for one.
        return np.empty(tensor.shape, tensor.dtype)
    return np.asarray(_HostMemory(tensor, is_writable))
