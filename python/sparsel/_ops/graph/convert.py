"""Converts between row ids and row pointers, and inspects indices."""

import torch
from torch import Tensor

from .. import plain
from ..library import kernel
from ..portable import convert as portable
from ..saving import saved_as


@saved_as(plain.ind2ptr)
def ind2ptr(ind: Tensor, size: int) -> Tensor:
    """The `size + 1` pointers of sorted ids."""
    return torch.ops.sparsel.ind2ptr(ind, size)


@saved_as(plain.ptr2ind)
def ptr2ind(ptr: Tensor, entries: int) -> Tensor:
    """The row of each entry."""
    return torch.ops.sparsel.ptr2ind(ptr, entries)


@saved_as(plain.survey)
def survey(row: Tensor | None, col: Tensor) -> Tensor:
    """[min row, max row, min col, max col, order], with 0 and -1 as the range of nothing.

    The order is 0 if unsorted or without rows, 1 if sorted with duplicates, else 2.
    """
    return torch.ops.sparsel.survey(row, col)


@kernel("ind2ptr(Tensor ind, SymInt size) -> Tensor", portable.ind2ptr)
def _ind2ptr_shapes(ind: Tensor, size: int) -> Tensor:
    return ind.new_empty(size + 1)


@kernel("ptr2ind(Tensor ptr, SymInt entries) -> Tensor", portable.ptr2ind)
def _ptr2ind_shapes(ptr: Tensor, entries: int) -> Tensor:
    return ptr.new_empty(entries)


@kernel("survey(Tensor? row, Tensor col) -> Tensor", portable.survey)
def _survey_shapes(row: Tensor | None, col: Tensor) -> Tensor:
    return col.new_empty(5)
