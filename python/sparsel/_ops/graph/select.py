"""Picks rows by id, and entries by mask."""

import torch
from torch import Tensor

from .. import plain
from ..library import data_dependent_size, kernel
from ..portable import select as portable
from ..saving import saved_as
from .carry import carried_shape, carried_value, carry_arguments


@saved_as(plain.select_rows)
def select_rows(
    rowptr: Tensor, col: Tensor, value: Tensor | None, index: Tensor
) -> tuple[Tensor, Tensor, Tensor | None]:
    """The CSR matrix whose row i is row index[i]."""
    own, positions = carry_arguments(value, col.numel())
    rowptr, col, carried = torch.ops.sparsel.select_rows(rowptr, col, own, positions, index)
    return rowptr, col, carried_value(value, carried, positions)


@saved_as(plain.filter_entries)
def filter_entries(
    row: Tensor, col: Tensor, value: Tensor | None, mask: Tensor
) -> tuple[Tensor, Tensor, Tensor | None]:
    """The entries where `mask` holds."""
    own, positions = carry_arguments(value, col.numel())
    row, col, carried = torch.ops.sparsel.filter_entries(row, col, own, positions, mask)
    return row, col, carried_value(value, carried, positions)


@kernel(
    "select_rows(Tensor rowptr, Tensor col, Tensor? value, bool positions, Tensor index)"
    " -> (Tensor, Tensor, Tensor)",
    portable.select_rows,
)
def _select_shapes(
    rowptr: Tensor, col: Tensor, value: Tensor | None, positions: bool, index: Tensor
) -> tuple[Tensor, ...]:
    entries = data_dependent_size()
    carried = carried_shape(col, value, positions, entries)
    return rowptr.new_empty(index.numel() + 1), col.new_empty(entries), carried


@kernel(
    "filter_entries(Tensor row, Tensor col, Tensor? value, bool positions, Tensor mask)"
    " -> (Tensor, Tensor, Tensor)",
    portable.filter_entries,
)
def _filter_shapes(
    row: Tensor, col: Tensor, value: Tensor | None, positions: bool, mask: Tensor
) -> tuple[Tensor, ...]:
    kept = data_dependent_size()
    return row.new_empty(kept), col.new_empty(kept), carried_shape(col, value, positions, kept)
