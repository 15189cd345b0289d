"""Turns CSR into CSC."""

import torch
from torch import Tensor

from .. import plain
from ..library import kernel
from ..portable import transpose as portable
from ..saving import saved_as
from .carry import carried_shape, carried_value, carry_arguments


@saved_as(plain.transpose)
def transpose(
    rowptr: Tensor, col: Tensor, value: Tensor | None, n: int
) -> tuple[Tensor, Tensor, Tensor | None]:
    """(colptr, row, value), with rows ascending in each column. Takes O(n) memory."""
    own, positions = carry_arguments(value, col.numel())
    colptr, row, carried = torch.ops.sparsel.transpose(rowptr, col, own, positions, n, False)
    return colptr, row, carried_value(value, carried, positions)


@saved_as(plain.transpose_order)
def transpose_order(rowptr: Tensor, col: Tensor, n: int) -> tuple[Tensor, Tensor, Tensor]:
    """(colptr, row, csr2csc)."""
    return torch.ops.sparsel.transpose(rowptr, col, None, True, n, False)


@kernel(
    "transpose(Tensor rowptr, Tensor col, Tensor? value, bool positions, SymInt n, bool int32)"
    " -> (Tensor, Tensor, Tensor)",
    portable.transpose,
)
def _transpose_shapes(
    rowptr: Tensor, col: Tensor, value: Tensor | None, positions: bool, n: int, int32: bool
) -> tuple[Tensor, ...]:
    row = col.new_empty(col.numel(), dtype=torch.int32 if int32 else torch.int64)
    colptr = col.new_empty(n + 1, dtype=torch.int64)
    return colptr, row, carried_shape(row, value, positions, col.numel())
