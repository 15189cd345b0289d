"""Reduces runs of values: the gather-and-reduce loop without weights."""

import math
from typing import Any

import torch
from torch import Tensor

from .. import plain
from ..autograd import apply, is_transformed, needs_gradient, save, saved, skips_absent_gradient
from ..graph.carry import is_kernel_dtype
from ..graph.convert import ptr2ind
from ..graph.spmm import spmm_by_code
from ..library import differentiable
from ..reduce import MEAN, SUM, divide_by_lengths, reduce_code, widened
from ..saving import saved_as


@saved_as(plain.segment_reduce)
def segment_reduce(ptr: Tensor, index: Tensor | None, value: Tensor, reduce: str) -> Tensor:
    """Reduces value[index[ptr[i]:ptr[i + 1]]] for each i. Empty segments give 0.

    Without an index, the segments are runs of `value`. `reduce` may also be "mul".
    """
    if value.dim() == 0:
        raise ValueError("segment_reduce: value must have a dimension, but is a scalar")
    if reduce == "mul":
        return plain.segment_reduce(ptr, index, value, reduce)
    return torch.ops.sparsel.segment_reduce_autograd(ptr, index, value, reduce_code(reduce))


@differentiable(
    "segment_reduce_autograd(Tensor ptr, Tensor? index, Tensor value, int reduce) -> Tensor"
)
def _segment_reduce(ptr: Tensor, index: Tensor | None, value: Tensor, reduce: int) -> Tensor:
    if value.is_complex():
        if reduce not in (SUM, MEAN):
            raise ValueError(f"segment_reduce: values of dtype {value.dtype} have no min or max")
        parts = torch.view_as_real(value.resolve_conj())
        return torch.view_as_complex(_segment_reduce(ptr, index, parts, reduce))
    if not is_kernel_dtype(value):
        return _segment_reduce(ptr, index, widened(value), reduce).to(value.dtype)

    table = value.reshape(value.size(0), math.prod(value.shape[1:]))
    if (reduce in (SUM, MEAN) and not is_transformed()) or not needs_gradient(value):
        out = apply(_Reduce, ptr, index, table, reduce)
    else:
        ids = torch.arange(value.size(0), device=value.device) if index is None else index
        out = spmm_by_code(ptr, ids, None, table, reduce)
    return out.view(out.size(0), *value.shape[1:])


class _Reduce(torch.autograd.Function):
    """Sums and means. A value is read once, so the gradient needs no transpose."""

    @staticmethod
    def compute(ptr: Tensor, index: Tensor | None, table: Tensor, reduce: int) -> Tensor:
        return torch.ops.sparsel.spmm.default(ptr, index, None, None, table, reduce)

    @staticmethod
    def forward(ctx: Any, ptr: Tensor, index: Tensor | None, table: Tensor, reduce: int) -> Tensor:
        save(ctx, ptr, index)
        ctx.set_materialize_grads(False)
        ctx.reduce, ctx.shape = reduce, table.shape
        return _Reduce.compute(ptr, index, table, reduce)

    @staticmethod
    @skips_absent_gradient
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        ptr, index = saved(ctx)
        if ctx.reduce == MEAN:
            grad = divide_by_lengths(grad, ptr)
        spread = grad.index_select(
            0, ptr2ind(ptr, ctx.shape[0] if index is None else index.numel())
        )
        if index is not None:
            spread = grad.new_zeros(ctx.shape).index_copy(0, index, spread)
        return None, None, spread, None
