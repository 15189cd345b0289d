"""Portable sparse times sparse: list every product, sort, and add up."""

import torch
from torch import Tensor

from .checks import check_ids, check_pointers, check_size, check_vector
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
    m = rowptr_a.numel() - 1
    _, in_a, in_b = expand_rows(rowptr_b, col_a)
    row = rows_of(rowptr_a, col_a.numel())[in_a]
    if value_a is None or value_b is None:
        row, col, _, nothing = group_coo(row, col_b[in_b], None, False, m, n)
        return pointers_of(row, m), col, nothing
    products = value_a[in_a] * value_b[in_b]
    row, col, ptr, products = group_coo(row, col_b[in_b], products, False, m, n)
    value = products.new_zeros(col.numel()).index_add_(0, rows_of(ptr, products.numel()), products)
    return pointers_of(row, m), col, value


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
    # Each term needs the element of A at its position. Grouping both lists together finds it.
    _, entry, in_b = expand_rows(rowptr_b, col)
    rows = torch.cat([rows_of(rowptr_a, col_a.numel()), rows_of(rowptr, col.numel())[entry]])
    cols = torch.cat([col_a, col_b[in_b]])
    _, _, ptr, order = group_coo(rows, cols, None, True, rowptr_a.numel() - 1, n)
    group = torch.empty_like(order).scatter_(0, order, rows_of(ptr, order.numel()))
    of_a, of_terms = group[: col_a.numel()], group[col_a.numel() :]
    element = value_a.new_zeros(ptr.numel()).index_add_(0, of_a, value_a)
    is_stored = order[ptr[:-1]] < col_a.numel()
    terms = torch.where(is_stored[of_terms], element[of_terms] * value_b[in_b], 0)
    return value_a.new_zeros(col.numel()).index_add_(0, entry, terms)


def _check_factor(name: str, rowptr: Tensor, col: Tensor, value: Tensor | None, n: int) -> None:
    check_ids(f"col_{name}", col, n)
    check_pointers(f"rowptr_{name}", rowptr, col.numel())
    if value is not None:
        check_vector(f"value_{name}", value, _DTYPES, col.numel())
