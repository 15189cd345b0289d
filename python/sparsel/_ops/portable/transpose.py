"""Portable CSR to CSC."""

import torch
from torch import Tensor

from ..checks import INDEX_DTYPES, check_ids, check_pointers, check_size
from .carry import carried
from .convert import pointers_of, rows_of


def transpose(
    rowptr: Tensor, col: Tensor, value: Tensor | None, positions: bool, n: int, int32: bool
) -> tuple[Tensor, Tensor, Tensor]:
    check_size("n", n)
    check_ids("col", col, n, INDEX_DTYPES)
    check_pointers("rowptr", rowptr, col.numel(), INDEX_DTYPES)
    dtype = torch.int32 if int32 else torch.int64
    sorted_col, order = col.sort(stable=True)
    row = rows_of(rowptr, col.numel())[order].to(dtype)
    return pointers_of(sorted_col, n), row, carried(value, positions, order.to(dtype), col.numel())
