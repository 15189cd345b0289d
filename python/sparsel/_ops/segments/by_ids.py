"""Reduces values that each name their segment, in any order."""

import math
from typing import Any

import torch
from torch import Tensor

from ..autograd import apply, has_values, is_transformed, save, saved, skips_absent_gradient
from ..checks import INDEX_DTYPES, check_ids
from ..graph.convert import saved_ind2ptr
from ..graph.spmm import spmm_kernel
from ..library import declare
from ..reduce import MEAN, SUM, reduce_code
from ..saving import saved_as
from ..schemas import Size
from .cache import grouped_ids
from .grouping import group_ids
from .segments import saved_segment_reduce, segment_reduce

# As in src/cpu/loops/scatter.h: adding a narrower row takes less time than finding its grouping.
_WIDE = 32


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
    sorted_ids, order = ids.sort(stable=True)
    return saved_segment_reduce(saved_ind2ptr(sorted_ids, count), order, value, reduce)


@saved_as(saved_reduce_by_ids)
def reduce_by_ids(ids: Tensor, value: Tensor, count: int, reduce: str) -> Tensor:
    """Reduces the value[e] with ids[e] = s, for each s below `count`, as `segment_reduce` does."""
    if value.dim() == 0 or ids.dim() != 1:
        raise ValueError(
            f"reduce_by_ids: ids of shape {list(ids.shape)} do not suit a value of shape "
            f"{list(value.shape)}"
        )
    torch._check_value(
        value.size(0) == ids.size(0), lambda: "reduce_by_ids: there must be an id for each value"
    )
    if reduce_code(reduce) == SUM and is_scattered(value) and not is_transformed():
        width = math.prod(value.shape[1:])
        sums = sum_by_ids_autograd(ids, value.reshape(value.size(0), width), count)
        return sums.view(count, *value.shape[1:])
    # A compiled graph might write into what the cache gave it.
    ptr, order = (grouped_ids if has_values(ids) else group_ids)(ids, count)
    return segment_reduce(ptr, order, value, reduce)


@declare()
def sum_by_ids_autograd(ids: Tensor, table: Tensor, count: Size) -> Tensor:
    return sum_by_ids(ids, table, count, SUM)


def sum_by_ids(ids: Tensor, table: Tensor, count: int, reduce: int) -> Tensor:
    """A sum or a mean in one call, which keeps no grouping."""
    return apply(_Sum, ids, table, count, reduce)


def _occurrences(ids: Tensor, count: int) -> Tensor:
    """Of each id below `count`, as a column of floats."""
    dtype = torch.float32 if ids.size(0) <= 2**24 else torch.float64
    return segment_reduce_kernel(ids, ids.new_ones(ids.size(0), 1, dtype=dtype), count, SUM)


class _Sum(torch.autograd.Function):
    compute = staticmethod(segment_reduce_kernel)

    @staticmethod
    def forward(ctx: Any, ids: Tensor, table: Tensor, count: int, reduce: int) -> Tensor:
        save(ctx, ids)
        ctx.set_materialize_grads(False)
        ctx.reduce = reduce
        return segment_reduce_kernel(ids, table, count, reduce)

    @staticmethod
    @skips_absent_gradient
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (ids,) = saved(ctx)
        if ctx.reduce == MEAN:
            grad = (grad / _occurrences(ids, grad.size(0)).clamp_(min=1)).to(grad.dtype)
        return None, grad.index_select(0, ids), None, None
