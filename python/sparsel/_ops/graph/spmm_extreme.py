"""Sparse times dense with min or max, where the winning entry gets the whole gradient."""

from typing import Any

import torch
from torch import Tensor

from ..autograd import save, saved
from ..library import kernel
from ..portable import spmm as portable_spmm
from ..portable import spmm_extreme as portable
from ..reduce import widened


class Extreme(torch.autograd.Function):
    @staticmethod
    def compute(
        rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: int
    ) -> tuple[Tensor, Tensor]:
        return torch.ops.sparsel.spmm_with_arg.default(rowptr, col, value, mat, reduce)

    @staticmethod
    def forward(
        ctx: Any, rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: int
    ) -> tuple[Tensor, Tensor]:
        out, arg = Extreme.compute(rowptr, col, value, mat, reduce)
        ctx.mark_non_differentiable(arg)
        ctx.set_materialize_grads(False)  # Or autograd fills a gradient of zeros for `arg`.
        save(ctx, col, value, mat if ctx.needs_input_grad[2] else None, arg)
        ctx.n = mat.size(-2)
        return out, arg

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, _: Tensor | None) -> tuple[Tensor | None, ...]:
        if grad is None:
            return (None,) * 5
        col, value, mat, arg = saved(ctx)
        # The portable versions are made of ATen operators, and so have gradients themselves.
        kernels: Any = portable if torch.is_grad_enabled() else torch.ops.sparsel
        col, wide_grad = col.long(), widened(grad)
        grad_value = grad_mat = None
        if ctx.needs_input_grad[2]:
            grad_value = kernels.extreme_value_grad(col, arg, wide_grad, widened(mat))
            grad_value = grad_value.to(grad.dtype)
        if ctx.needs_input_grad[3]:
            wide_value = None if value is None else widened(value)
            grad_mat = kernels.extreme_mat_grad(col, wide_value, arg, wide_grad, ctx.n)
            grad_mat = grad_mat.to(grad.dtype)
        return None, None, grad_value, grad_mat, None


@kernel(
    "spmm_with_arg(Tensor rowptr, Tensor col, Tensor? value, Tensor mat, int reduce)"
    " -> (Tensor, Tensor)",
    portable_spmm.spmm_with_arg,
)
def _forward_shapes(
    rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: int
) -> tuple[Tensor, Tensor]:
    shape = portable_spmm.product_shape(mat, rowptr.numel() - 1)
    return mat.new_empty(shape), mat.new_empty(shape, dtype=torch.int64)


@kernel(
    "extreme_value_grad(Tensor col, Tensor arg, Tensor grad, Tensor mat) -> Tensor",
    portable.extreme_value_grad,
)
def _value_grad_shapes(col: Tensor, arg: Tensor, grad: Tensor, mat: Tensor) -> Tensor:
    return grad.new_empty(col.numel())


@kernel(
    "extreme_mat_grad(Tensor col, Tensor? value, Tensor arg, Tensor grad, SymInt n) -> Tensor",
    portable.extreme_mat_grad,
)
def _mat_grad_shapes(
    col: Tensor, value: Tensor | None, arg: Tensor, grad: Tensor, n: int
) -> Tensor:
    return grad.new_empty(portable_spmm.product_shape(grad, n))
