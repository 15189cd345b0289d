"""Between ids and pointers, and the groupings that torch's sort gives with them."""

import torch
import triton.language as tl
from torch import Tensor

from sparsel._ops.checks import INT64, NUMBERS
from sparsel._ops.graph.carry import carried

from .calls import current, kernel, pointers, require, vector
from .language import entries_of, fill, load_id, own_rows, own_steps, report

_BLOCK = 64


@kernel
def find_starts(faults, share, ids, ptr, entries, size, id_check, order_check, BLOCK: tl.constexpr):
    """Each entry writes the pointers since the id before it, and one more entry the rest."""
    first, end = own_steps(share, entries + 1)
    before = load_id(ids, tl.maximum(first - 1, 0), size, faults, id_check)
    before = tl.where(first == 0, -1, before)
    for entry in range(first, end):
        segment = size
        if entry < entries:
            segment = load_id(ids, entry, size, faults, id_check)
        if (segment >= 0) & (segment < before):
            report(faults, order_check, segment)
        fill(ptr + before + 1, segment - before, entry, BLOCK)
        before = segment


@kernel
def expand_rows(faults, share, ptr, out, rows, entries, check, BLOCK: tl.constexpr):
    first_row, end_row = own_rows(ptr, rows, share)
    for row in range(first_row, end_row):
        first, end = entries_of(ptr, row, rows, entries, faults, check)
        fill(out + first, end - first, row, BLOCK)


def _starts(name: str, ids: Tensor, size: int) -> Tensor:
    require(0 < size < 2**30)
    call, ptr = current.get(), ids.new_empty(size + 1, dtype=torch.int64)
    checks = call.check(name, IndexError), call.check(name)
    call.launch(find_starts, len(ids) + 1, ids, ptr, len(ids), size, *checks, BLOCK=_BLOCK)
    return ptr


def _rows(name: str, ptr: Tensor, entries: int) -> Tensor:
    require(0 < entries < 2**30)
    call, out, rows = current.get(), ptr.new_empty(entries), len(ptr) - 1
    call.launch(
        expand_rows, rows + entries, ptr, out, rows, entries, call.check(name), BLOCK=_BLOCK
    )
    return out


def grouped(name: str, ids: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`group_ids`, with an int64 order."""
    ascending, order = vector(ids).sort(stable=True)
    return _starts(name, ascending, count), order


def ind2ptr(ind: Tensor, size: int) -> Tensor:
    return _starts("ind", vector(ind, INT64), size)


def ptr2ind(ptr: Tensor, entries: int) -> Tensor:
    return _rows("ptr", pointers(vector(ptr, INT64)), entries)


def group_ids(ids: Tensor, count: int) -> tuple[Tensor, Tensor]:
    ptr, order = grouped("ids", ids, count)
    return ptr, order.int()


def transpose(
    rowptr: Tensor, col: Tensor, value: Tensor | None, positions: bool, n: int, int32: bool
) -> tuple[Tensor, Tensor, Tensor]:
    entries, dtype = len(vector(col)), torch.int32 if int32 else torch.int64
    value = None if value is None else vector(value, NUMBERS, entries)
    ptr = pointers(rowptr)
    colptr, order = grouped("col", col, n)
    row = _rows("rowptr", ptr, entries).index_select(0, order).to(dtype)
    return colptr, row, carried(value, positions, order.to(dtype), entries)
