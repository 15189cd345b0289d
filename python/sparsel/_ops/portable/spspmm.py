"""Portable sparse times sparse: list the products of some rows, sort, and add up."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..checks import check_ids, check_pointers, check_shape, check_size, check_vector
from ..chunks import row_chunks
from .coalesce import group_coo
from .convert import pointers_of, rows_of
from .select import expand_rows

_DTYPES = (torch.float32, torch.float64, torch.int64)


def spspmm(
    rowptr_a: Tensor,
    col_a: Tensor,
    value_a: Tensor | None,
    rowptr_b: Tensor,
    col_b: Tensor,
    value_b: Tensor | None,
    n: int,
) -> tuple[Tensor, Tensor, Tensor]:
    check_size("n", n)
    _check_factor("b", rowptr_b, col_b, value_b, n)
    _check_factor("a", rowptr_a, col_a, value_a, rowptr_b.numel() - 1)
    parts = []
    for rows in _row_chunks(rowptr_a, col_a, rowptr_b):
        row, entries = _entries_of(rowptr_a, rows)
        _, in_a, in_b = expand_rows(rowptr_b, col_a[entries])
        products = None
        if value_a is not None and value_b is not None:
            products = value_a[entries][in_a] * value_b[in_b]
        row, col, ptr, value = group_coo(row[in_a], col_b[in_b], products, False, rows.stop, n)
        if products is not None:
            value = value.new_zeros(col.numel()).index_add_(0, rows_of(ptr, value.numel()), value)
        parts.append((row, col, value))
    row, col, value = map(torch.cat, zip(*parts))
    return pointers_of(row, rowptr_a.numel() - 1), col, value


def spspmm_sampled(
    rowptr: Tensor,
    col: Tensor,
    rowptr_a: Tensor,
    col_a: Tensor,
    value_a: Tensor,
    rowptr_b: Tensor,
    col_b: Tensor,
    value_b: Tensor,
    n: int,
) -> Tensor:
    _check_factor("a", rowptr_a, col_a, value_a, n)
    _check_factor("b", rowptr_b, col_b, value_b, n)
    check_ids("col", col, rowptr_b.numel() - 1)
    check_pointers("rowptr", rowptr, col.numel())
    check_shape("rowptr_a", rowptr_a, [rowptr.numel()])
    out = value_a.new_zeros(col.numel())
    for rows in _row_chunks(rowptr, col, rowptr_b):
        (row, entries), (row_a, in_a) = _entries_of(rowptr, rows), _entries_of(rowptr_a, rows)
        _, entry, in_b = expand_rows(rowptr_b, col[entries])
        # Each term needs the element of A at its position. Grouping both lists together finds it.
        both = torch.cat([row_a, row[entry]]), torch.cat([col_a[in_a], col_b[in_b]])
        _, _, ptr, order = group_coo(*both, None, True, rows.stop, n)
        group = torch.empty_like(order).scatter_(0, order, rows_of(ptr, order.numel()))
        of_a, of_terms = group[: row_a.numel()], group[row_a.numel() :]
        element = value_a.new_zeros(ptr.numel()).index_add_(0, of_a, value_a[in_a])
        is_stored = order[ptr[:-1]] < row_a.numel()
        terms = torch.where(is_stored[of_terms], element[of_terms] * value_b[in_b], 0)
        out.index_add_(0, entry + entries.start, terms)
    return out


def _row_chunks(rowptr: Tensor, col: Tensor, rowptr_b: Tensor) -> Iterator[slice]:
    """Chunks of rows, by the entries of B that they meet."""
    return row_chunks(pad(rowptr_b.diff()[col].cumsum(0), (1, 0))[rowptr])


def _entries_of(rowptr: Tensor, rows: slice) -> tuple[Tensor, slice]:
    """The row of each entry of these rows, and where the entries lie."""
    ptr = rowptr[rows.start : rows.stop + 1]
    first, end = int(ptr[0]), int(ptr[-1])
    return rows_of(ptr - first, end - first) + rows.start, slice(first, end)


def _check_factor(name: str, rowptr: Tensor, col: Tensor, value: Tensor | None, n: int) -> None:
    check_ids(f"col_{name}", col, n)
    check_pointers(f"rowptr_{name}", rowptr, col.numel())
    if value is not None:
        check_vector(f"value_{name}", value, _DTYPES, col.numel())
