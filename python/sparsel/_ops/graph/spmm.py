"""Sparse times dense.

The product, the product with the transpose and the sampled product are each other's gradients, so
the three together can be differentiated any number of times.
"""

from typing import Any

import torch
from torch import Tensor

from .. import plain
from ..autograd import apply, is_transformed, needs_gradient, save, saved, skips_absent_gradient
from ..library import LIBRARY, differentiable, kernel
from ..portable import spmm as portable
from ..process import interruptible
from ..reduce import MEAN, NAMES, SUM, divide_by_lengths, product_dtype, reduce_code
from ..saving import saved_as
from .spmm_extreme import Extreme
from .transpose_cache import transposed_pattern

Gradients = tuple[Tensor | None, ...]


@saved_as(plain.spmm)
def spmm(rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: str) -> Tensor:
    """Reduces value[e] * mat[..., col[e], :] over each row's entries. Empty rows give 0.

    `value` is 1-D, and the result has `product_dtype`. Indices may also be int32.
    """
    # The detour through the dispatcher is a tenth of a small graph's time.
    if not torch.compiler.is_compiling():
        return spmm_by_code(rowptr, col, value, mat, reduce_code(reduce))
    return torch.ops.sparsel.spmm_autograd(rowptr, col, value, mat, reduce_code(reduce))


@saved_as(plain.spmm_with_arg)
def spmm_with_arg(
    rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: str
) -> tuple[Tensor, Tensor]:
    """Min or max, with the first entry that gave each result, or len(col) in an empty row."""
    return torch.ops.sparsel.spmm_with_arg_autograd(rowptr, col, value, mat, reduce_code(reduce))


_ARGUMENTS = "(Tensor rowptr, Tensor col, Tensor? value, Tensor mat, int reduce)"


@differentiable(f"spmm_autograd{_ARGUMENTS} -> Tensor")
def spmm_by_code(
    rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: int
) -> Tensor:
    value, mat = _in_one_dtype(value, mat)
    if not needs_gradient(value, mat):
        return _Product.compute(rowptr, col, value, mat, reduce)
    if is_transformed():
        return plain.spmm(rowptr, col, value, mat, NAMES[reduce])
    if reduce in (SUM, MEAN):
        return _Product.apply(rowptr, col, value, mat, reduce)
    return Extreme.apply(rowptr, col, value, mat, reduce)[0]


@differentiable(f"spmm_with_arg_autograd{_ARGUMENTS} -> (Tensor, Tensor)")
def _spmm_with_arg(
    rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: int
) -> tuple[Tensor, Tensor]:
    value, mat = _in_one_dtype(value, mat)
    if is_transformed():
        return plain.spmm_with_arg(rowptr, col, value, mat, NAMES[reduce])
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
        return _SPMM(rowptr, col, value, None, mat, reduce)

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

    @staticmethod
    def compute(rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, n: int) -> Tensor:
        return interruptible(torch.ops.sparsel.spmm_transposed.default, rowptr, col, value, mat, n)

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

    @staticmethod
    def compute(rowptr: Tensor, col: Tensor, left: Tensor, right: Tensor) -> Tensor:
        return interruptible(torch.ops.sparsel.sddmm.default, rowptr, col, left, right)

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


@kernel(
    "spmm(Tensor rowptr, Tensor? col, Tensor? value, Tensor? order, Tensor mat, int reduce)"
    " -> Tensor",
    portable.spmm,
)
def _spmm_shapes(
    rowptr: Tensor,
    col: Tensor | None,
    value: Tensor | None,
    order: Tensor | None,
    mat: Tensor,
    reduce: int,
) -> Tensor:
    return mat.new_empty(portable.product_shape(mat, rowptr.numel() - 1))


_SPMM = torch.ops.sparsel.spmm.default


@kernel("sddmm(Tensor rowptr, Tensor col, Tensor left, Tensor right) -> Tensor", portable.sddmm)
def _sddmm_shapes(rowptr: Tensor, col: Tensor, left: Tensor, right: Tensor) -> Tensor:
    return left.new_empty(col.numel())


def _spmm_transposed(
    rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, n: int
) -> Tensor:
    colptr, row, order = transposed_pattern(rowptr, col, n)
    value_order = None if value is None else order
    return _SPMM(colptr, row, value, value_order, mat, SUM)


def _spmm_transposed_shapes(
    rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, n: int
) -> Tensor:
    return mat.new_empty(portable.product_shape(mat, n))


# One opaque operator, so that compiled graphs use the kept pattern too and never write into it.
# Inductor's CUDA graphs refuse an operator that keeps memory, unless it says so.
LIBRARY.define(
    "spmm_transposed(Tensor rowptr, Tensor col, Tensor? value, Tensor mat, SymInt n) -> Tensor",
    tags=[torch.Tag.cudagraph_unsafe],
)
LIBRARY.impl("spmm_transposed", _spmm_transposed, "CompositeExplicitAutograd")
torch.library.register_fake("sparsel::spmm_transposed", _spmm_transposed_shapes, lib=LIBRARY)
