"""Reduces runs of values: the gather-and-reduce loop without weights."""

import math
from typing import Any

import torch
from torch import Tensor

from ..autograd import apply, is_transformed, needs_gradient, save, saved, skips_absent_gradient
from ..graph.carry import is_kernel_dtype
from ..graph.convert import ptr2ind
from ..graph.gather import saved_reduce_runs
from ..graph.spmm import spmm_autograd, spmm_kernel
from ..library import declare
from ..reduce import MEAN, PRODUCT, SUM, divide_by_lengths, reduce_code, widened
from ..saving import saved_as
from .take import spread_gradient


def saved_segment_reduce(ptr: Tensor, index: Tensor | None, value: Tensor, reduce: str) -> Tensor:
    items = widened(value if index is None else value.index_select(0, index))
    reduced = saved_reduce_runs(ptr, items.unsqueeze(-1).flatten(1), reduce, value.dtype)[0]
    return reduced.view([reduced.size(0)] + list(value.shape[1:]))


@saved_as(saved_segment_reduce)
def segment_reduce(ptr: Tensor, index: Tensor | None, value: Tensor, reduce: str) -> Tensor:
    """Reduces value[index[ptr[i]:ptr[i + 1]]] for each i. Empty segments give 0, or 1 for "mul".

    Without an index, the segments are runs of `value`.
    """
    if value.dim() == 0:
        raise ValueError("segment_reduce: value must have a dimension, but is a scalar")
    return segment_reduce_autograd(ptr, index, value, reduce_code(reduce))


@declare()
def segment_reduce_autograd(
    ptr: Tensor, index: Tensor | None, value: Tensor, reduce: int
) -> Tensor:
    if value.is_complex():
        if reduce == PRODUCT:
            return saved_segment_reduce(ptr, index, value, "mul")
        if reduce not in (SUM, MEAN):
            raise ValueError(f"segment_reduce: values of dtype {value.dtype} have no min or max")
        parts = torch.view_as_real(value.resolve_conj())
        return torch.view_as_complex(segment_reduce_autograd(ptr, index, parts, reduce))
    if not is_kernel_dtype(value):
        return segment_reduce_autograd(ptr, index, widened(value), reduce).to(value.dtype)

    table = value.reshape(value.size(0), math.prod(value.shape[1:]))
    if (reduce in (SUM, MEAN) and not is_transformed()) or not needs_gradient(value):
        out = apply(_Reduce, ptr, index, table, reduce)
    else:
        ids = torch.arange(value.size(0), device=value.device) if index is None else index
        out = spmm_autograd(ptr, ids, None, table, reduce)
    return out.view(out.size(0), *value.shape[1:])


class _Reduce(torch.autograd.Function):
    """Sums and means. A value is read once, so the gradient needs no transpose."""

    @staticmethod
    def compute(ptr: Tensor, index: Tensor | None, table: Tensor, reduce: int) -> Tensor:
        return spmm_kernel(ptr, index, None, None, table, reduce)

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
        entries = ctx.shape[0] if index is None else index.numel()
        spread = spread_gradient(ptr2ind(ptr.long(), entries), grad)
        if index is not None:
            spread = grad.new_zeros(ctx.shape).index_copy(0, index.long(), spread)
        return None, None, spread, None
