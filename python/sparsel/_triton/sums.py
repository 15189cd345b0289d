"""Running sums of integers, and sums of segments. Those that overflow are reported."""

import torch
import triton.language as tl
from torch import Tensor

from sparsel._ops.checks import INDEX_DTYPES

from .calls import current, kernel, pointers, require, vector
from .language import own_rows, report

_SCAN_BLOCK, _SUM_BLOCK = 1024, 64


@kernel
def scan(faults, share, terms, out, count, skip, are_lengths, check, BLOCK: tl.constexpr):
    """One program. With `skip` of 1, a zero comes first."""
    lanes = tl.arange(0, BLOCK)
    carry = tl.sum(tl.zeros([BLOCK], out.dtype.element_ty), 0)
    if skip != 0:
        tl.store(out, carry)
    for done in range(0, count, BLOCK):
        tile = tl.load(terms + done + lanes, mask=lanes < count - done, other=0).to(carry.dtype)
        sums = tl.cumsum(tile, 0) + carry
        # The sign bit is set where a sum has wrapped around.
        faulty = ((sums - tile) ^ sums) & (tile ^ sums) | tile * are_lengths
        if tl.min(faulty, 0) < 0:
            report(faults, check, tl.min(tile, 0) if are_lengths != 0 else tl.max(tile, 0))
        tl.store(out + skip + done + lanes, sums, mask=lanes < count - done)
        carry += tl.sum(tile, 0)


@kernel
def sum_segments(
    faults, share, ptr, values, out, segments, limit, scale, ptr_check, sum_check,
    IS_FLOAT: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    lanes = tl.arange(0, BLOCK)
    first_segment, end_segment = own_rows(ptr, segments, share)
    for segment in range(first_segment, end_segment):
        first, end = tl.load(ptr + segment), tl.load(ptr + segment + 1)
        is_bad = (first < 0) | (end < first) | (end > limit)
        if is_bad:
            report(faults, ptr_check, end)
        stop = tl.where(is_bad, 0, end.to(tl.int32) * scale)
        totals = tl.zeros([BLOCK], tl.float32 if IS_FLOAT else tl.int64)
        highs = totals
        for at in range(tl.where(is_bad, 0, first.to(tl.int32) * scale), stop, BLOCK):
            tile = tl.load(values + at + lanes, mask=lanes < stop - at, other=0).to(totals.dtype)
            totals += tile
            if not IS_FLOAT:
                highs += tile >> 32
        total = tl.sum(totals, 0)
        narrowed = total.to(out.dtype.element_ty)
        if not IS_FLOAT:
            # The high halves cannot wrap, and a true sum exceeds theirs only by the carry.
            if (narrowed != total) | (((total >> 32) - tl.sum(highs, 0)) >> 32 != 0):
                report(faults, sum_check, segment)
        tl.store(out + segment, narrowed)


def running_sums(
    name: str, terms: Tensor, count: int, skip: int, dtype: torch.dtype, are_lengths: bool = False
) -> Tensor:
    call, out = current.get(), terms.new_empty(count + skip, dtype=dtype)
    given = terms, out, count, skip, are_lengths, call.check(name)
    call.launch(scan, 1, *given, BLOCK=_SCAN_BLOCK)
    return out


def complete_cumsum(t_in: Tensor) -> Tensor:
    return running_sums("t_in", vector(t_in), len(t_in), 1, t_in.dtype)


def inclusive_cumsum(t_in: Tensor) -> Tensor:
    return running_sums("t_in", vector(t_in), len(t_in), 0, t_in.dtype)


def exclusive_cumsum(t_in: Tensor) -> Tensor:
    return running_sums("t_in", vector(t_in), len(t_in) - 1, 1, t_in.dtype)


def segment_sum_csr(batch_size: int, csr_seg: Tensor, values: Tensor) -> Tensor:
    call, ptr = current.get(), pointers(csr_seg)
    values = vector(values, (*INDEX_DTYPES, torch.float32))
    require(0 < batch_size < 2**30)
    segments, limit = len(ptr) - 1, len(values) // batch_size
    out = values.new_empty(segments)
    call.launch(
        sum_segments,
        segments + limit,
        *(ptr, values, out, segments, limit, batch_size),
        *(call.check("csr_seg"), call.check("the list of segments whose sum overflows")),
        IS_FLOAT=values.is_floating_point(),
        BLOCK=_SUM_BLOCK,
    )
    return out
