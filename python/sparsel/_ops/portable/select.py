"""Portable selection of rows and entries."""

import torch
from torch import Tensor

from ..checks import check_ids, check_pointers, check_vector
from .carry import carried
from .convert import rows_of


def select_rows(
    rowptr: Tensor, col: Tensor, value: Tensor | None, positions: bool, index: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    check_vector("col", col)
    check_pointers("rowptr", rowptr, col.numel())
    check_ids("index", index, rowptr.numel() - 1)
    ptr, _, source = expand_rows(rowptr, index)
    return ptr, col[source], carried(value, positions, source, col.numel())


def filter_entries(
    row: Tensor, col: Tensor, value: Tensor | None, positions: bool, mask: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    check_vector("col", col)
    check_vector("row", row, length=col.numel())
    check_vector("mask", mask, (torch.bool,), col.numel())
    source = mask.nonzero().flatten()
    return row[source], col[source], carried(value, positions, source, col.numel())


def expand_rows(rowptr: Tensor, index: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Lists the entries of the indexed rows: their pointers, new rows and old positions."""
    starts = rowptr[index]
    ptr = torch.cat([rowptr.new_zeros(1), (rowptr[index + 1] - starts).cumsum(0)])
    row = rows_of(ptr, int(ptr[-1]))
    source = torch.arange(row.numel(), device=row.device) + (starts - ptr[:-1])[row]
    return ptr, row, source
