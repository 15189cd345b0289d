"""Softmax and the statistics of segments. TorchScript compiles these, to ATen's operators alone."""

import math

import torch
from torch import Tensor

from ..allocate import copied
from ..autograd import has_values
from ..checks import INDEX_DTYPES, check_ids
from ..errors import reported_as
from ..graph.softmax import softmax as softmax_of_rows
from ..library import declare
from ..reduce import widened
from ..saving import saved_as
from ..schemas import Size
from .along import ByIndex, as_size, count_of
from .ids import Ids, any_ids_of
from .scatter import (
    ARGUMENT_NAMES,
    broadcast,
    extreme_values,
    needs_aten,
    saved_lengths,
    saved_zeros,
    scatter_sum,
)


def _saved_highest(src: Tensor, index: Tensor, dim: int, count: int | None) -> Tensor:
    ids = broadcast(index.long(), src, dim)
    zeros = saved_zeros(src, index, dim, count)
    return zeros.scatter_reduce(dim, ids, src, "amax", include_self=False)


def _saved_spread(results: Tensor, src: Tensor, index: Tensor, dim: int) -> Tensor:
    return results.gather(dim, broadcast(index.long(), src, dim))


def _saved_softmax(src: Tensor, index: Tensor, dim: int, count: int | None) -> Tensor:
    highest = _saved_highest(src.detach(), index, dim, count)
    powers = (src - _saved_spread(highest, src, index, dim)).exp()
    sums = scatter_sum(powers, index, dim, None, highest.size(dim))
    return powers / _saved_spread(sums, src, index, dim)


@declare()
def highest_along(src: Tensor, index: Tensor, dim: int, count: Size | None) -> Tensor:
    if needs_aten(src):
        return _saved_highest(src, index, dim, count)
    return extreme_values(ByIndex(index, src.shape, dim, count), src, "max")


@declare()
def softmax_along(src: Tensor, index: Tensor, dim: int, count: Size | None) -> Tensor:
    if needs_aten(src) or (has_values(src) and src.numel() == 0):
        return _saved_softmax(src, index, dim, count)
    segments = ByIndex(index, src.shape, dim, count)
    table = segments.as_table(src)
    ids = any_ids_of(segments.ids)
    if isinstance(ids, Ids) and ids.bound > segments.all_segments:
        check_ids("index", segments.ids, segments.all_segments, INDEX_DTYPES)
    weights = softmax_of_rows(table, ids, segments.all_segments)
    # A program may write to the result, which the gradient needs.
    return segments.shaped(
        copied(weights) if weights.requires_grad else weights, src, src.size(dim)
    )


_reported_highest = reported_as("scatter", highest_along, **ARGUMENT_NAMES)
_reported_softmax = reported_as("scatter_softmax", softmax_along, **ARGUMENT_NAMES)


@saved_as(_saved_highest)
def _highest(src: Tensor, index: Tensor, dim: int, count: int | None) -> Tensor:
    return _reported_highest(src, index, dim, as_size(count))


@saved_as(_saved_softmax)
def _softmax(src: Tensor, index: Tensor, dim: int, count: int | None) -> Tensor:
    # A compiled graph may not learn a size inside an operator, unless the result has it.
    return _reported_softmax(src, index, dim, count_of(index) if count is None else as_size(count))


@saved_as(_saved_spread)
@declare()
def spread_along(results: Tensor, src: Tensor, index: Tensor, dim: int) -> Tensor:
    if needs_aten(src):
        return _saved_spread(results, src, index, dim)
    return ByIndex(index, src.shape, dim, results.size(dim)).spread(results)


def _floats(name: str, src: Tensor) -> Tensor:
    if not src.is_floating_point():
        raise ValueError(f"{name}: src must hold floats")
    return widened(src)


def softmax(src: Tensor, index: Tensor, dim: int, count: int | None) -> Tensor:
    return _softmax(_floats("scatter_softmax", src), index, dim, count).to(src.dtype)


def log_softmax(src: Tensor, index: Tensor, dim: int, count: int | None, eps: float) -> Tensor:
    wide = _floats("scatter_log_softmax", src)
    highest = _highest(wide.detach(), index, dim, count)
    shift = highest.masked_fill(highest == -math.inf, 0)  # A slot that is all masked stays so.
    below = wide - spread_along(shift, src, index, dim)
    sums = scatter_sum(below.exp(), index, dim, None, highest.size(dim))
    return (below - spread_along((sums + eps).log(), src, index, dim)).to(src.dtype)


def logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int,
    out: Tensor | None,
    count: int | None,
    eps: float,
    includes_out: bool,
) -> Tensor:
    """An empty segment gives 0, or keeps what `out` holds."""
    wide = _floats("scatter_logsumexp", src)
    highest = _highest(wide.detach(), index, dim, count if out is None else out.size(dim))
    is_empty = saved_lengths(src, index, dim, highest.size(dim)) == 0
    if out is not None:
        if includes_out:
            highest = torch.maximum(highest, out.detach())
    # Shifting by an infinity would give NaN, and the logarithm of 0 a gradient of NaN.
    is_finite = highest.isfinite()
    shift = highest.masked_fill(~is_finite, 0)
    powers = (wide - spread_along(shift, src, index, dim)).exp()
    sums = scatter_sum(powers, index, dim, None, highest.size(dim))
    if out is not None:
        if includes_out:
            sums = sums + (out - shift).exp()
    logs = (sums.masked_fill(is_empty | ~is_finite, 1) + eps).log() + highest
    if out is None:
        return logs.masked_fill(is_empty, 0).to(src.dtype)
    return out.copy_(out.where(is_empty, logs.to(out.dtype)))


def std(
    src: Tensor,
    index: Tensor,
    dim: int,
    out: Tensor | None,
    count: int | None,
    unbiased: bool,
    eps: float,
) -> Tensor:
    """`out` gains the sums of squares, and takes part in them. `eps` joins each divisor."""
    wide = _floats("scatter_std", src)
    sums = scatter_sum(wide, index, dim, None, count if out is None else out.size(dim))
    lengths = saved_lengths(src, index, dim, sums.size(dim)).to(wide.dtype)
    deviations = wide - spread_along(sums / lengths.clamp(min=1), src, index, dim)
    squares = scatter_sum(deviations * deviations, index, dim, None, sums.size(dim))
    if out is not None:
        squares = squares + out
        out.copy_(squares)
    variance = squares / ((lengths - int(unbiased)).clamp(min=1) + eps)
    is_zero = variance == 0  # Where the root has no gradient.
    return variance.masked_fill(is_zero, 1).sqrt().masked_fill(is_zero, 0).to(src.dtype)
