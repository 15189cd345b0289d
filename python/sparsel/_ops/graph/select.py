"""Picks rows by id, and entries by mask."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..checks import INT64, check_dtype, check_ids, check_pointers, check_size, check_vector
from ..errors import bad_argument
from ..library import data_dependent_size, declare
from ..saving import saved_as
from ..schemas import Size
from .carry import carried, carried_shape, carried_value, carry_arguments, entries_at, taken
from .convert import rows_of


def expand_rows(rowptr: Tensor, index: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Lists the entries of the indexed rows: their pointers, new rows and old positions."""
    starts = rowptr[index]
    ptr = torch.cat([rowptr.new_zeros(1), (rowptr[index + 1] - starts).cumsum(0)])
    row = rows_of(ptr, int(ptr[-1]))
    source = torch.arange(row.numel(), device=row.device) + (starts - ptr[:-1])[row]
    return ptr, row, source


def _select_shapes(
    rowptr: Tensor, col: Tensor, value: Tensor | None, positions: bool, index: Tensor
) -> tuple[Tensor, ...]:
    entries = data_dependent_size()
    carried = carried_shape(col, value, positions, entries)
    return rowptr.new_empty(index.numel() + 1), col.new_empty(entries), carried


@declare(_select_shapes)
def select_rows_kernel(
    rowptr: Tensor, col: Tensor, value: Tensor | None, positions: bool, index: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    check_vector("col", col)
    check_pointers("rowptr", rowptr, col.numel())
    check_ids("index", index, rowptr.numel() - 1)
    ptr, _, source = expand_rows(rowptr, index)
    return ptr, col[source], carried(value, positions, source, col.numel())


def saved_expand_rows(rowptr: Tensor, index: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`expand_rows`, without reading a size."""
    starts = rowptr.index_select(0, index)
    lengths = rowptr.index_select(0, index + 1) - starts
    ptr, row = pad(lengths.cumsum(0), [1, 0]), torch.repeat_interleave(lengths)
    shifts = (starts - ptr[:-1]).index_select(0, row)
    return ptr, row, torch.arange(row.size(0), device=row.device) + shifts


def saved_select_rows(
    rowptr: Tensor, col: Tensor, value: Tensor | None, index: Tensor
) -> tuple[Tensor, Tensor, Tensor | None]:
    ptr, _, source = saved_expand_rows(rowptr, index)
    return ptr, col.index_select(0, source), taken(value, source)


@saved_as(saved_select_rows)
def select_rows(
    rowptr: Tensor, col: Tensor, value: Tensor | None, index: Tensor
) -> tuple[Tensor, Tensor, Tensor | None]:
    """The CSR matrix whose row i is row index[i]."""
    own, positions = carry_arguments(value, col.numel())
    rowptr, col, carried = select_rows_kernel(rowptr, col, own, positions, index)
    return rowptr, col, carried_value(value, carried, positions)


def _filter_shapes(
    row: Tensor, col: Tensor, value: Tensor | None, positions: bool
) -> tuple[Tensor, ...]:
    kept = data_dependent_size()
    return row.new_empty(kept), col.new_empty(kept), carried_shape(col, value, positions, kept)


@declare(_filter_shapes)
def filter_entries_kernel(
    row: Tensor, col: Tensor, value: Tensor | None, positions: bool, mask: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    check_vector("col", col)
    check_vector("row", row, length=col.numel())
    check_vector("mask", mask, (torch.bool,), col.numel())
    source = mask.nonzero().flatten()
    return row[source], col[source], carried(value, positions, source, col.numel())


def saved_filter_entries(
    row: Tensor, col: Tensor, value: Tensor | None, mask: Tensor
) -> tuple[Tensor, Tensor, Tensor | None]:
    return entries_at(row, col, value, mask.nonzero().flatten())


@saved_as(saved_filter_entries)
def filter_entries(
    row: Tensor, col: Tensor, value: Tensor | None, mask: Tensor
) -> tuple[Tensor, Tensor, Tensor | None]:
    """The entries where `mask` holds."""
    own, positions = carry_arguments(value, col.numel())
    row, col, carried = filter_entries_kernel(row, col, own, positions, mask)
    return row, col, carried_value(value, carried, positions)


def edge_shapes(edges: Tensor, loops: int, positions: bool) -> tuple[Tensor, Tensor]:
    if not positions:  # Torch must find each new size as it is in some result.
        return edges.new_empty(2, data_dependent_size()), edges.new_empty(0)
    kept = data_dependent_size()
    return edges.new_empty(2, kept + loops), edges.new_empty(kept)


@declare(edge_shapes)
def select_edges(
    edges: Tensor, mask: Tensor | None, loops: Size, positions: bool
) -> tuple[Tensor, Tensor]:
    """The masked edges, or else those that are no loops, and then `loops` new ones."""
    check_dtype("edges", edges, INT64)
    if edges.dim() != 2 or edges.size(0) != 2:
        raise bad_argument("edges", f" must have two rows, but has shape {list(edges.shape)}")
    check_size("loops", loops)
    mask = edges[0] != edges[1] if mask is None else mask
    check_vector("mask", mask, (torch.bool,), edges.size(1))
    kept, new = mask.nonzero().flatten(), torch.arange(loops, device=edges.device)
    selected = torch.cat([edges.index_select(1, kept), new.expand(2, loops)], 1)
    return selected, kept if positions else kept.new_empty(0)
