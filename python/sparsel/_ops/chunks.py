"""Cuts work into pieces, so that no temporary holds entries times width."""

from collections.abc import Iterator

import torch
from torch import Tensor

CHUNK_ELEMENTS = 1 << 22


def chunks(first: int, end: int, width: int) -> Iterator[slice]:
    """Covers the items from `first` to `end`, each of `width` elements."""
    step = max(1, CHUNK_ELEMENTS // max(1, width))
    return (slice(at, min(at + step, end)) for at in range(first, end, step))


def row_chunks(ptr: Tensor) -> Iterator[slice]:
    """Covers rows that hold `ptr.diff()` elements, in one chunk or more. No row is cut."""
    first, rows = 0, ptr.numel() - 1
    while True:
        fitting = int(torch.searchsorted(ptr, ptr[first : first + 1] + CHUNK_ELEMENTS, right=True))
        end = min(max(fitting - 1, first + 1), rows)
        yield slice(first, end)
        if (first := end) == rows:
            return
