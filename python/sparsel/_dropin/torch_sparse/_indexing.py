"""`matrix[...]`."""

from typing import Any

import torch
from torch import Tensor

from . import _checks, _entries, _scipy
from ._checks import ArgumentError, ArgumentTypeError, OutOfRangeError
from .index_select import index_select
from .masked_select import masked_select
from .narrow import narrow
from .select import select
from .tensor import SparseTensor


def getitem(src: SparseTensor, index: Any) -> SparseTensor:
    """Selects along each dimension in turn, so two index vectors give their cross product.

    An integer keeps its dimension, with size 1.
    """
    items = list(index) if isinstance(index, tuple) else [index]
    ellipses = [position for position, item in enumerate(items) if item is Ellipsis]
    if len(ellipses) > 1:
        raise OutOfRangeError(f"index may hold one ellipsis, got {len(ellipses)}")
    given, rank = len(items) - len(ellipses), src.dim()
    if given > rank:
        raise OutOfRangeError(f"index may cover {rank} dimensions, got {given}")

    dim = 0
    for item in items:
        if item is Ellipsis:
            dim += rank - given
        else:
            src = _select_along(src, dim, item)
            dim += 1
    return src


def _select_along(src: SparseTensor, dim: int, item: Any) -> SparseTensor:
    if isinstance(item, slice):
        return _slice_along(src, dim, item)
    if isinstance(item, int) and not isinstance(item, bool):
        return select(src, dim, item)
    selector = item if isinstance(item, Tensor) else as_selector(item)
    if _checks.is_mask(selector):
        return masked_select(src, dim, selector)
    return index_select(src, dim, selector.unsqueeze(0) if selector.dim() == 0 else selector)


def _slice_along(src: SparseTensor, dim: int, item: slice) -> SparseTensor:
    if item.step is not None and item.step != 1:
        raise ArgumentError(f"index must have slices of step 1, got {item.step}")
    if item.start is None and item.stop is None:
        # As in the original, a range of rows is a view, and one of columns a copy.
        return src.copy() if dim != 1 else src._with_value(_entries.cloned(src.storage._value))
    size = src.size(dim)
    start, stop = _clipped(item.start, 0, size), _clipped(item.stop, size, size)
    return narrow(src, dim, start, max(stop - start, 0))


def _clipped(bound: int | None, default: int, size: int) -> int:
    """What `slice.indices` does, but also for a size that is symbolic under torch.compile."""
    if bound is None:
        return default
    bound = _checks.as_int("each bound of a slice", bound)
    return max(bound + size, 0) if bound < 0 else min(bound, size)


def as_selector(item: Any) -> Tensor:
    if isinstance(item, (list, tuple, range)):
        return torch.tensor(item) if len(item) > 0 else torch.empty(0, dtype=torch.int64)
    if hasattr(item, "__array__"):
        return _scipy.to_tensor(item.__array__())
    raise ArgumentTypeError(
        f"index must hold integers, slices, an ellipsis, lists, arrays or tensors, got {item!r}"
    )
