"""Reduces values that each name their segment, in any order."""

import math
from typing import Any

import torch
from torch import Tensor

from ..autograd import (
    apply,
    has_values,
    is_transformed,
    needs_gradient,
    save,
    saved,
    skips_absent_gradient,
)
from ..checks import INDEX_DTYPES, check_ids
from ..graph.carry import is_kernel_dtype
from ..graph.spmm import spmm_kernel
from ..library import declare
from ..reduce import MEAN, SUM, reduce_code
from ..saving import is_recorded, saved_as
from ..schemas import Size
from ..tracing import fails
from .cache import grouped_ids
from .grouping import group_ids, saved_group_ids
from .segments import saved_segment_reduce, segment_reduce
from .take import spread_gradient, take_rows_kernel

# As in src/cpu/loops/scatter.h: adding a narrower row takes less time than finding its grouping.
_WIDE = 32
# Fewer ids are grouped again in less time than it takes to keep their grouping.
FEWEST_KEPT = 1 << 15


@declare(lambda table, count: table.new_empty(count, table.size(1)))
def segment_reduce_kernel(segment_ids: Tensor, table: Tensor, count: Size, reduce: int) -> Tensor:
    check_ids("segment_ids", segment_ids, count, INDEX_DTYPES)
    if table.dim() != 2 or table.size(0) != segment_ids.numel():
        raise ValueError(
            f"the shape of data, {list(table.shape)}, must start with that of segment_ids, "
            f"{list(segment_ids.shape)}"
        )
    return spmm_kernel(*group_ids(segment_ids, count), None, None, table, reduce)


def is_scattered(value: Tensor) -> bool:
    """Whether a sum of its rows needs no grouping."""
    return math.prod(value.shape[1:]) < _WIDE and value.dtype in (torch.float32, torch.float64)


def saved_reduce_by_ids(ids: Tensor, value: Tensor, count: int, reduce: str) -> Tensor:
    ptr, order = saved_group_ids(ids, count)
    return saved_segment_reduce(ptr, order, value, reduce)


@saved_as(saved_reduce_by_ids)
def reduce_by_ids(ids: Tensor, value: Tensor, count: int, reduce: str) -> Tensor:
    """Reduces the value[e] with ids[e] = s, for each s below `count`, as `segment_reduce` does."""
    if value.dim() == 0 or ids.dim() != 1:
        raise ValueError(
            f"reduce_by_ids: ids of shape {list(ids.shape)} do not suit a value of shape "
            f"{list(value.shape)}"
        )
    if fails(value.size(0) == ids.size(0)):
        raise ValueError("reduce_by_ids: there must be an id for each value")
    code = reduce_code(reduce)
    if code in (SUM, MEAN) and is_kernel_dtype(value) and not is_transformed():
        if value.dim() == 2:
            return sum_by_ids_autograd(ids, value, count, code)
        table = value.reshape(value.size(0), math.prod(value.shape[1:]))
        return sum_by_ids_autograd(ids, table, count, code).view(count, *value.shape[1:])
    # A compiled graph might write into what the cache gave it.
    is_kept = has_values(ids)
    ptr, order = (
        grouped_ids(ids, count, needs_gradient(value)) if is_kept else group_ids(ids, count)
    )
    return segment_reduce(ptr, order, value, reduce)


@declare()
def sum_by_ids_autograd(ids: Tensor, table: Tensor, count: Size, reduce: int) -> Tensor:
    return sum_by_ids(ids, table, count, reduce)


def sum_by_ids(ids: Tensor, table: Tensor, count: int, reduce: int) -> Tensor:
    """A sum or a mean."""
    return apply(_Sum, ids, table, count, reduce)


def take_by_ids(ids: Tensor, table: Tensor) -> Tensor:
    """table[ids], with checked ids."""
    if is_transformed() or is_recorded() or not is_kernel_dtype(table):
        return table.index_select(0, ids)
    return apply(_Take, ids, table)


def _occurrences(ids: Tensor, count: int) -> Tensor:
    """Of each id below `count`, as a column of floats."""
    is_few = ids.size(0) <= 2**24
    if not isinstance(is_few, bool):  # In a compiled graph, it may depend on data.
        is_few = torch.fx.experimental.symbolic_shapes.guard_or_false(is_few)
    dtype = torch.float32 if is_few else torch.float64
    return segment_reduce_kernel(ids, ids.new_ones(ids.size(0), 1, dtype=dtype), count, SUM)


class _Sum(torch.autograd.Function):
    @staticmethod
    def compute(ids: Tensor, table: Tensor, count: int, reduce: int) -> Tensor:
        if not has_values(ids) or ids.size(0) < FEWEST_KEPT:
            return segment_reduce_kernel(ids, table, count, reduce)
        if not is_scattered(table):
            return spmm_kernel(*grouped_ids(ids, count), None, None, table, reduce)
        sums = segment_reduce_kernel(ids, table, count, SUM)
        return sums if reduce == SUM else sums.div_(_occurrences(ids, count).clamp_(min=1))

    @staticmethod
    def forward(ctx: Any, ids: Tensor, table: Tensor, count: int, reduce: int) -> Tensor:
        save(ctx, ids)
        ctx.set_materialize_grads(False)
        ctx.reduce = reduce
        return _Sum.compute(ids, table, count, reduce)

    @staticmethod
    @skips_absent_gradient
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (ids,) = saved(ctx)
        if ctx.reduce == MEAN:
            grad = (grad / _occurrences(ids, grad.size(0)).clamp_(min=1)).to(grad.dtype)
        return None, spread_gradient(ids, grad), None, None


class _Take(torch.autograd.Function):
    compute = staticmethod(take_rows_kernel)

    @staticmethod
    def forward(ctx: Any, ids: Tensor, table: Tensor) -> Tensor:
        save(ctx, ids)
        ctx.set_materialize_grads(False)
        ctx.count = table.size(0)
        return take_rows_kernel(ids, table)

    @staticmethod
    @skips_absent_gradient
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, sum_by_ids(saved(ctx)[0], grad, ctx.count, SUM)
