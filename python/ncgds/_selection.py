"""From an index and an array's shape to netCDF's start, count and stride. Plain values only."""

from __future__ import annotations

import operator
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from types import EllipsisType
    from typing import SupportsIndex, TypeAlias

    Item: TypeAlias = SupportsIndex | slice | EllipsisType
    Index: TypeAlias = Item | tuple[Item, ...]


class Dimension(NamedTuple):
    name: str
    length: int
    may_grow: bool


class Part(NamedTuple):
    """What is selected along one dimension."""

    indices: range
    # An integer index leaves the dimension out of the shape.
    is_kept: bool
    # The array's axis that runs along it, if the array has one.
    axis: int | None


def shape_of(parts: Sequence[Part]) -> tuple[int, ...]:
    return tuple(len(part.indices) for part in parts if part.is_kept)


def select(index: object, dimensions: Sequence[Dimension],
           shape: Sequence[int] | None = None) -> list[Part]:
    """What `index` selects. If there is an array, its `shape` must be that of the selection."""
    items = _items(index, len(dimensions))
    axes = _axes([isinstance(item, slice) for item in items], shape or ())
    parts = []
    for item, dimension, axis in zip(items, dimensions, axes):
        if isinstance(item, slice):
            indices = _sliced(item, dimension, shape[axis] if shape and axis is not None else None)
        else:
            indices = _single(item, dimension)
        if indices and max(indices[0], indices[-1]) >= sys.maxsize:
            raise IndexError(f"the index is too large for dimension {dimension.name!r}")
        parts.append(Part(indices, isinstance(item, slice), axis))
    if shape is not None:
        wanted = [1] * len(shape)
        for part in parts:
            if part.axis is not None:
                wanted[part.axis] = len(part.indices)
        if wanted != list(shape) or any(p.axis is None and len(p.indices) != 1 for p in parts):
            raise ValueError(f"the array has the shape {tuple(shape)}, "
                             f"but the index selects {shape_of(parts)}")
    return parts


def _items(index: object, rank: int) -> list[int | slice]:
    """One integer or slice for each dimension."""
    given = list(index) if isinstance(index, tuple) else [index]
    gaps = [place for place, item in enumerate(given) if item is ...]
    if len(gaps) > 1:
        raise IndexError("an index can have only one `...`")
    items = [_item(item) for item in given if item is not ...]
    # netCDF4 lets a scalar pass for an array of one value.
    if rank == 0 and items in ([0], [slice(None)]):
        return []
    if len(items) > rank:
        raise IndexError(f"too many indices: {len(items)} for a variable of {rank} dimensions")
    place = gaps[0] if gaps else len(items)
    return items[:place] + [slice(None)] * (rank - len(items)) + items[place:]


def _item(item: object) -> int | slice:
    if not isinstance(item, slice):
        return _integer(item)
    start, stop, step = (None if it is None else _integer(it)
                         for it in (item.start, item.stop, item.step))
    if step == 0:
        raise IndexError("a slice cannot have a step of zero")
    return slice(start, stop, step)


def _integer(item: object) -> int:
    is_boolean = isinstance(item, bool) or str(getattr(item, "dtype", "")).endswith("bool")
    if not is_boolean and not getattr(item, "ndim", 0):
        try:
            return operator.index(item)  # type: ignore[arg-type]
        except TypeError:
            pass
    raise IndexError(f"an index takes integers, slices and `...`, not {type(item).__name__}")


def _axes(is_kept: list[bool], shape: Sequence[int]) -> list[int | None]:
    """The array's axis for each dimension.

    It has one for every dimension, or else its last ones go with the last of those that are kept.
    """
    pairs = zip(shape, is_kept)
    if len(shape) == len(is_kept) and all(kept or length == 1 for length, kept in pairs):
        return list(range(len(shape)))
    left = list(range(len(shape)))
    return [left.pop() if kept and left else None for kept in reversed(is_kept)][::-1]


def _single(index: int, dimension: Dimension) -> range:
    place = index + dimension.length if index < 0 else index
    if place < 0 or (place >= dimension.length and not dimension.may_grow):
        raise IndexError(f"index {index} is outside dimension {dimension.name!r}, "
                         f"which has length {dimension.length}")
    return range(place, place + 1)


def _sliced(item: slice, dimension: Dimension, wanted: int | None) -> range:
    """On a dimension that may grow, a slice with no end takes the `wanted` length of the array."""
    length = dimension.length
    indices = range(*item.indices(length))
    if not dimension.may_grow:
        return indices
    start, step = item.start or 0, item.step or 1
    if item.stop is not None:
        return range(*item.indices(max(length, item.stop)))
    if wanted is None or len(indices) == wanted or start < 0:
        return indices
    if step > 0:
        return range(start, start + wanted * step, step)
    return range(wanted)[::-1] if item == slice(None, None, -1) else indices
