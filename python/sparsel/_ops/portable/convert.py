"""Portable conversions between row ids and row pointers."""

import torch
from torch import Tensor

from ..checks import check_ascending, check_ids, check_pointers, check_size, check_vector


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
    if row is not None:
        check_vector("row", row, length=col.numel())
    return survey_of(row, col)


def survey_of(row: Tensor | None, col: Tensor) -> Tensor:
    if torch.jit.is_scripting():  # Where every new matrix starts as an empty one.
        if col.numel() == 0:
            return torch.tensor([0, -1, 0, -1, 0 if row is None else 2], device=col.device)
    if row is None:
        return torch.stack(_range_of(col[:0]) + _range_of(col) + [col.new_zeros([])])
    last_row, last_col = preceding(row), preceding(col)
    is_first = torch.arange(row.size(0), device=row.device) == 0
    same_row, later_row = row == last_row, is_first | (row > last_row)
    is_sorted = (later_row | (same_row & (col >= last_col))).all()
    is_strict = (later_row | (same_row & (col > last_col))).all()
    return torch.stack(_range_of(row) + _range_of(col) + [is_sorted.long() + is_strict.long()])


def preceding(ids: Tensor) -> Tensor:
    """The id before each, or the first again. With slices, an export would need three ids."""
    return ids.index_select(0, (torch.arange(ids.size(0), device=ids.device) - 1).clamp(min=0))


def _range_of(ids: Tensor) -> list[Tensor]:
    """The first id comes twice. Without any, the number that is put after them stands in."""
    return [
        torch.cat([ids, torch.cat([ids[:1], ids.new_zeros([1])])[:1]]).min(),
        torch.cat([ids, torch.cat([ids[:1], ids.new_full([1], -1)])[:1]]).max(),
    ]


def pointers_of(sorted_ids: Tensor, size: int) -> Tensor:
    bounds = torch.arange(size + 1, device=sorted_ids.device)
    return torch.searchsorted(sorted_ids.long().contiguous(), bounds)


def rows_of(ptr: Tensor, entries: int) -> Tensor:
    positions = torch.arange(entries, device=ptr.device)
    return torch.searchsorted(ptr[1:].long().contiguous(), positions, right=True)
