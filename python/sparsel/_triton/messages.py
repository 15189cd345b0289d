"""Gather and reduce, of a formula over tables.

The formula is a constant of the kernel: a program for a stack of tiles, which the compiler unrolls.
A tile is [heads, columns of a head], so that a factor for each head is one contiguous load.
"""

import struct
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparsel._ops.graph.formulas import Operation
from sparsel._ops.graph.messages import FIRST_ROW, OWN_ROW, SEGMENT_ROW, Encoded
from sparsel._ops.reduce import MAX, MIN, SUM

from .calls import current, dense, kernel, pointers, require, vector
from .language import beats, entries_of, expm1, load_id, own_rows, own_steps, wide
from .targets import block_for

_TABLES, _NUMBERS, _DEPTH, _LONGEST = 6, 4, 6, 96
_BINARY = tl.constexpr(0b11_1100_1111)  # A bit for each Operation with two operands.
_NUMBERED = {Operation.SCALE, Operation.SHIFT, Operation.LEAK}

# An instruction is a byte: an Operation or _PUSH, and above it which number or table.
_PUSH = tl.constexpr(16)
# A table's form is a byte too: one of these, and above it which of five rows an entry reads.
_UNUSED, _FULL, _PER_HEAD, _SCALAR = map(tl.constexpr, range(4))
_ROWS = {OWN_ROW: 2, FIRST_ROW: 3, SEGMENT_ROW: 4}
_SUMS, _EXTREMES, _ELEMENTS, _HEAD_SUMS = map(tl.constexpr, range(4))


