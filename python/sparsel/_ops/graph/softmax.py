"""Softmax over the entries that share an id, in one kernel or as passes over messages."""

from typing import Any

import torch
from torch import Tensor

from ..autograd import apply, release, save, saved, skips_absent_gradient
from ..backends import native_libraries
from ..library import declare
from ..reduce import MAX, SUM
from ..segments.ids import AnyIds, Ids
from .formulas import Formula, Operation, step, times
from .passing import Messages, combined, gathered, reduced, rows_of, written

_IS_NATIVE = "CPU" in native_libraries("softmax_rows")
# From this many, a segment that holds a good part of all is worth the passes, which share it.
_WORTH_THREADS = 1 << 18


@declare(lambda table: table.new_empty(table.shape), on_host=True)
def softmax_rows(ptr: Tensor, order: Tensor, table: Tensor) -> Tensor:  # type: ignore[empty-body]
    """Each segment at once, while it is in the cache."""


def softmax(scores: Tensor, ids: AnyIds, count: int) -> Tensor:
    """Of each column of float32 or float64, with 1e-16 added to each sum. It saves its result."""
    return apply(_Softmax, scores, ids, count)


def _of(formula: Formula, *parts: Messages) -> Messages:
    return combined(formula, parts, parts[0].entries, parts[0].width)


class _Softmax(torch.autograd.Function):
    @staticmethod
    def compute(scores: Tensor, ids: AnyIds, count: int) -> Tensor:
        if isinstance(ids, Ids) and _IS_NATIVE and scores.is_cpu and scores.dtype is torch.float32:
            ids.check(count)
            ptr, order = ids.grouping(ids.bound)
            if scores.numel() < _WORTH_THREADS or 4 * int(ptr.diff().max()) <= order.size(0):
                return softmax_rows(ptr, order, scores)
        given, dtype = rows_of(scores), scores.dtype
        highest = gathered(reduced(given, ids, count, MAX, dtype), ids, given.entries)
        power = step(Operation.EXP, step(Operation.SUBTRACT, 0, 1))
        powers = rows_of(written(_of(power, given, highest), given.width, dtype))
        shares = (reduced(powers, ids, count, SUM, dtype) + 1e-16).reciprocal()
        weights = _of(times(0, 1), powers, gathered(shares, ids, given.entries))
        return written(weights, given.width, dtype)

    @staticmethod
    def forward(ctx: Any, scores: Tensor, ids: AnyIds, count: int) -> Tensor:
        out = _Softmax.compute(scores, ids, count)
        save(ctx, out)
        ctx.set_materialize_grads(False)
        ctx.ids, ctx.count = ids, count
        return out

    @staticmethod
    @skips_absent_gradient
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        weights, incoming = rows_of(saved(ctx)[0]), rows_of(grad)
        ids = ctx.ids
        release(ctx, "ids")
        means = reduced(_of(times(0, 1), weights, incoming), ids, ctx.count, SUM, grad.dtype)
        excess = times(0, step(Operation.SUBTRACT, 1, 2))
        terms = _of(excess, weights, incoming, gathered(means, ids, weights.entries))
        return written(terms, weights.width, grad.dtype), None, None
