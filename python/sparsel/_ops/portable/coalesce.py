"""Portable sorting and grouping of entries."""

import torch
from torch import Tensor

from ..checks import check_ids, check_shape, check_size
from .carry import carried


def sort_coo(
    row: Tensor, col: Tensor, value: Tensor | None, positions: bool, m: int, n: int
) -> tuple[Tensor, Tensor, Tensor]:
    check_size("m", m)
    check_size("n", n)
    check_ids("row", row, m)
    check_ids("col", col, n)
    check_shape("row", row, [col.numel()])
    order = lexical_order(row, col)
    return row[order], col[order], carried(value, positions, order, col.numel())


def group_coo(
    row: Tensor, col: Tensor, value: Tensor | None, positions: bool, m: int, n: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    row, col, moved = sort_coo(row, col, value, positions, m, n)
    ptr = group_bounds(row, col)
    return row[ptr[:-1]], col[ptr[:-1]], ptr, moved


def lexical_order(row: Tensor, col: Tensor) -> Tensor:
    """Two stable sorts, since a joint key can overflow."""
    order = col.sort(stable=True)[1]
    return order.index_select(0, row.index_select(0, order).sort(stable=True)[1])


def group_bounds(row: Tensor, col: Tensor) -> Tensor:
    """The pointers of the runs of equal entries, none of which is negative."""
    before, after = row.new_full([1], -1), row.new_full([1], -2)
    is_bound = torch.cat([before, row]) != torch.cat([row, after])
    return (is_bound | (torch.cat([before, col]) != torch.cat([col, after]))).nonzero().flatten()
