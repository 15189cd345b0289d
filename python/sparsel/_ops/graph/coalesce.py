"""Sorts entries by (row, col), and merges those that coincide."""

import torch
from torch import Tensor

from .. import plain
from ..library import data_dependent_size, kernel
from ..portable import coalesce as portable
from ..saving import saved_as
from ..segments.segments import segment_reduce
from .carry import carried_shape, carried_value, carry_arguments


@saved_as(plain.sort_coo)
def sort_coo(
    row: Tensor, col: Tensor, value: Tensor | None, m: int, n: int
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Sorts the entries. Duplicates keep their order."""
    own, positions = carry_arguments(value, col.numel())
    row, col, carried = torch.ops.sparsel.sort_coo(row, col, own, positions, m, n)
    return row, col, carried_value(value, carried, positions)


@saved_as(plain.sort_order)
def sort_order(row: Tensor, col: Tensor, m: int, n: int) -> Tensor:
    """The permutation that `sort_coo` applies."""
    return torch.ops.sparsel.sort_coo(row, col, None, True, m, n)[2]


@saved_as(plain.group_coo)
def group_coo(row: Tensor, col: Tensor, m: int, n: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """(row, col, ptr, perm): distinct pair i stood at positions perm[ptr[i]:ptr[i + 1]]."""
    return torch.ops.sparsel.group_coo(row, col, None, True, m, n)


@saved_as(plain.coalesce)
def coalesce(
    row: Tensor, col: Tensor, value: Tensor | None, m: int, n: int, reduce: str
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Sorts the entries and reduces the values of duplicates."""
    own, positions = carry_arguments(value, col.numel())
    row, col, ptr, carried = torch.ops.sparsel.group_coo(row, col, own, positions, m, n)
    if value is None:
        return row, col, None
    if positions:
        return row, col, segment_reduce(ptr, carried, value, reduce)
    return row, col, segment_reduce(ptr, None, carried, reduce)


_ARGUMENTS = "(Tensor row, Tensor col, Tensor? value, bool positions, SymInt m, SymInt n)"


@kernel(f"sort_coo{_ARGUMENTS} -> (Tensor, Tensor, Tensor)", portable.sort_coo)
def _sort_shapes(
    row: Tensor, col: Tensor, value: Tensor | None, positions: bool, m: int, n: int
) -> tuple[Tensor, ...]:
    entries = col.numel()
    carried = carried_shape(col, value, positions, entries)
    return row.new_empty(entries), col.new_empty(entries), carried


@kernel(f"group_coo{_ARGUMENTS} -> (Tensor, Tensor, Tensor, Tensor)", portable.group_coo)
def _group_shapes(
    row: Tensor, col: Tensor, value: Tensor | None, positions: bool, m: int, n: int
) -> tuple[Tensor, ...]:
    groups = data_dependent_size()
    carried = carried_shape(col, value, positions, col.numel())
    return row.new_empty(groups), col.new_empty(groups), col.new_empty(groups + 1), carried
