"""Sorts entries by one joint key, and finds those that coincide."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparsel._ops.checks import INT64, NUMBERS
from sparsel._ops.graph.carry import carried

from .calls import current, kernel, require, vector
from .language import own_steps, report

_BLOCK = 1024


@triton.jit
def _checked(ids, left, bound, faults, check, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    found = tl.load(ids + lanes, mask=lanes < left, other=0)
    if tl.min(found, 0) < 0:
        report(faults, check, tl.min(found, 0))
    if tl.max(found, 0) >= bound:
        report(faults, check, tl.max(found, 0))
    return found


@kernel
def join_keys(
    faults, share, row, col, keys, entries, m, n, row_check, col_check, BLOCK: tl.constexpr
):
    lanes = tl.arange(0, BLOCK)
    first, end = own_steps(share, entries)
    for at in range(first, end, BLOCK):
        rows = _checked(row + at, end - at, m, faults, row_check, BLOCK)
        cols = _checked(col + at, end - at, n, faults, col_check, BLOCK)
        dtype = keys.dtype.element_ty
        tl.store(keys + at + lanes, rows.to(dtype) * n + cols.to(dtype), mask=lanes < end - at)


def _sorted(
    row: Tensor, col: Tensor, value: Tensor | None, m: int, n: int
) -> tuple[Tensor, Tensor]:
    call, col = current.get(), vector(col, INT64)
    row, entries = vector(row, INT64, len(col)), len(col)
    require(min(m, n) > 0 and max(m, n) < 2**31)
    if value is not None:
        vector(value, NUMBERS, entries)
    keys = torch.empty_like(col, dtype=torch.int32 if m * n < 2**31 else torch.int64)
    checks = call.check("row", IndexError), call.check("col", IndexError)
    call.launch(join_keys, entries, row, col, keys, entries, m, n, *checks, least=16, BLOCK=_BLOCK)
    keys, order = keys.sort(stable=True)
    return keys, order


def sort_coo(
    row: Tensor, col: Tensor, value: Tensor | None, positions: bool, m: int, n: int
) -> tuple[Tensor, Tensor, Tensor]:
    order = _sorted(row, col, value, m, n)[1]
    moved = carried(value, positions, order, len(col))
    return row.index_select(0, order), col.index_select(0, order), moved


def group_coo(
    row: Tensor, col: Tensor, value: Tensor | None, positions: bool, m: int, n: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    keys, order = _sorted(row, col, value, m, n)
    end = keys.new_ones(1, dtype=torch.bool)
    ptr = torch.cat([end, keys[1:] != keys[:-1], end]).nonzero().flatten()
    firsts, moved = order.index_select(0, ptr[:-1]), carried(value, positions, order, len(col))
    return row.index_select(0, firsts), col.index_select(0, firsts), ptr, moved
