"""Converts between row ids and row pointers, and inspects indices."""

import torch
from torch import Tensor

from ..checks import check_ascending, check_ids, check_pointers, check_size, check_vector
from ..library import declare
from ..saving import saved_as
from ..schemas import Size


def pointers_of(sorted_ids: Tensor, size: int) -> Tensor:
    bounds = torch.arange(size + 1, device=sorted_ids.device)
    return torch.searchsorted(sorted_ids.long().contiguous(), bounds)


def rows_of(ptr: Tensor, entries: int) -> Tensor:
    positions = torch.arange(entries, device=ptr.device)
    return torch.searchsorted(ptr[1:].long().contiguous(), positions, right=True)


def saved_ind2ptr(ind: Tensor, size: int) -> Tensor:
    ptr = pointers_of(ind, size)
    is_valid = (ind >= _preceding(ind)).all() & (ptr[0] == 0) & (ptr[-1] == ind.size(0))
    torch._assert_async(is_valid, "ind2ptr: ind must ascend, and lie in [0, size)")
    return ptr


@saved_as(saved_ind2ptr)
@declare(lambda ind, size: ind.new_empty(size + 1))
def ind2ptr(ind: Tensor, size: Size) -> Tensor:
    """The `size + 1` pointers of sorted ids."""
    check_size("size", size)
    check_ids("ind", ind, size)
    check_ascending("ind", ind)
    return pointers_of(ind, size)


def saved_ptr2ind(ptr: Tensor, entries: int) -> Tensor:
    return torch.repeat_interleave((ptr[1:] - ptr[:-1]).long(), output_size=entries)


@saved_as(saved_ptr2ind)
@declare(lambda ptr, entries: ptr.new_empty(entries))
def ptr2ind(ptr: Tensor, entries: Size) -> Tensor:
    """The row of each entry."""
    check_pointers("ptr", ptr, entries)
    return rows_of(ptr, entries)


def saved_survey(row: Tensor | None, col: Tensor) -> Tensor:
    if torch.jit.is_scripting():  # Where every new matrix starts as an empty one.
        if col.numel() == 0:
            return torch.tensor([0, -1, 0, -1, 0 if row is None else 2], device=col.device)
    if row is None:
        return torch.stack(_range_of(col[:0]) + _range_of(col) + [col.new_zeros([])])
    last_row, last_col = _preceding(row), _preceding(col)
    is_first = torch.arange(row.size(0), device=row.device) == 0
    same_row, later_row = row == last_row, is_first | (row > last_row)
    is_sorted = (later_row | (same_row & (col >= last_col))).all()
    is_strict = (later_row | (same_row & (col > last_col))).all()
    return torch.stack(_range_of(row) + _range_of(col) + [is_sorted.long() + is_strict.long()])


def _preceding(ids: Tensor) -> Tensor:
    """The id before each, or the first again. With slices, an export would need three ids."""
    return ids.index_select(0, (torch.arange(ids.size(0), device=ids.device) - 1).clamp(min=0))


def _range_of(ids: Tensor) -> list[Tensor]:
    """The first id comes twice. Without any, the number that is put after them stands in."""
    return [
        torch.cat([ids, torch.cat([ids[:1], ids.new_zeros([1])])[:1]]).min(),
        torch.cat([ids, torch.cat([ids[:1], ids.new_full([1], -1)])[:1]]).max(),
    ]


@saved_as(saved_survey)
@declare(lambda col: col.new_empty(5))
def survey(row: Tensor | None, col: Tensor) -> Tensor:
    """[min row, max row, min col, max col, order], with 0 and -1 as the range of nothing.

    The order is 0 if unsorted or without rows, 1 if sorted with duplicates, else 2.
    """
    check_vector("col", col)
    if row is not None:
        check_vector("row", row, length=col.numel())
    return saved_survey(row, col)
