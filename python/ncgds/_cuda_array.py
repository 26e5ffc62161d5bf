"""Where the values of another library's array are."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class CudaArray(NamedTuple):
    """Memory that Python must not touch, until it is known to be the host's."""

    address: int
    shape: tuple[int, ...]
    # In bytes. None if the values lie packed in order.
    strides: tuple[int, ...] | None
    dtype: np.dtype[Any]
    is_writable: bool
    # The stream to wait for. With None, all of the GPU's work is waited for.
    stream: int | None

    def as_numpy(self) -> NDArray[Any]:
        if 0 in self.shape:
            # Its address may be null, which NumPy does not take for one.
            return np.empty(self.shape, self.dtype)
        return np.asarray(SimpleNamespace(__array_interface__={
            "version": 3, "data": (self.address, not self.is_writable), "shape": self.shape,
            "strides": self.strides, "typestr": self.dtype.str,
        }))
