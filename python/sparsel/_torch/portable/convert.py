"""Portable conversions between row ids and row pointers."""

import torch
from torch import Tensor

from .checks import check_ascending, check_ids, check_pointers, check_size, check_vector


def ind2ptr(ind: Tensor, size: int) -> Tensor:
    check_size("size", size)
    check_ids("ind", ind, size)
    check_ascending("ind", ind)
    return pointers_of(ind, size)


def ptr2ind(ptr: Tensor, entries: int) -> Tensor:
    check_pointers("ptr", ptr, entries)
    return rows_of(ptr, entries)


def survey(row: Tensor | None, col: Tensor) -> Tensor:
    check_vector("col", col)
    order = 0
    if row is not None:
        check_vector("row", row, length=col.numel())
        same_row, later_row = row[1:] == row[:-1], row[1:] > row[:-1]
        order += bool((later_row | same_row & (col[1:] >= col[:-1])).all())
        order += bool((later_row | same_row & (col[1:] > col[:-1])).all())
    return col.new_tensor([*_range_of(row), *_range_of(col), order])


def _range_of(ids: Tensor | None) -> tuple[int, int]:
    return (0, -1) if ids is None or ids.numel() == 0 else (int(ids.min()), int(ids.max()))


def pointers_of(sorted_ids: Tensor, size: int) -> Tensor:
    bounds = torch.arange(size + 1, device=sorted_ids.device)
    return torch.searchsorted(sorted_ids.long().contiguous(), bounds)


def rows_of(ptr: Tensor, entries: int) -> Tensor:
    positions = torch.arange(entries, device=ptr.device)
    return torch.searchsorted(ptr[1:].long().contiguous(), positions, right=True)
