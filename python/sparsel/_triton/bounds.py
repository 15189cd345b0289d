"""The checking and repair of the bags of a lookup."""

import torch
import triton.language as tl
from torch import Tensor

from sparsel._ops.checks import INT64

from .calls import current, kernel, require, vector
from .language import own_steps, report, wide

_FATAL, _WARNING, _IGNORE = range(3)
_BLOCK = 512


@kernel
def check_offsets(
    faults, share, offsets, rows, repairs, record, bags, features, entries, may_repair, check,
    rows_check, BLOCK: tl.constexpr,
):  # fmt: skip
    """One program, as each repair depends on the one before."""
    may_write = (may_repair != 0) & (tl.load(faults) == 0)
    for feature in range(features):
        may_write &= tl.load(rows + feature) >= 0
        if tl.load(rows + feature) < 0:
            report(faults, rows_check, tl.load(rows + feature))
    lanes = tl.arange(0, BLOCK)
    last = tl.load(offsets + bags)
    lowest = tl.load(offsets)
    for done in range(0, bags, BLOCK):
        starts = tl.load(offsets + done + lanes, mask=lanes < bags - done, other=0)
        ends = tl.load(offsets + done + 1 + lanes, mask=lanes < bags - done, other=0)
        lowest = tl.minimum(lowest, tl.min(ends | (ends - starts), 0))
    if (lowest < 0) | (last != entries):
        for at in range(bags + 1):
            found = tl.load(offsets + at)
            is_bad = (found < 0) | (found < tl.load(offsets + tl.maximum(at - 1, 0)))
            if is_bad | (found > entries) | ((found != entries) & (bags == at)):
                report(record, check, found)
        if may_write:
            count = (last != entries).to(tl.int32)
            start = wide(tl.load(offsets))
            level = tl.minimum(tl.maximum(start, 0), entries)
            tl.debug_barrier()
            tl.store(offsets, level.to(offsets.dtype.element_ty))
            for bag in range(bags):
                end = wide(entries)
                if bag < bags - 1:
                    end = wide(tl.load(offsets + bag + 1))
                count += ((start < 0) | (start > end) | (end > entries)).to(tl.int32)
                level = tl.maximum(level, tl.minimum(end, entries))
                start = level
                tl.debug_barrier()
                tl.store(offsets + bag + 1, level.to(offsets.dtype.element_ty))
            tl.store(repairs, count)


@kernel
def check_ids(
    faults, share, offsets, rows, ids, repairs, record, features, batch, entries, may_repair, check,
    BLOCK: tl.constexpr,
):  # fmt: skip
    lanes = tl.arange(0, BLOCK)
    first, end = own_steps(share, tl.where(tl.load(faults) == 0, entries, 0))
    count = entries * 0
    for feature in range(features):
        low = tl.maximum(wide(tl.load(offsets + feature * batch)), first).to(tl.int32)
        high = tl.minimum(wide(tl.load(offsets + (feature + 1) * batch)), end).to(tl.int32)
        bound = tl.load(rows + feature)
        for at in range(low, high, BLOCK):
            tile = tl.load(ids + at + lanes, mask=lanes < high - at, other=-1)
            if (tl.min(tile, 0) < -1) | (tl.max(tile, 0) >= bound):
                # One by one, as a store under a mask of data would rewrite every lane.
                for entry in range(at, tl.minimum(at + BLOCK, high)):
                    found = tl.load(ids + entry)
                    if (found < -1) | (found >= bound):
                        report(record, check, found)
                        count += 1
                        if may_repair != 0:
                            tl.debug_barrier()
                            tl.store(ids + entry, found * 0)
    tl.store(repairs + 1 + tl.program_id(0), count)


def bounds_check_indices(
    rows_per_table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    mode: int,
    warning: Tensor,
    weights: Tensor | None,
    B_offsets: Tensor | None,
) -> None:
    call, rows = current.get(), vector(rows_per_table).long()
    # A warning at once has the position of the first fault, which only the portable path finds.
    require(mode in (_FATAL, _IGNORE) or (mode == _WARNING and not call.waits))
    require(vector(indices) is indices and vector(offsets) is offsets and B_offsets is None)
    require(warning.dtype in INT64 and warning.shape == (1,))
    features, bags, entries = len(rows), len(offsets) - 1, len(indices)
    require(bags > 0 and bags % features == 0)
    require(weights is None or weights.numel() == 0 or weights.shape[:1] == (entries,))
    repairs = rows.new_zeros(1 + -(-entries // call.target.share(entries, 16)), dtype=torch.int32)
    record = {_FATAL: call.faults, _WARNING: call.faults[1:]}.get(mode)
    record = rows.new_zeros(1) if record is None else record
    call.launch(
        check_offsets,
        1,
        *(offsets, rows, repairs, record, bags, features, entries, mode != _FATAL),
        *(call.check("offsets"), call.check("rows_per_table")),
        BLOCK=_BLOCK,
    )
    call.launch(
        check_ids,
        entries,
        *(offsets, rows, indices, repairs, record, features, bags // features, entries),
        *(mode != _FATAL, call.check("indices", IndexError)),
        least=16,
        BLOCK=_BLOCK,
    )
    if mode == _WARNING:
        warning.copy_(repairs.sum(0, keepdim=True))
