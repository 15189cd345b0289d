"""Inserts diagonals."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..checks import check_ids, check_pointers, check_shape, check_size
from ..library import data_dependent_size, declare
from ..saving import saved_as
from ..schemas import Size
from .carry import carried, carried_shape, carried_value, carry_arguments, taken
from .coalesce import sort_coo_kernel
from .convert import pointers_of, rows_of, saved_ptr2ind


def diagonal_length(m: int, n: int, k: int) -> int:
    """How many places diagonal k has in an m by n matrix."""
    return max(min(m + k, n) if k < 0 else min(m, n - k), 0)


def _diagonal_rows(m: int, n: int, k: int, device: torch.device) -> Tensor:
    first = max(-k, 0)
    return torch.arange(first, max(first, min(m, n - k)), device=device)


def _set_diag_shapes(
    rowptr: Tensor, col: Tensor, value: Tensor | None, positions: bool
) -> tuple[Tensor, ...]:
    entries = data_dependent_size()
    carried = carried_shape(col, value, positions, entries)
    return rowptr.new_empty(rowptr.numel()), col.new_empty(entries), carried


@declare(_set_diag_shapes)
def set_diag_kernel(
    rowptr: Tensor, col: Tensor, value: Tensor | None, positions: bool, n: Size, k: Size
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
    row, col, source = sort_coo_kernel(row[source], col[source], source, False, m, n)
    return pointers_of(row, m), col, carried(value, positions, source, keep.numel())


def saved_set_diag(
    rowptr: Tensor, col: Tensor, value: Tensor | None, diagonal: Tensor | None, n: int, k: int
) -> tuple[Tensor, Tensor, Tensor | None]:
    m, entries, first = rowptr.size(0) - 1, col.size(0), max(-k, 0)
    rows = torch.arange(first, max(first, min(m, n - k)), device=col.device)
    distance = col - saved_ptr2ind(rowptr, entries)
    is_kept = distance != k
    kept = is_kept.nonzero().flatten()
    kept_ptr = _counts_before(is_kept).index_select(0, rowptr)
    lefts = _counts_before(distance < k).index_select(0, rowptr).diff()
    # Where each row's diagonal entry goes among the kept ones, which then move up by one.
    cuts = kept_ptr.index_select(0, rows) + lefts.index_select(0, rows)
    steps = col.new_zeros([kept.size(0) + 1]).index_add(0, cuts, torch.ones_like(cuts))
    ranks = torch.arange(kept.size(0), device=col.device)
    places = torch.cat([ranks + steps.cumsum(0).index_select(0, ranks), cuts + (rows - first)])
    source = torch.empty_like(places).scatter(0, places, torch.cat([kept, rows + entries - first]))
    if value is not None and diagonal is not None:
        value = torch.cat([value, diagonal.to(value.dtype)])
    new_rowptr = kept_ptr + pointers_of(rows, m)
    return new_rowptr, torch.cat([col, rows + k]).index_select(0, source), taken(value, source)


def _counts_before(mask: Tensor) -> Tensor:
    return pad(mask.cumsum(0), [1, 0])


@saved_as(saved_set_diag)
def set_diag(
    rowptr: Tensor, col: Tensor, value: Tensor | None, diagonal: Tensor | None, n: int, k: int
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Replaces diagonal k. Its values, `diagonal`, are given exactly when `value` is."""
    own: Tensor | None = None
    positions = False
    if value is not None:
        length = diagonal_length(rowptr.numel() - 1, n, k)
        if diagonal is None or diagonal.dim() == 0 or diagonal.size(0) != length:
            raise ValueError(f"set_diag: diagonal {k} needs {length} values")
        if value.dim() == 0 or value.size(0) != col.numel():
            raise ValueError(
                f"set_diag: value has shape {list(value.shape)}, not {col.numel()} rows"
            )
        value = torch.cat([value, diagonal.to(value.dtype)])
        own, positions = carry_arguments(value, col.numel() + length)
    rowptr, col, carried = set_diag_kernel(rowptr, col, own, positions, n, k)
    return rowptr, col, carried_value(value, carried, positions)


def _mask_shapes(col: Tensor, m: int, n: int, k: int) -> Tensor:
    length = torch.sym_min(m + torch.sym_min(k, 0), n - torch.sym_max(k, 0))
    return col.new_empty(col.numel() + torch.sym_max(length, 0), dtype=torch.bool)


@declare(_mask_shapes)
def non_diag_mask(row: Tensor, col: Tensor, m: Size, n: Size, k: Size) -> Tensor:
    """For sorted entries that avoid diagonal k: False where its entries would be inserted."""
    check_size("m", m)
    check_size("n", n)
    check_ids("row", row, m)
    check_ids("col", col, n)
    check_shape("row", row, [col.numel()])
    length = _diagonal_rows(m, n, k, col.device).numel()
    diagonal_before = (row + min(k, 0) + (col - row > k)).clamp(0, length)
    mask = torch.zeros(col.numel() + length, dtype=torch.bool, device=col.device)
    return mask.index_fill_(0, torch.arange(col.numel(), device=col.device) + diagonal_before, True)
