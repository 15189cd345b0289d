"""Sparse times dense.

The product, the product with the transpose and the sampled product are each other's gradients, so
the three together can be differentiated any number of times.
"""

from typing import Any

import torch
from torch import Tensor

from ..autograd import (
    apply,
    has_values,
    is_observed,
    is_transformed,
    needs_gradient,
    save,
    saved,
    skips_absent_gradient,
)
from ..backends import native_libraries
from ..checks import FLOATS, INDEX_DTYPES, check_dtype, check_ids, check_shape
from ..errors import REFUSALS
from ..library import declare
from ..native import calling
from ..reduce import (
    CODES,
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
from .convert import ptr2ind, rows_of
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

_WIDE_FLOATS = (torch.float32, torch.float64)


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
    return _multiply_transposed(rowptr, col, value, mat, n)


def _multiply_transposed(
    rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, n: int
) -> Tensor:
    colptr, row, order = transposed_pattern(rowptr, col, n)
    return spmm_kernel(colptr, row, value, None if value is None else order, mat, SUM)


def _grads_shapes(col: Tensor, grad: Tensor, mat: Tensor | None, n: int) -> tuple[Tensor, Tensor]:
    return grad.new_empty(0 if mat is None else col.numel()), grad.new_empty(n, grad.size(1))


@declare(_grads_shapes)
def spmm_grads(
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    grad: Tensor,
    mat: Tensor | None,
    n: Size,
    reduce: int,
) -> tuple[Tensor, Tensor]:
    """The gradients of the values, if `mat` is given, and of `mat`, for a sum or a mean."""
    grad = divide_by_lengths(grad, rowptr) if reduce == MEAN else grad
    grad_value = grad.new_empty(0) if mat is None else sddmm(rowptr, col, grad, mat)
    return grad_value, spmm_transposed(rowptr, col, value, grad, n)


@saved_as(saved_spmm)
def spmm(rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: str) -> Tensor:
    """Reduces value[e] * mat[..., col[e], :] over each row's entries. Empty rows give 0.

    `value` is 1-D, and the result has `product_dtype`. Indices may also be int32.
    """
    return spmm_autograd(rowptr, col, value, mat, reduce_code(reduce))


def spmm_at_once(
    rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: str
) -> Tensor | None:
    """`spmm` for the usual call, whose time on a small graph is Python's. It must be unobserved.

    None for any other call, and for one that is refused: the caller then takes the long way.
    """
    code = CODES.get(reduce, PRODUCT)
    # A GPU may report the fault of an earlier call, which must not get lost.
    if code == PRODUCT or not mat.is_cpu or not _IS_NATIVE:
        return None
    if value is not None and value.dtype is not mat.dtype:
        return None
    try:
        if mat.requires_grad or (value is not None and value.requires_grad):
            return _with_gradient(rowptr, col, value, mat, code)
        return _spmm_directly(rowptr, col, value, None, mat, code)
    except REFUSALS as error:
        if not hasattr(error, "refusal"):  # A signal's handler has raised it.
            raise
        return None


# A portable kernel reports any ValueError as a refusal, also that of a signal's handler.
_IS_NATIVE = "CPU" in native_libraries("spmm")
# The operator's object would add a frame, which only torch.compile needs.
_spmm_directly = calling(torch.ops.sparsel.spmm.default._op, may_stop=True)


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
    return _with_gradient(rowptr, col, value, mat, reduce)


def _with_gradient(
    rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: int
) -> Tensor:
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


def sampled_product(rowptr: Tensor, col: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """`sddmm`, with gradients."""
    return apply(_SampledProduct, rowptr, col, left, right)


def _in_one_dtype(value: Tensor | None, mat: Tensor) -> tuple[Tensor | None, Tensor]:
    if value is None or value.dtype == mat.dtype:
        return value, mat
    if value.is_complex():
        raise ValueError(f"spmm: value must be real, but has dtype {value.dtype}")
    dtype = product_dtype(value, mat)
    return value.to(dtype), mat.to(dtype)


def _suits_one_pass(col: Tensor, grad: Tensor, n: int, for_values: bool) -> bool:
    """Whether adding into the gradient's rows beats gathering them through the transposed pattern.

    One thread takes some 4n entries, so it must be quick with them. The choice ignores how many
    threads there are, or so would the result.
    """
    if torch.is_grad_enabled() or is_observed() or type(grad) is not Tensor:
        return False
    if not grad.is_cpu or grad.dim() != 2:
        return False
    (m, width), entries = grad.shape, col.numel()
    if grad.dtype not in _WIDE_FLOATS or width * grad.element_size() > 128 or max(m, n) >= 2**31:
        return False
    # With no pass for the values to save, it must beat a pattern that may be kept already.
    pays = for_values or entries <= 2**15 or (width <= 4 and entries >= 8 * n)
    return pays and min(entries, 4 * n) * (width + 4) <= 1_500_000 and entries < 2**31


def _entry_lengths(rowptr: Tensor, col: Tensor, grad: Tensor) -> Tensor | None:
    """The length of each entry's row, if dividing entries is less work than dividing `grad`."""
    if not has_values(grad) or grad.dtype not in _WIDE_FLOATS or 8 * col.numel() > grad.numel():
        return None
    return rowptr.diff().to(grad.dtype).index_select(0, ptr2ind(rowptr.long(), col.numel()))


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
        if ctx.needs_input_grad[3] and _suits_one_pass(col, grad, ctx.n, mat is not None):
            dots, sums = spmm_grads(rowptr, col, value, grad, mat, ctx.n, ctx.reduce)
            return None, None, None if mat is None else dots, sums, None
        lengths = _entry_lengths(rowptr, col, grad) if ctx.reduce == MEAN else None
        if lengths is not None:
            value = (1 if value is None else value) / lengths
        elif ctx.reduce == MEAN:
            grad = divide_by_lengths(grad, rowptr)
        grad = grad.contiguous()
        grad_value = grad_mat = None
        if ctx.needs_input_grad[2]:
            grad_value = apply(_SampledProduct, rowptr, col, grad, mat)
            grad_value = grad_value if lengths is None else grad_value / lengths
        if ctx.needs_input_grad[3]:
            grad_mat = apply(_TransposedProduct, rowptr, col, value, grad, ctx.n)
        return None, None, grad_value, grad_mat, None


class _TransposedProduct(torch.autograd.Function):
    """A.T @ mat, where A has n columns."""

    @staticmethod
    def compute(*args: Any) -> Tensor:
        is_plain = type(args[3]) is Tensor and not is_observed()
        return (_multiply_transposed if is_plain else spmm_transposed)(*args)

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
