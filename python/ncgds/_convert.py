"""Converting numbers in host memory."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray


def convert(source: NDArray[Any], target: NDArray[Any]) -> bool:
    """Copies as NumPy's assignment does. False if some value does not fit its new type."""
    with np.errstate(all="ignore"):
        np.copyto(target, source, casting="unsafe")
    if not source.size or np.can_cast(source.dtype, target.dtype):
        return True
    if target.dtype.kind == "f":
        infinite = np.isinf(target)
        return not infinite.any() or bool(np.isinf(source[infinite]).all())
    limits = np.iinfo(target.dtype)
    # Python's own numbers compare exactly. A fraction is cut off, and NaN fails both tests.
    return bool(limits.min - 1 < source.min().item() and source.max().item() < limits.max + 1)
