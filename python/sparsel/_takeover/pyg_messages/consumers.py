"""PyG's `scatter` and `softmax`, of deferred messages and of any other tensor."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from sparsel._ops.graph import passing
from sparsel._ops.graph.messages import OWN_ROW
from sparsel._ops.graph.passing import Detour, shaped
from sparsel._ops.graph.softmax import softmax as softmax_by_ids
from sparsel._ops.library import declare
from sparsel._ops.reduce import MAX, MEAN, MIN, SUM
from sparsel._ops.schemas import Size
from sparsel._ops.segments.by_ids import FEWEST_KEPT, is_scattered, sum_by_ids, sum_by_ids_autograd
from sparsel._ops.segments.ids import AnyIds, any_ids_of, ids_of

from ..declining import declined
from ..pyg_calls import (
    FLOATS,
    SMALL,
    is_compiling,
    is_fewer,
    plain_ids,
    unless_refused,
    why_not_for,
    why_not_now,
)
from ..pyg_errors import name_missing_node
from .calls import current
from .deferred import Deferred
from .rules import Described

# The elements from which describing messages takes less time than writing them. Tests lower it.
FEWEST_ELEMENTS = 1 << 19
# A sum, a mean or a softmax of written rows gains from this many times fewer.
_AT_ONCE = 8

_REDUCTIONS = {"sum": SUM, "add": SUM, "mean": MEAN}
_REDUCTIONS |= {"min": MIN, "amin": MIN, "max": MAX, "amax": MAX}
MISSING_NODE = "an index is out of range"


def why_not_rows(rows: Any, dim: Any, index: Any, leniency: int = 1) -> str | None:
    """For a tensor whose rows along `dim` are read or reduced by `index`."""
    is_written = type(rows) is not Deferred
    if why := (is_written and why_not_for(rows)) or why_not_for(index):
        return why
    shape = rows.shape if is_written else rows.described.shape
    if not shape or type(dim) is not int or dim not in (0, -len(shape)):
        return "the nodes are not the first dimension"
    least = FEWEST_ELEMENTS // (1 if is_compiling() else leniency)
    if is_written and is_fewer(index.numel() * math.prod(shape[1:]), least):
        return SMALL
    if index.dim() != 1 or (index.dtype is not torch.int64 and index.dtype is not torch.int32):
        return "the index is no vector of int32 or int64"
    if (
        is_written
        and not is_compiling()
        and (index.size(0) >= 2**31 or rows.device != index.device)
    ):
        return "there are 2^31 edges or more, or they are on another device"
    dtype = rows.dtype if is_written else rows.described.dtype
    return None if dtype in FLOATS else f"the dtype is {dtype}"


def scatter(
    original: Callable[..., Tensor],
    src: Tensor,
    index: Tensor,
    dim: int = 0,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    plain = plain_ids(index)
    leniency = _AT_ONCE if reduce in ("sum", "add", "mean") else 1
    why = why_not_rows(src, dim, plain, leniency) or why_not_now()
    why = why or (None if reduce in _REDUCTIONS else f"the reduction is {reduce!r}")
    if why is None and (out := _consumed(src, plain, dim_size, _REDUCTIONS[reduce])) is not None:
        return out
    if is_compiling():
        return original(src, index, dim, dim_size, reduce)
    try:
        return declined(why or MISSING_NODE, original, src, index, dim, dim_size, reduce)
    except (IndexError, RuntimeError) as error:
        name_missing_node(error, index, dim_size)
        raise


def fused(src: Deferred, index: Tensor, dim: int, count: int | None, reduce: str) -> Tensor | None:
    """For torch_scatter. None if the messages have to be written."""
    plain = plain_ids(index)
    if why_not_rows(src, dim, plain) or why_not_now() or plain.size(0) == 0:
        return None
    return _consumed(src, plain, count, _REDUCTIONS[reduce])


def softmax(
    original: Callable[..., Tensor],
    src: Tensor,
    index: Tensor | None = None,
    ptr: Tensor | None = None,
    num_nodes: int | None = None,
    dim: int = 0,
) -> Tensor:
    by, count = plain_ids(index), num_nodes
    if ptr is not None:  # Which PyG prefers to the index.
        by, count = _index_of(plain_ids(ptr), src, dim), ptr.numel() - 1
    why = SMALL if by is None else why_not_rows(src, dim, by, _AT_ONCE) or why_not_now()
    if why is None and (out := _consumed(src, by, count, None)) is not None:
        return out
    return declined(why or MISSING_NODE, original, src, index, ptr, num_nodes, dim)


def _index_of(ptr: Tensor, src: Tensor, dim: int) -> Tensor | None:
    if why_not_now() or why_not_for(ptr) or ptr.dim() != 1 or ptr.is_floating_point():
        return None
    if not isinstance(src, Tensor) or src.dim() == 0:
        return None
    if is_fewer(src.numel(), FEWEST_ELEMENTS // _AT_ONCE):
        return None
    if not is_compiling() and (ptr.numel() == 0 or ptr[0] != 0 or ptr[-1] != src.size(0)):
        return None
    return torch.repeat_interleave(ptr.diff(), output_size=src.size(0))


def _consumed(src: Tensor, index: Tensor, count: Any, reduce: int | None) -> Tensor | None:
    """A reduction, or without one a softmax. None if PyG would refuse the call."""
    if is_compiling():
        if src.size(0) != index.size(0):
            return None
        count = int(index.max()) + 1 if count is None else count
        return consume_rows(src, index, count, reduce)
    if src.size(0) != index.size(0) or not (count is None or type(count) is int):
        return None
    consumed = src.to_consume() if type(src) is Deferred else None
    if consumed is None and reduce is not None and _needs_no_kept_grouping(src, reduce):
        row = src.shape[1:]
        table = src if len(row) == 1 else src.reshape(src.size(0), math.prod(row))
        count = int(index.max()) + 1 if count is None else count
        with unless_refused():
            return shaped(sum_by_ids(index, table, count, reduce), row)
        return None
    ids = ids_of(index) if consumed is None else src.base.scope.ids_of(index)  # type: ignore[attr-defined]
    count = ids.bound if count is None else count
    if not ids.bound <= count < 2**31:
        return None
    described, detour = consumed or (_described(src), None)
    return consume(described, detour, ids, count, reduce)


def _needs_no_kept_grouping(src: Tensor, reduce: int) -> bool:
    if 0 < src.size(0) < FEWEST_KEPT:
        return reduce in (SUM, MEAN)
    return reduce == SUM and is_scattered(src) and src.size(0) > 0


@declare()
def consume_rows(src: Tensor, index: Tensor, count: Size, reduce: int | None) -> Tensor:
    """What a compiled graph holds. compiling.py gives it the messages that `src` was made of."""
    if reduce == SUM and is_scattered(src):
        row = src.shape[1:]
        table = src.reshape(src.size(0), math.prod(row))
        return shaped(sum_by_ids_autograd(index, table, count, SUM), row)
    return consume(_described(src), None, any_ids_of(index), count, reduce)


def _described(src: Tensor) -> Described:
    row = tuple(map(int, src.shape[1:]))
    table = src if len(row) == 1 else src.reshape(src.size(0), math.prod(row))
    return Described(passing.rows_of(table), row, src.dtype)


def consume(
    described: Described, detour: Detour | None, ids: AnyIds, count: int, reduce: int | None
) -> Tensor:
    messages, dtype = described.messages, described.dtype
    if reduce is not None:
        out = passing.reduced(messages, ids, count, reduce, dtype, detour)
        is_saved = reduce in (MIN, MAX) and out.requires_grad and len(described.row) != 1
        return shaped(out.clone() if is_saved else out, described.row)
    wide = torch.promote_types(dtype, torch.float32)
    if messages.formula == 0 and messages.operands[0].read == OWN_ROW and detour is None:
        scores = messages.operands[0].table.to(wide)
    else:
        scores = passing.written(messages, messages.width, wide, detour)
    weights = softmax_by_ids(scores, ids, count)
    # PyG's does not save its result, so a program may write to that.
    if weights.requires_grad and current.scope and current.scope.is_all_pygs():
        return weights.to(dtype).view(weights.size(0), *described.row)
    return shaped(weights.to(dtype, copy=weights.requires_grad), described.row)
