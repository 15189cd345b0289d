"""Portable sorting and grouping of entries."""

import torch
from torch import Tensor

from .carry import carried
from .checks import check_ids, check_shape, check_size


def sort_coo(
    row: Tensor, col: Tensor, value: Tensor | None, positions: bool, m: int, n: int
) -> tuple[Tensor, Tensor, Tensor]:
    check_size("m", m)
    check_size("n", n)
    check_ids("row", row, m)
    check_ids("col", col, n)
    check_shape("row", row, [col.numel()])
    # Two stable sorts, since a joint key can overflow.
    order = col.argsort(stable=True)
    order = order[row[order].argsort(stable=True)]
    return row[order], col[order], carried(value, positions, order, col.numel())


def group_coo(
    row: Tensor, col: Tensor, value: Tensor | None, positions: bool, m: int, n: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    row, col, moved = sort_coo(row, col, value, positions, m, n)
    is_bound = torch.ones(col.numel() + 1, dtype=torch.bool, device=col.device)
    is_bound[1:-1] = (row[1:] != row[:-1]) | (col[1:] != col[:-1])
    ptr = is_bound.nonzero().flatten()
    return row[ptr[:-1]], col[ptr[:-1]], ptr, moved
