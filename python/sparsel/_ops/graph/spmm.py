"""Sparse times dense.

The product, the product with the transpose and the sampled product are each other's gradients, so
the three together can be differentiated any number of times.
"""

from typing import Any

import torch
from torch import Tensor

from ..autograd import apply, is_transformed, needs_gradient, save, saved, skips_absent_gradient
from ..checks import FLOATS, INDEX_DTYPES, check_dtype, check_ids, check_shape
from ..library import declare
from ..reduce import (
    MEAN,
    NAMES,
    PRODUCT,
    SUM,
    divide_by_lengths,
    product_dtype,
    reduce_code,
    widened,
)
from ..saving import saved_as
from ..schemas import Size
from ..segments.cache import transposed_pattern
from .convert import rows_of
from .gather import (
    check_product,
    entry_chunks,
    product_shape,
    rounds,
    saved_spmm,
    saved_spmm_with_arg,
    weighted_rows,
)
from .spmm_extreme import Extreme, spmm_with_arg_kernel

Gradients = tuple[Tensor | None, ...]


@declare(lambda rowptr, mat: mat.new_empty(product_shape(mat, rowptr.numel() - 1)))
def spmm_kernel(
    rowptr: Tensor,
    col: Tensor | None,
    value: Tensor | None,
    order: Tensor | None,
    mat: Tensor,
    reduce: int,
) -> Tensor:
    shape = product_shape(mat, rowptr.numel() - 1)
    if col is None:
        col = torch.arange(mat.size(-2), device=mat.device)
    if value is not None and order is not None:
        check_ids("order", order, value.numel(), INDEX_DTYPES)
        value = value[order]
    if reduce not in (SUM, MEAN, PRODUCT):
        return spmm_with_arg_kernel(rowptr, col, value, mat, reduce)[0]

    check_product(rowptr, col, value, mat)
    row, wide = rows_of(rowptr, col.numel()), widened(mat)
    out = wide.new_full(shape, int(reduce == PRODUCT))
    for chunk in entry_chunks(col, mat):
        items = weighted_rows(col, value, wide, chunk)
        if reduce != PRODUCT:
            out.index_add_(-2, row[chunk], items)
            continue
        rows, meetings = rounds(rowptr, row[chunk], chunk.start)
        for left, right in meetings:
            factors = items.index_select(-2, right).masked_fill((left == right).unsqueeze(-1), 1)
            items = items.index_select(-2, left) * factors
        out.index_copy_(-2, rows, out.index_select(-2, rows) * items)
    return (divide_by_lengths(out, rowptr) if reduce == MEAN else out).to(mat.dtype)


@declare(lambda col, left: left.new_empty(col.numel()))
def sddmm(rowptr: Tensor, col: Tensor, left: Tensor, right: Tensor) -> Tensor:
    check_dtype("right", right, FLOATS)
    check_dtype("left", left, (right.dtype,))
    check_shape("left", left, product_shape(right, rowptr.numel() - 1))
    check_product(rowptr, col, None, right)
    row, wide_left, wide_right = rows_of(rowptr, col.numel()), widened(left), widened(right)
    out = left.new_empty(col.numel())
    other_dims = [dim for dim in range(left.dim()) if dim != left.dim() - 2]
    for chunk in entry_chunks(col, right):
        products = wide_left.index_select(-2, row[chunk]) * wide_right.index_select(-2, col[chunk])
        out[chunk] = products.sum(other_dims)
    return out


@declare(lambda mat, n: mat.new_empty(product_shape(mat, n)), is_native=False, keeps_memory=True)
def spmm_transposed(
    rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, n: Size
) -> Tensor:
    """One operator, so that compiled graphs use the kept pattern too and never write into it."""
    colptr, row, order = transposed_pattern(rowptr, col, n)
    return spmm_kernel(colptr, row, value, None if value is None else order, mat, SUM)


@saved_as(saved_spmm)
def spmm(rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: str) -> Tensor:
    """Reduces value[e] * mat[..., col[e], :] over each row's entries. Empty rows give 0.

    `value` is 1-D, and the result has `product_dtype`. Indices may also be int32.
    """
    return spmm_autograd(rowptr, col, value, mat, reduce_code(reduce))


@saved_as(saved_spmm_with_arg)
def spmm_with_arg(
    rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: str
) -> tuple[Tensor, Tensor]:
    """Min or max, with the first entry that gave each result, or len(col) in an empty row."""
    return spmm_with_arg_autograd(rowptr, col, value, mat, reduce_code(reduce))


