"""Portable insertion of diagonals."""

import torch
from torch import Tensor

from ..checks import check_ids, check_pointers, check_shape, check_size
from .carry import carried
from .coalesce import sort_coo
from .convert import pointers_of, rows_of


def set_diag(
    rowptr: Tensor, col: Tensor, value: Tensor | None, positions: bool, n: int, k: int
) -> tuple[Tensor, Tensor, Tensor]:
    check_size("n", n)
    check_ids("col", col, n)
    check_pointers("rowptr", rowptr, col.numel())
    m, entries = rowptr.numel() - 1, col.numel()
    diagonal_rows = _diagonal_rows(m, n, k, col.device)
    row = torch.cat([rows_of(rowptr, entries), diagonal_rows])
    col = torch.cat([col, diagonal_rows + k])
    keep = col - row != k
    keep[entries:] = True
    source = keep.nonzero().flatten()
    row, col, source = sort_coo(row[source], col[source], source, False, m, n)
    return pointers_of(row, m), col, carried(value, positions, source, keep.numel())


def non_diag_mask(row: Tensor, col: Tensor, m: int, n: int, k: int) -> Tensor:
    check_size("m", m)
    check_size("n", n)
    check_ids("row", row, m)
    check_ids("col", col, n)
    check_shape("row", row, [col.numel()])
    length = _diagonal_rows(m, n, k, col.device).numel()
    diagonal_before = (row + min(k, 0) + (col - row > k)).clamp(0, length)
    mask = torch.zeros(col.numel() + length, dtype=torch.bool, device=col.device)
    return mask.index_fill_(0, torch.arange(col.numel(), device=col.device) + diagonal_before, True)


def _diagonal_rows(m: int, n: int, k: int, device: torch.device) -> Tensor:
    first = max(-k, 0)
    return torch.arange(first, max(first, min(m, n - k)), device=device)
