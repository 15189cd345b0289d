"""Gather and reduce: sparse times dense, segment reductions, and the sampled product."""

import torch
import triton.language as tl
from torch import Tensor

from sparsel._ops.reduce import MAX, MEAN, MIN, SUM

from .calls import current, dense, kernel, pointers, require, vector
from .indices import grouped
from .language import beats, entries_of, load_id, load_tile, own_rows, store_tile, wide
from .targets import block_for


@kernel
def gather_reduce(
    faults, share, ptr, col, value, order, mat, out, arg, rows, entries, batches, n, width,
    has_col, has_value, has_order, has_arg, variant, ptr_check, col_check, order_check,
    IS_EXTREME: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """The `variant` makes a mean of a sum, and a minimum of a maximum."""
    sign = tl.where(variant != 0, -1.0, 1.0)
    first_row, end_row = own_rows(ptr, rows, share)
    for row in range(first_row, end_row):
        first, end = entries_of(ptr, row, rows, entries, faults, ptr_check)
        for batch in range(batches):
            for column in range(0, width, BLOCK):
                total = tl.zeros([BLOCK], tl.float32)
                winner = tl.zeros([BLOCK], tl.int32) + entries
                for entry in range(first, end):
                    source = tl.cast(entry, tl.int32)
                    place = source
                    if has_col != 0:
                        source = load_id(col, entry, n, faults, col_check)
                    if has_order != 0:
                        place = load_id(order, entry, entries, faults, order_check)
                    if (source >= 0) & (place >= 0):
                        at = (wide(batch) * n + source) * width + column
                        term = load_tile(mat + at, width - column, BLOCK)
                        if has_value != 0:
                            term *= tl.load(value + place).to(tl.float32)
                        if IS_EXTREME:
                            # Ties are those of the rounded products.
                            term = term.to(mat.dtype.element_ty).to(tl.float32)
                            wins = beats(term * sign, total * sign) | (winner == entries)
                            total = tl.where(wins, term, total)
                            winner = tl.where(wins, tl.cast(entry, tl.int32), winner)
                        else:
                            total += term
                to = (wide(batch) * rows + row) * width + column
                if IS_EXTREME:
                    if has_arg != 0:
                        store_tile(arg + to, width - column, winner, BLOCK)
                elif variant != 0:
                    total /= tl.maximum(end - first, 1).to(tl.float32)
                store_tile(out + to, width - column, total, BLOCK)


@kernel
def gather_dot(
    faults, share, ptr, col, left, right, out, rows, entries, batches, n, width, ptr_check,
    col_check, BLOCK: tl.constexpr,
):  # fmt: skip
    first_row, end_row = own_rows(ptr, rows, share)
    for row in range(first_row, end_row):
        first, end = entries_of(ptr, row, rows, entries, faults, ptr_check)
        for entry in range(first, end):
            source = load_id(col, entry, n, faults, col_check)
            total = tl.zeros([BLOCK], tl.float32)
            for batch in range(tl.where(source >= 0, batches, 0)):
                x = left + (wide(batch) * rows + row) * width
                y = right + (wide(batch) * n + source) * width
                for column in range(0, width, BLOCK):
                    xs = load_tile(x + column, width - column, BLOCK)
                    total += xs * load_tile(y + column, width - column, BLOCK)
            tl.store(out + entry, tl.sum(total, 0).to(out.dtype.element_ty))


def _reduce(
    rowptr: Tensor,
    col: Tensor | None,
    value: Tensor | None,
    order: Tensor | None,
    mat: Tensor,
    reduce: int,
    has_arg: bool = False,
) -> tuple[Tensor, Tensor]:
    require(reduce in ((MIN, MAX) if has_arg else (SUM, MEAN, MIN, MAX)))
    call, ptr, table = current.get(), pointers(rowptr), dense(mat)
    rows, (batches, n, width) = len(ptr) - 1, table.shape
    ids = ptr if col is None else vector(col)
    entries = n if col is None else len(ids)
    weights = table if value is None else vector(value, (mat.dtype,), entries)
    require(order is None or value is not None)
    places = ids if order is None else vector(order, length=entries)
    if places.dtype != ids.dtype:
        ids, places = ids.long(), places.long()
    out = mat.new_empty([*mat.shape[:-2], rows, width])
    arg = ptr.new_empty(out.shape) if has_arg else ptr
    call.launch(
        gather_reduce,
        rows + entries,
        *(ptr, ids, weights, places, table, out, arg, rows, entries, batches, n, width),
        *(col is not None, value is not None, order is not None, has_arg, reduce in (MEAN, MIN)),
        *(call.check("rowptr"), call.check("col", IndexError), call.check("order", IndexError)),
        IS_EXTREME=reduce in (MIN, MAX),
        BLOCK=block_for(width),
    )
    return out, arg


def spmm(
    rowptr: Tensor,
    col: Tensor | None,
    value: Tensor | None,
    order: Tensor | None,
    mat: Tensor,
    reduce: int,
) -> Tensor:
    return _reduce(rowptr, col, value, order, mat, reduce)[0]


def spmm_with_arg(
    rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: int
) -> tuple[Tensor, Tensor]:
    return _reduce(rowptr, col, value, None, mat, reduce, has_arg=True)


def extremes_by_pointers(rowptr: Tensor, table: Tensor, reduce: int) -> tuple[Tensor, Tensor]:
    require(table.dim() == 2)
    return _reduce(rowptr, None, None, None, table, reduce, has_arg=True)


def segment_reduce(segment_ids: Tensor, table: Tensor, count: int, reduce: int) -> Tensor:
    require(table.dim() == 2 and dense(table).size(1) == segment_ids.numel() and reduce <= MAX)
    ptr, order = grouped("segment_ids", segment_ids, count)
    return _reduce(ptr, order, None, None, table, reduce)[0]


def sddmm(rowptr: Tensor, col: Tensor, left: Tensor, right: Tensor) -> Tensor:
    call, ptr, ids, table = current.get(), pointers(rowptr), vector(col), dense(right)
    rows, (batches, n, width) = len(ptr) - 1, table.shape
    require(left.shape == (*right.shape[:-2], rows, width))
    out = torch.empty_like(ids, dtype=right.dtype)
    call.launch(
        gather_dot,
        rows + len(ids),
        *(ptr, ids, dense(left, (right.dtype,)), table, out, rows, len(ids), batches, n, width),
        *(call.check("rowptr"), call.check("col", IndexError)),
        BLOCK=block_for(width),
    )
    return out