@declare()
def spmm_autograd(
    rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: int
) -> Tensor:
    value, mat = _in_one_dtype(value, mat)
    if not needs_gradient(value, mat):
        return spmm_kernel(rowptr, col, value, None, mat, reduce)
    if is_transformed() or reduce == PRODUCT:
        return saved_spmm(rowptr, col, value, mat, NAMES[reduce])
    if reduce in (SUM, MEAN):
        return _Product.apply(rowptr, col, value, mat, reduce)
    return Extreme.apply(rowptr, col, value, mat, reduce)[0]


@declare()
def spmm_with_arg_autograd(
    rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: int
) -> tuple[Tensor, Tensor]:
    value, mat = _in_one_dtype(value, mat)
    if is_transformed():
        return saved_spmm_with_arg(rowptr, col, value, mat, NAMES[reduce])
    return apply(Extreme, rowptr, col, value, mat, reduce)


def _in_one_dtype(value: Tensor | None, mat: Tensor) -> tuple[Tensor | None, Tensor]:
    if value is None or value.dtype == mat.dtype:
        return value, mat
    if value.is_complex():
        raise ValueError(f"spmm: value must be real, but has dtype {value.dtype}")
    dtype = product_dtype(value, mat)
    return value.to(dtype), mat.to(dtype)


class _Product(torch.autograd.Function):
    """A @ mat, as a sum or a mean."""

    @staticmethod
    def compute(
        rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: int
    ) -> Tensor:
        return spmm_kernel(rowptr, col, value, None, mat, reduce)

    @staticmethod
    def forward(
        ctx: Any, rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: int
    ) -> Tensor:
        out = _Product.compute(rowptr, col, value, mat, reduce)
        save(ctx, rowptr, col, value, mat if ctx.needs_input_grad[2] else None)
        ctx.set_materialize_grads(False)
        ctx.reduce, ctx.n = reduce, mat.size(-2)
        return out

    @staticmethod
    @skips_absent_gradient
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        rowptr, col, value, mat = saved(ctx)
        grad = divide_by_lengths(grad, rowptr) if ctx.reduce == MEAN else grad.contiguous()
        grad_value = grad_mat = None
        if ctx.needs_input_grad[2]:
            grad_value = apply(_SampledProduct, rowptr, col, grad, mat)
        if ctx.needs_input_grad[3]:
            grad_mat = apply(_TransposedProduct, rowptr, col, value, grad, ctx.n)
        return None, None, grad_value, grad_mat, None


class _TransposedProduct(torch.autograd.Function):
    """A.T @ mat, where A has n columns."""

    compute = staticmethod(spmm_transposed)

    @staticmethod
    def forward(
        ctx: Any, rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, n: int
    ) -> Tensor:
        save(ctx, rowptr, col, value, mat)
        ctx.set_materialize_grads(False)
        return _TransposedProduct.compute(rowptr, col, value, mat, n)

    @staticmethod
    @skips_absent_gradient
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        rowptr, col, value, mat = saved(ctx)
        _, _, for_value, for_mat, _ = ctx.needs_input_grad
        grad_value = apply(_SampledProduct, rowptr, col, mat, grad) if for_value else None
        grad_mat = apply(_Product, rowptr, col, value, grad, SUM) if for_mat else None
        return None, None, grad_value, grad_mat, None


class _SampledProduct(torch.autograd.Function):
    """left @ right.T at the entries of A, summed over batches."""

    compute = staticmethod(sddmm)

    @staticmethod
    def forward(ctx: Any, rowptr: Tensor, col: Tensor, left: Tensor, right: Tensor) -> Tensor:
        save(ctx, rowptr, col, left, right)
        ctx.set_materialize_grads(False)
        return _SampledProduct.compute(rowptr, col, left, right)

    @staticmethod
    @skips_absent_gradient
    def backward(ctx: Any, grad: Tensor) -> Gradients:
        rowptr, col, left, right = saved(ctx)
        grad_left = grad_right = None
        if ctx.needs_input_grad[2]:
            grad_left = apply(_Product, rowptr, col, grad, right, SUM)
        if ctx.needs_input_grad[3]:
            grad_right = apply(_TransposedProduct, rowptr, col, grad, left, right.size(-2))
        return None, None, grad_left, grad_right
