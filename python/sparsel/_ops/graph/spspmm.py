"""Sparse times sparse.

Both gradients are products sampled at the entries of a factor, and so are the gradients of those.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..autograd import apply, save, saved, skips_absent_gradient
from ..checks import check_ids, check_pointers, check_shape, check_size, check_vector
from ..chunks import row_chunks
from ..library import data_dependent_size, declare
from ..reduce import widened
from ..saving import saved_as
from ..schemas import Size
from ..segments.segments import saved_segment_reduce
from .carry import taken
from .coalesce import group_coo_kernel, saved_group_coo
from .convert import pointers_of, rows_of, saved_ptr2ind
from .select import expand_rows, saved_expand_rows
from .transpose import transpose

_DTYPES = (torch.float32, torch.float64, torch.int64)


def _product_shapes(rowptr_a: Tensor, col_a: Tensor, value_a: Tensor | None) -> tuple[Tensor, ...]:
    entries = data_dependent_size()
    value = col_a.new_empty(0) if value_a is None else value_a.new_empty(entries)
    return rowptr_a.new_empty(rowptr_a.numel()), col_a.new_empty(entries), value


@declare(_product_shapes)
def spspmm_kernel(
    rowptr_a: Tensor,
    col_a: Tensor,
    value_a: Tensor | None,
    rowptr_b: Tensor,
    col_b: Tensor,
    value_b: Tensor | None,
    n: Size,
) -> tuple[Tensor, Tensor, Tensor]:
    """Lists the products of some rows at a time, sorts them, and adds them up."""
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
        row, col, ptr, value = group_coo_kernel(
            row[in_a], col_b[in_b], products, False, rows.stop, n
        )
        if products is not None:
            value = value.new_zeros(col.numel()).index_add_(0, rows_of(ptr, value.numel()), value)
        parts.append((row, col, value))
    row, col, value = map(torch.cat, zip(*parts))
    return pointers_of(row, rowptr_a.numel() - 1), col, value


@declare(lambda col, value_a: value_a.new_empty(col.numel()))
def spspmm_sampled(
    rowptr: Tensor,
    col: Tensor,
    rowptr_a: Tensor,
    col_a: Tensor,
    value_a: Tensor,
    rowptr_b: Tensor,
    col_b: Tensor,
    value_b: Tensor,
    n: Size,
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
        _, _, ptr, order = group_coo_kernel(*both, None, True, rows.stop, n)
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


def saved_spspmm(
    rowptr_a: Tensor,
    col_a: Tensor,
    value_a: Tensor | None,
    rowptr_b: Tensor,
    col_b: Tensor,
    value_b: Tensor | None,
    n: int,
) -> tuple[Tensor, Tensor, Tensor | None]:
    m = rowptr_a.size(0) - 1
    _, in_a, in_b = saved_expand_rows(rowptr_b, col_a)
    row = saved_ptr2ind(rowptr_a, col_a.size(0)).index_select(0, in_a)
    row, col, ptr, order = saved_group_coo(row, col_b.index_select(0, in_b), m, n)
    left, right = taken(value_a, in_a), taken(value_b, in_b)
    value = left if right is None else right
    if left is not None and right is not None:
        dtype = torch.promote_types(left.dtype, right.dtype)
        products = widened(left.to(dtype)) * widened(right.to(dtype))
        value = saved_segment_reduce(ptr, order, products, "sum").to(dtype)
    elif value is not None:
        value = saved_segment_reduce(ptr, order, value, "sum")
    return pointers_of(row, m), col, value


@saved_as(saved_spspmm)
def spspmm(
    rowptr_a: Tensor,
    col_a: Tensor,
    value_a: Tensor | None,
    rowptr_b: Tensor,
    col_b: Tensor,
    value_b: Tensor | None,
    n: int,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """A @ B, where B has n columns. The result is sorted, and keeps zeros that come of cancelling.

    Values are 1-D. Missing ones count as 1, and the product of two patterns is a pattern.
    """
    rowptr, col, value = spspmm_autograd(rowptr_a, col_a, value_a, rowptr_b, col_b, value_b, n)
    if value_a is None and value_b is None:
        return rowptr, col, None
    return rowptr, col, value


@declare()
def spspmm_autograd(
    rowptr_a: Tensor,
    col_a: Tensor,
    value_a: Tensor | None,
    rowptr_b: Tensor,
    col_b: Tensor,
    value_b: Tensor | None,
    n: Size,
) -> tuple[Tensor, Tensor, Tensor]:
    dtypes = [value.dtype for value in (value_a, value_b) if value is not None]
    if not dtypes:
        return _Product.compute(rowptr_a, col_a, None, rowptr_b, col_b, None, n)
    dtype = torch.promote_types(dtypes[0], dtypes[-1])

    def factor(col: Tensor, value: Tensor | None) -> Tensor:
        return widened(torch.ones_like(col, dtype=dtype) if value is None else value.to(dtype))

    def product(left: Tensor, right: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return apply(_Product, rowptr_a, col_a, left, rowptr_b, col_b, right, n)

    a, b = factor(col_a, value_a), factor(col_b, value_b)
    if dtype.is_complex:
        rowptr, col, real = product(a.real, b.real)
        imag = product(a.real, b.imag)[2] + product(a.imag, b.real)[2]
        return rowptr, col, torch.complex(real - product(a.imag, b.imag)[2], imag)
    rowptr, col, value = product(a, b)
    return rowptr, col, value.to(dtype)


class _Csr(NamedTuple):
    rowptr: Tensor
    col: Tensor
    value: Tensor

    @property
    def rows(self) -> int:
        return self.rowptr.numel() - 1

    def transposed(self, columns: int) -> "_Csr":
        colptr, row, value = transpose(*self, columns)
        assert value is not None
        return _Csr(colptr, row, value)


def _sample(at: _Csr, a: _Csr, b: _Csr, n: int) -> Tensor:
    """A @ B.T at the entries of `at`, where A and B have n columns."""
    return apply(_SampledProduct, at.rowptr, at.col, *a, *b, n)


def _sample_transposed(at: _Csr, a: _Csr, b: _Csr, n: int) -> Tensor:
    """A.T @ B at the entries of `at`, where B has n columns."""
    return _sample(at, a.transposed(at.rows), b.transposed(n), a.rows)


class _Product(torch.autograd.Function):
    compute = staticmethod(spspmm_kernel)

    @staticmethod
    def forward(ctx: Any, *args: Any) -> tuple[Tensor, Tensor, Tensor]:
        rowptr, col, value = _Product.compute(*args)
        ctx.mark_non_differentiable(rowptr, col)
        ctx.set_materialize_grads(False)
        save(ctx, *args[:6], rowptr, col)
        ctx.n = args[6]
        return rowptr, col, value

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Tensor | None, ...]:
        if grads[2] is None:
            return (None,) * 7
        kept = saved(ctx)
        a, b, grad = _Csr(*kept[:3]), _Csr(*kept[3:6]), _Csr(kept[6], kept[7], grads[2])
        grad_a = _sample(a, grad, b, ctx.n) if ctx.needs_input_grad[2] else None
        grad_b = _sample_transposed(b, a, grad, ctx.n) if ctx.needs_input_grad[5] else None
        return None, None, grad_a, None, None, grad_b, None


class _SampledProduct(torch.autograd.Function):
    compute = staticmethod(spspmm_sampled)

    @staticmethod
    def forward(ctx: Any, *args: Any) -> Tensor:
        save(ctx, *args[:8])
        ctx.set_materialize_grads(False)
        ctx.n = args[8]
        return _SampledProduct.compute(*args)

    @staticmethod
    @skips_absent_gradient
    def backward(ctx: Any, grad_value: Tensor) -> tuple[Tensor | None, ...]:
        kept = saved(ctx)
        grad, a, b = _Csr(kept[0], kept[1], grad_value), _Csr(*kept[2:5]), _Csr(*kept[5:])
        grad_a = _sample(a, grad, b.transposed(ctx.n), b.rows) if ctx.needs_input_grad[4] else None
        grad_b = _sample_transposed(b, grad, a, ctx.n) if ctx.needs_input_grad[7] else None
        return None, None, None, None, grad_a, None, None, grad_b, None