@triton.jit
def _read(
    table, first, second, entry, segment, head, column, heads, span, FORM: tl.constexpr,
    HEADS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    row = wide((first, second, entry, 0, segment)[FORM // 4])
    down, across = tl.arange(0, HEADS), tl.arange(0, BLOCK)
    if FORM % 4 == _UNUSED:
        tile = tl.zeros([HEADS, BLOCK], tl.float32)
    elif FORM % 4 == _SCALAR:
        tile = tl.full([HEADS, BLOCK], 1, tl.float32) * tl.load(table + row)
    elif FORM % 4 == _PER_HEAD:
        factors = tl.load(table + row * heads + head + down, mask=down < heads - head, other=0.0)
        tile = tl.broadcast_to(factors[:, None], [HEADS, BLOCK])
    else:
        corner = table + (row * heads + head) * span + column
        is_inside = (down[:, None] < heads - head) & (across[None, :] < span - column)
        tile = tl.load(corner + down[:, None] * span + across[None, :], mask=is_inside, other=0.0)
    return tile


@triton.jit
def _applied(a, b, p, OPERATION: tl.constexpr):
    """As include/sparsel/messages.h numbers them. A unary one takes `b`."""
    if OPERATION == 0:
        result = a + b
    elif OPERATION == 1:
        result = a - b
    elif OPERATION == 2:
        result = a * b
    elif OPERATION == 3:
        result = a / b
    elif OPERATION == 4:
        result = b * p
    elif OPERATION == 5:
        result = b + p
    elif OPERATION == 6:
        result = tl.where(a == b, 1.0, 0.0)
    elif OPERATION == 7:
        result = tl.where(a <= 0, 0.0, b)
    elif OPERATION == 8:
        result = tl.where(a > 0, 0.0, b)
    elif OPERATION == 9:
        result = tl.where(a > 0, b, b * p)
    elif OPERATION == 10:
        result = tl.exp(b)
    elif OPERATION == 11:
        result = expm1(b)
    elif OPERATION == 12:
        result = 1 / (1 + tl.exp(-b))
    elif OPERATION == 13:
        shrunk = expm1(-2 * tl.abs(b))
        result = tl.where(b < 0, shrunk, -shrunk) / (2 + shrunk)
    elif OPERATION == 14:
        result = tl.erf(b)
    else:
        # The quotient undoes the rounding of 1 + small.
        small = tl.exp(-tl.abs(b))
        kept = (1 + small) - 1
        result = tl.where(b > 0, b, 0.0) + tl.where(
            kept == 0, small, tl.log(1 + kept) * small / kept
        )
    return result


@triton.jit
def _step(s0, s1, s2, s3, s4, s5, pushed, p, OPERATION: tl.constexpr):
    if OPERATION == _PUSH:
        s0, s1, s2, s3, s4, s5 = pushed, s0, s1, s2, s3, s4
    else:
        s0 = _applied(s1, s0, p, OPERATION)
        if _BINARY >> OPERATION & 1:
            s1, s2, s3, s4 = s2, s3, s4, s5
    return s0, s1, s2, s3, s4, s5


@triton.jit
def _message(
    t0, t1, t2, t3, t4, t5, p0, p1, p2, p3, i, j, entry, segment, head, column, heads, span,
    PROGRAM: tl.constexpr, LENGTH: tl.constexpr, FORMS: tl.constexpr, H: tl.constexpr,
    B: tl.constexpr,
):  # fmt: skip
    x0 = _read(t0, i, j, entry, segment, head, column, heads, span, FORMS & 255, H, B)
    x1 = _read(t1, i, j, entry, segment, head, column, heads, span, FORMS >> 8 & 255, H, B)
    x2 = _read(t2, i, j, entry, segment, head, column, heads, span, FORMS >> 16 & 255, H, B)
    x3 = _read(t3, i, j, entry, segment, head, column, heads, span, FORMS >> 24 & 255, H, B)
    x4 = _read(t4, i, j, entry, segment, head, column, heads, span, FORMS >> 32 & 255, H, B)
    x5 = _read(t5, i, j, entry, segment, head, column, heads, span, FORMS >> 40 & 255, H, B)
    s0, s1, s2, s3, s4, s5 = x0, x0, x0, x0, x0, x0
    for at in tl.static_range(0, 8 * LENGTH, 8):
        s0, s1, s2, s3, s4, s5 = _step(
            s0, s1, s2, s3, s4, s5, (x0, x1, x2, x3, x4, x5)[PROGRAM >> at + 5 & 7],
            (p0, p1, p2, p3)[PROGRAM >> at + 5 & 3], PROGRAM >> at & 31,
        )  # fmt: skip
    return s0


@kernel
def pass_messages(
    faults, share, ptr, out, rows, variant, ptr_check, ids0, ids1, t0, t1, t2, t3, t4, t5,
    p0, p1, p2, p3, bound0, bound1, entries, heads, span, id_check,
    PROGRAM: tl.constexpr, LENGTH: tl.constexpr, FORMS: tl.constexpr, HEADS: tl.constexpr,
    BLOCK: tl.constexpr, SINK: tl.constexpr,
):  # fmt: skip
    """Messages that are written are rows of one entry. A bound of 0 means that there are no ids."""
    down, across = tl.arange(0, HEADS), tl.arange(0, BLOCK)
    sign = tl.where(variant != 0, -1.0, 1.0)
    if SINK >= _ELEMENTS:
        first_row, end_row = own_steps(share, rows)
    else:
        first_row, end_row = own_rows(ptr, rows, share)
    for row in range(first_row, end_row):
        if SINK >= _ELEMENTS:
            first, end = tl.cast(row, tl.int32), tl.cast(row, tl.int32) + 1
        else:
            first, end = entries_of(ptr, row, rows, entries, faults, ptr_check)
        for head in range(0, heads, HEADS):
            sums = tl.zeros([HEADS], tl.float32)
            for column in range(0, span, BLOCK):
                total = tl.zeros([HEADS, BLOCK], tl.float32)
                for entry in range(first, end):
                    i, j = bound0, bound1
                    if bound0 > 0:
                        i = load_id(ids0, entry, bound0, faults, id_check)
                    if bound1 > 0:
                        j = load_id(ids1, entry, bound1, faults, id_check)
                    if (i >= 0) & (j >= 0):
                        term = _message(
                            t0, t1, t2, t3, t4, t5, p0, p1, p2, p3, i, j, entry, row, head, column,
                            heads, span, PROGRAM, LENGTH, FORMS, HEADS, BLOCK,
                        )  # fmt: skip
                        if SINK == _EXTREMES:
                            wins = beats(term * sign, total * sign) | (first == entry)
                            total = tl.where(wins, term, total)
                        elif SINK == _ELEMENTS:
                            total = term
                        else:
                            total += term
                is_inside = (down[:, None] < heads - head) & (across[None, :] < span - column)
                if SINK == _HEAD_SUMS:
                    sums += tl.sum(tl.where(is_inside, total, 0.0), 1)
                else:
                    corner = out + (wide(row) * heads + head) * span + column
                    tl.store(corner + down[:, None] * span + across[None, :], total, is_inside)
            if SINK == _HEAD_SUMS:
                tl.store(out + wide(row) * heads + head + down, sums, down < heads - head)


def _compiled(words: list[int], tables: int) -> tuple[list[int], list[float]]:
    """The instructions, and their numbers. A step that is used twice is listed twice, and merged
    again by the compiler."""
    require(len(words) % 4 == 0)
    program: list[int] = []
    numbers: list[int] = []

    def emit(value: int, depth: int) -> None:
        require(depth < _DEPTH and len(program) < _LONGEST)
        if value < tables:
            return program.append(_PUSH.value | value << 5)
        operation, a, b, bits = words[4 * (value - tables) :][:4]
        emit(a, depth)
        if _BINARY.value >> operation & 1:
            emit(b, depth + 1)
        if operation in _NUMBERED and bits not in numbers:
            numbers.append(bits)
        program.append(operation | (numbers.index(bits) if operation in _NUMBERED else 0) << 5)

    for at, (operation, a, b) in enumerate(zip(words[::4], words[1::4], words[2::4], strict=True)):
        require(0 <= operation < len(Operation) and 0 <= min(a, b) <= max(a, b) < tables + at)
    emit(tables + len(words) // 4 - 1, 0)
    require(len(numbers) <= _NUMBERS)
    padded = struct.pack(f"{_NUMBERS}q", *numbers, *[0] * (_NUMBERS - len(numbers)))
    return program, list(struct.unpack(f"{_NUMBERS}d", padded))


def _launch(
    messages: Encoded, ptr: Tensor | None, out: Tensor, heads: int, sink: Any, variant: bool = False
) -> Tensor:
    """`heads` is 0 unless the sink needs so many."""
    tables, reads, ids, steps, entries, width = messages
    require(len(tables) == len(reads) and len(tables) <= _TABLES and len(ids) <= 2)
    require(all(table.dim() == 2 for table in tables) and 0 < entries < 2**30)
    tables = [dense(table, (torch.float32,))[0] for table in tables]
    ids = [vector(each, (torch.int32,), entries) for each in ids]
    call, rows = current.get(), entries if ptr is None else len(ptr) - 1
    splits = {table.size(1) for table in tables} - {1, width} | {heads} - {0}
    require(len(splits) <= 1 and width % (heads := max(splits, default=1)) == 0)

    forms, bounds = [], [0, 0]
    lengths = {OWN_ROW: entries, FIRST_ROW: 1} | ({} if ptr is None else {SEGMENT_ROW: rows})
    for table, read in zip(tables, reads, strict=True):
        require(0 <= read < len(ids) or lengths.get(read) == len(table))
        if read >= 0:
            bounds[read] = min(bounds[read] or len(table), len(table))
        shape = {1: _SCALAR, width: _FULL}.get(table.size(1), _PER_HEAD)
        forms.append(shape.value + 4 * _ROWS.get(read, read))
    program, numbers = _compiled(steps, len(tables))
    ids += [call.faults.view(torch.int32)] * 2
    call.launch(
        pass_messages,
        rows if ptr is None else rows + entries,
        *(call.faults if ptr is None else ptr, out, rows, variant, call.check("ptr"), *ids[:2]),
        *(*(tables * _TABLES)[:_TABLES], *numbers, *bounds, entries, heads, width // heads),
        call.check("ids", IndexError),
        PROGRAM=int.from_bytes(program, "little"),
        LENGTH=len(program),
        FORMS=int.from_bytes(forms, "little"),
        HEADS=1 if heads == 1 else 8,
        BLOCK=block_for(width) if heads == 1 else 32,
        SINK=sink.value,
    )
    return out


def reduce_messages(ptr: Tensor, messages: Encoded, reduce: int) -> Tensor:
    require(reduce in (SUM, MIN, MAX) and messages.width > 0 and messages.tables)
    ptr = pointers(ptr)
    out = messages.tables[0].new_empty(len(ptr) - 1, messages.width)
    return _launch(messages, ptr, out, 0, _SUMS if reduce == SUM else _EXTREMES, reduce == MIN)


def write_messages(messages: Encoded, heads: int) -> Tensor:
    require(min(heads, messages.width, messages.entries) > 0 and messages.tables)
    out = messages.tables[0].new_empty(messages.entries, heads)
    if heads == messages.width:
        return _launch(messages, None, out, 0, _ELEMENTS)
    return _launch(messages, None, out, heads, _HEAD_SUMS)
