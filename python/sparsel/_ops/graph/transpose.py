"""Turns CSR into CSC."""

import torch
from torch import Tensor

from ..checks import INDEX_DTYPES, check_ids, check_pointers, check_size
from ..library import declare
from ..saving import saved_as
from ..schemas import Size
from .carry import carried, carried_shape, carried_value, carry_arguments, taken
from .convert import pointers_of, rows_of, saved_ind2ptr, saved_ptr2ind


def _shapes(
    col: Tensor, value: Tensor | None, positions: bool, n: int, int32: bool
) -> tuple[Tensor, ...]:
    row = col.new_empty(col.numel(), dtype=torch.int32 if int32 else torch.int64)
    colptr = col.new_empty(n + 1, dtype=torch.int64)
    return colptr, row, carried_shape(row, value, positions, col.numel())


@declare(_shapes)
def transpose_kernel(
    rowptr: Tensor, col: Tensor, value: Tensor | None, positions: bool, n: Size, int32: bool
) -> tuple[Tensor, Tensor, Tensor]:
    check_size("n", n)
    check_ids("col", col, n, INDEX_DTYPES)
    check_pointers("rowptr", rowptr, col.numel(), INDEX_DTYPES)
    dtype = torch.int32 if int32 else torch.int64
    sorted_col, order = col.sort(stable=True)
    row = rows_of(rowptr, col.numel())[order].to(dtype)
    return pointers_of(sorted_col, n), row, carried(value, positions, order.to(dtype), col.numel())


def saved_transpose_order(rowptr: Tensor, col: Tensor, n: int) -> tuple[Tensor, Tensor, Tensor]:
    sorted_col, order = col.sort(stable=True)
    return (
        saved_ind2ptr(sorted_col, n),
        saved_ptr2ind(rowptr, col.size(0)).index_select(0, order),
        order,
    )


@saved_as(saved_transpose_order)
def transpose_order(rowptr: Tensor, col: Tensor, n: int) -> tuple[Tensor, Tensor, Tensor]:
    """(colptr, row, csr2csc)."""
    return transpose_kernel(rowptr, col, None, True, n, False)


def saved_transpose(
    rowptr: Tensor, col: Tensor, value: Tensor | None, n: int
) -> tuple[Tensor, Tensor, Tensor | None]:
    colptr, row, order = saved_transpose_order(rowptr, col, n)
    return colptr, row, taken(value, order)


@saved_as(saved_transpose)
def transpose(
    rowptr: Tensor, col: Tensor, value: Tensor | None, n: int
) -> tuple[Tensor, Tensor, Tensor | None]:
    """(colptr, row, value), with rows ascending in each column. Takes O(n) memory."""
    own, positions = carry_arguments(value, col.numel())
    colptr, row, carried = transpose_kernel(rowptr, col, own, positions, n, False)
    return colptr, row, carried_value(value, carried, positions)
