"""The gradients of min and max, where the winning entry gets it all."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparsel._ops.checks import INT64

from .calls import current, dense, kernel, pointers, require, vector
from .indices import grouped
from .language import entries_of, load_id, load_tile, own_rows, own_steps, report, store_tile, wide
from .targets import block_for


@kernel
def mark_winners(
    faults, share, arg, row_of, lines, rows, width, entries, check, BLOCK: tl.constexpr
):
    """Gives each entry that has won anywhere its row. All else goes to a spare element."""
    lanes = tl.arange(0, BLOCK)
    first, end = own_steps(share, lines)
    for line in range(first, end):
        row = tl.zeros([BLOCK], tl.int32) + tl.cast(line, tl.int32) % rows
        for column in range(0, width, BLOCK):
            at = arg + wide(line) * width + column
            found = tl.load(at + lanes, mask=lanes < width - column, other=0)
            lowest, highest = tl.min(found, 0), tl.max(found, 0)
            if lowest < 0:
                report(faults, check, lowest)
            elif highest > entries:
                report(faults, check, highest)
            else:
                tl.store(
                    row_of + tl.where(lanes < width - column, found.to(tl.int32), entries), row
                )


@triton.jit
def _wins(arg, left, entry, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    return tl.load(arg + lanes, mask=lanes < left, other=-1).to(tl.int32) == entry


@kernel
def dot_where_won(
    faults, share, col, row_of, arg, grad, mat, out, entries, batches, rows, n, width, check,
    BLOCK: tl.constexpr,
):  # fmt: skip
    first, end = own_steps(share, entries)
    for entry in range(first, end):
        source = load_id(col, entry, n, faults, check)
        row = tl.load(row_of + entry)
        total = tl.zeros([BLOCK], tl.float32)
        for batch in range(tl.where((source >= 0) & (row >= 0), batches, 0)):
            for column in range(0, width, BLOCK):
                at = (wide(batch) * rows + row) * width + column
                given = mat + (wide(batch) * n + source) * width + column
                term = load_tile(grad + at, width - column, BLOCK)
                term *= load_tile(given, width - column, BLOCK)
                total += tl.where(_wins(arg + at, width - column, entry, BLOCK), term, 0.0)
        tl.store(out + entry, tl.sum(total, 0))


@kernel
def sum_where_won(
    faults, share, ptr, order, row_of, value, arg, grad, out, entries, batches, rows, n, width,
    has_value, ptr_check, order_check, BLOCK: tl.constexpr,
):  # fmt: skip
    first_source, end_source = own_rows(ptr, n, share)
    for source in range(first_source, end_source):
        first, end = entries_of(ptr, source, n, entries, faults, ptr_check)
        for batch in range(batches):
            for column in range(0, width, BLOCK):
                total = tl.zeros([BLOCK], tl.float32)
                for slot in range(first, end):
                    entry = load_id(order, slot, entries, faults, order_check)
                    row = tl.load(row_of + tl.maximum(entry, 0))
                    if (entry >= 0) & (row >= 0):
                        at = (wide(batch) * rows + row) * width + column
                        term = load_tile(grad + at, width - column, BLOCK)
                        if has_value != 0:
                            term *= tl.load(value + entry)
                        total += tl.where(_wins(arg + at, width - column, entry, BLOCK), term, 0.0)
                to = (wide(batch) * n + source) * width + column
                store_tile(out + to, width - column, total, BLOCK)


def _marked(arg: Tensor, grad: Tensor, entries: int) -> tuple[Tensor, Tensor, Tensor]:
    require(arg.shape == grad.shape)
    call, arg, grad = current.get(), dense(arg, INT64), dense(grad, (torch.float32,))
    batches, rows, width = arg.shape
    require(batches * rows < 2**30)
    row_of = arg.new_full([entries + 1], -1, dtype=torch.int32)
    sizes = batches * rows, rows, width, entries
    call.launch(
        mark_winners, sizes[0], arg, row_of, *sizes, call.check("arg", IndexError), BLOCK=64
    )
    return row_of, arg, grad


def extreme_value_grad(col: Tensor, arg: Tensor, grad: Tensor, mat: Tensor) -> Tensor:
    call, ids, table = current.get(), vector(col, INT64), dense(mat, (torch.float32,))
    batches, n, width = table.shape
    require(grad.dim() == mat.dim() and mat.shape == (*grad.shape[:-2], n, grad.size(-1)))
    out = grad.new_empty(len(ids))
    call.launch(
        dot_where_won,
        len(ids),
        *(ids, *_marked(arg, grad, len(ids)), table, out, len(ids), batches, grad.size(-2), n),
        *(width, call.check("col", IndexError)),
        BLOCK=block_for(width),
    )
    return out


def extreme_mat_grad(
    col: Tensor, value: Tensor | None, arg: Tensor, grad: Tensor, n: int
) -> Tensor:
    return extreme_mat_grad_by_column(*grouped("col", vector(col, INT64), n), value, arg, grad)


def extreme_mat_grad_by_column(
    colptr: Tensor, order: Tensor, value: Tensor | None, arg: Tensor, grad: Tensor
) -> Tensor:
    call, ptr, order = current.get(), pointers(colptr), vector(order)
    n, entries = len(ptr) - 1, len(order)
    weights = None if value is None else vector(value, (torch.float32,), entries)
    row_of, args, grads = _marked(arg, grad, entries)
    batches, rows, width = grads.shape
    out = grad.new_empty([*grad.shape[:-2], n, width])
    call.launch(
        sum_where_won,
        n + entries,
        *(ptr, order, row_of, grads if weights is None else weights, args, grads, out, entries),
        *(batches, rows, n, width, weights is not None),
        *(call.check("colptr"), call.check("order", IndexError)),
        BLOCK=block_for(width),
    )
    return out
