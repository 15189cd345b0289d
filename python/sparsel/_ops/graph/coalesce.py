"""Sorts entries by (row, col), and merges those that coincide."""

import torch
from torch import Tensor

from ..checks import check_ids, check_shape, check_size
from ..library import data_dependent_size, declare
from ..saving import saved_as
from ..schemas import Size
from ..segments.segments import saved_segment_reduce, segment_reduce
from .carry import carried, carried_shape, carried_value, carry_arguments, entries_at


def _lexical_order(row: Tensor, col: Tensor) -> Tensor:
    """Two stable sorts, since a joint key can overflow."""
    order = col.sort(stable=True)[1]
    return order.index_select(0, row.index_select(0, order).sort(stable=True)[1])


def _group_bounds(row: Tensor, col: Tensor) -> Tensor:
    """The pointers of the runs of equal entries, none of which is negative."""
    before, after = row.new_full([1], -1), row.new_full([1], -2)
    is_bound = torch.cat([before, row]) != torch.cat([row, after])
    return (is_bound | (torch.cat([before, col]) != torch.cat([col, after]))).nonzero().flatten()


def _sort_shapes(
    row: Tensor, col: Tensor, value: Tensor | None, positions: bool
) -> tuple[Tensor, ...]:
    entries = col.numel()
    carried = carried_shape(col, value, positions, entries)
    return row.new_empty(entries), col.new_empty(entries), carried


@declare(_sort_shapes)
def sort_coo_kernel(
    row: Tensor, col: Tensor, value: Tensor | None, positions: bool, m: Size, n: Size
) -> tuple[Tensor, Tensor, Tensor]:
    check_size("m", m)
    check_size("n", n)
    check_ids("row", row, m)
    check_ids("col", col, n)
    check_shape("row", row, [col.numel()])
    order = _lexical_order(row, col)
    return row[order], col[order], carried(value, positions, order, col.numel())


def _group_shapes(
    row: Tensor, col: Tensor, value: Tensor | None, positions: bool
) -> tuple[Tensor, ...]:
    groups = data_dependent_size()
    carried = carried_shape(col, value, positions, col.numel())
    return row.new_empty(groups), col.new_empty(groups), col.new_empty(groups + 1), carried


@declare(_group_shapes)
def group_coo_kernel(
    row: Tensor, col: Tensor, value: Tensor | None, positions: bool, m: Size, n: Size
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    row, col, moved = sort_coo_kernel(row, col, value, positions, m, n)
    ptr = _group_bounds(row, col)
    return row[ptr[:-1]], col[ptr[:-1]], ptr, moved


def saved_sort_coo(
    row: Tensor, col: Tensor, value: Tensor | None, m: int, n: int
) -> tuple[Tensor, Tensor, Tensor | None]:
    return entries_at(row, col, value, _lexical_order(row, col))


@saved_as(saved_sort_coo)
def sort_coo(
    row: Tensor, col: Tensor, value: Tensor | None, m: int, n: int
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Sorts the entries. Duplicates keep their order."""
    own, positions = carry_arguments(value, col.numel())
    row, col, carried = sort_coo_kernel(row, col, own, positions, m, n)
    return row, col, carried_value(value, carried, positions)


def saved_sort_order(row: Tensor, col: Tensor, m: int, n: int) -> Tensor:
    return _lexical_order(row, col)


@saved_as(saved_sort_order)
def sort_order(row: Tensor, col: Tensor, m: int, n: int) -> Tensor:
    """The permutation that `sort_coo` applies."""
    return sort_coo_kernel(row, col, None, True, m, n)[2]


def saved_group_coo(
    row: Tensor, col: Tensor, m: int, n: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    order = _lexical_order(row, col)
    row, col, _ = entries_at(row, col, None, order)
    ptr = _group_bounds(row, col)
    row, col, _ = entries_at(row, col, None, ptr[:-1])
    return row, col, ptr, order


@saved_as(saved_group_coo)
def group_coo(row: Tensor, col: Tensor, m: int, n: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """(row, col, ptr, perm): distinct pair i stood at positions perm[ptr[i]:ptr[i + 1]]."""
    return group_coo_kernel(row, col, None, True, m, n)


def saved_coalesce(
    row: Tensor, col: Tensor, value: Tensor | None, m: int, n: int, reduce: str
) -> tuple[Tensor, Tensor, Tensor | None]:
    row, col, ptr, order = saved_group_coo(row, col, m, n)
    return row, col, None if value is None else saved_segment_reduce(ptr, order, value, reduce)


@saved_as(saved_coalesce)
def coalesce(
    row: Tensor, col: Tensor, value: Tensor | None, m: int, n: int, reduce: str
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Sorts the entries and reduces the values of duplicates."""
    own, positions = carry_arguments(value, col.numel())
    row, col, ptr, carried = group_coo_kernel(row, col, own, positions, m, n)
    if value is None:
        return row, col, None
    if positions:
        return row, col, segment_reduce(ptr, carried, value, reduce)
    return row, col, segment_reduce(ptr, None, carried, reduce)
