"""Gather and reduce over tables, whose rows may be packed."""

import triton
import triton.language as tl
from torch import Tensor

from sparsel._ops.tables.arguments import DTYPE_OF_FORMAT, Bags, Packing, Tables

from .calls import kernel, require
from .language import entries_of, load_tile, own_rows, store_tile
from .layout import (
    BF16,
    F8,
    F16,
    F32,
    FORMAT,
    MEANS,
    Q4,
    Q8,
    ROWS,
    START,
    STRIDE,
    UNPOOLED,
    WIDTH,
    layout_for_gradient,
    layout_of,
    load_row_id,
    place_of,
    word,
)


@triton.jit
def _bytes(row, count, COUNT: tl.constexpr):
    lanes = tl.arange(0, COUNT)
    return tl.load(row + lanes, mask=lanes < count, other=0).to(tl.int32) & 255


@triton.jit
def _joined(parts, BITS: tl.constexpr, COUNT: tl.constexpr):
    """Each pair of neighbours as one number. A packed row need not be aligned."""
    shifts = tl.arange(0, 2) * ((1 << BITS) - 1) + 1
    return tl.sum(tl.reshape(parts, [COUNT, 2]) * shifts[None, :], 1)


@triton.jit
def _halved(codes, BITS: tl.constexpr):
    return tl.interleave(codes & (1 << BITS) - 1, codes >> BITS)


@triton.jit
def _half(bits):
    return bits.to(tl.int16).to(tl.float16, bitcast=True).to(tl.float32)


@triton.jit
def _header(row):
    return _half((tl.load(row).to(tl.int32) & 255) | tl.load(row + 1).to(tl.int32) << 8)


@triton.jit
def _float8(codes, exponent_bits, exponent_bias):
    shift = 7 - exponent_bits
    exponent = (codes & 127) >> shift
    steps = (codes & (1 << shift) - 1) + tl.minimum(exponent, 1) * (1 << shift)
    scale = ((tl.maximum(exponent, 1) - exponent_bias + 127) << 23).to(tl.float32, bitcast=True)
    signed = steps.to(tl.float32) * (1 - 2 * (codes >> 7)).to(tl.float32)
    return signed / (1 << shift).to(tl.float32) * scale


@triton.jit
def _decoded(row, column, left, form, exponent_bits, exponent_bias, BLOCK: tl.constexpr):
    if form == F32:
        pairs = _joined(_bytes(row + 4 * column, 4 * left, 4 * BLOCK), 8, 2 * BLOCK)
        values = _joined(pairs, 16, BLOCK).to(tl.float32, bitcast=True)
    elif (form == F16) | (form == BF16):
        halves = _joined(_bytes(row + 2 * column, 2 * left, 2 * BLOCK), 8, BLOCK)
        values = tl.where(form == F16, _half(halves), (halves << 16).to(tl.float32, bitcast=True))
    elif form == F8:
        values = _float8(_bytes(row + column, left, BLOCK), exponent_bits, exponent_bias)
    else:
        if form == Q8:
            codes = _bytes(row + 4 + column, left, BLOCK)
        elif form == Q4:
            codes = _halved(_bytes(row + 4 + column // 2, (left + 1) // 2, BLOCK // 2), 4)
        else:
            nibbles = _halved(_bytes(row + 4 + column // 4, (left + 3) // 4, BLOCK // 4), 4)
            codes = _halved(nibbles, 2)
        values = codes.to(tl.float32) * _header(row) + _header(row + 2)
    return values


@kernel
def pool(
    faults, share, weights, described, offsets, ids, factors, has_factors, bags, batch, entries,
    size, pooling, offsets_check, id_check, out, exponent_bits, exponent_bias,
    IS_PACKED: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    first_bag, end_bag = own_rows(offsets, bags, share)
    for bag in range(first_bag, end_bag):
        first, end = entries_of(offsets, bag, bags, entries, faults, offsets_check)
        feature = bag // batch
        table = weights + word(described, feature, START)
        rows, stride = word(described, feature, ROWS), word(described, feature, STRIDE)
        width = word(described, feature, WIDTH).to(tl.int32)
        form = word(described, feature, FORMAT).to(tl.int32)
        # Without pooling, each id is a bag of its own.
        length = tl.where(pooling == UNPOOLED, 1, end - first)
        for start in range(first, tl.where(pooling == UNPOOLED, end, first + 1)):
            to = out + place_of(described, bag, start, batch, size, pooling)
            for column in range(0, tl.maximum(width, 1), BLOCK):
                total = tl.zeros([BLOCK], tl.float32)
                for entry in range(start, length + start):
                    row = load_row_id(ids, entry, rows, faults, id_check)
                    if (row >= 0) & (width > 0):
                        if IS_PACKED:
                            term = _decoded(
                                table + row * stride, column, width - column, form, exponent_bits,
                                exponent_bias, BLOCK,
                            )  # fmt: skip
                        else:
                            term = load_tile(table + row * stride + column, width - column, BLOCK)
                        if has_factors != 0:
                            term *= tl.load(factors + entry)
                        total += term
                if pooling == MEANS:
                    total /= tl.maximum(length, 1).to(tl.float32)
                store_tile(to + column, width - column, total, BLOCK)


@kernel
def dot_rows(
    faults, share, weights, described, offsets, ids, factors, has_factors, bags, batch, entries,
    size, pooling, offsets_check, id_check, grad, out, BLOCK: tl.constexpr,
):  # fmt: skip
    first_bag, end_bag = own_rows(offsets, bags, share)
    for bag in range(first_bag, end_bag):
        first, end = entries_of(offsets, bag, bags, entries, faults, offsets_check)
        feature = bag // batch
        table = weights + word(described, feature, START)
        rows, width = word(described, feature, ROWS), word(described, feature, WIDTH).to(tl.int32)
        divisor = tl.where(pooling == MEANS, end - first, 1).to(tl.float32)
        for entry in range(first, end):
            row = load_row_id(ids, entry, rows, faults, id_check)
            given = grad + place_of(described, bag, entry, batch, size, pooling)
            total = tl.zeros([BLOCK], tl.float32)
            for column in range(0, tl.where(row >= 0, width, 0), BLOCK):
                stored = load_tile(table + row * width + column, width - column, BLOCK)
                total += stored * load_tile(given + column, width - column, BLOCK)
            tl.store(out + entry, tl.sum(total, 0) / divisor)


def _lookup(
    tables: Tables, packing: Packing | None, bags: Bags, size: int, result_format: int
) -> Tensor:
    require(result_format in DTYPE_OF_FORMAT)
    layout = layout_of(tables, packing, bags, size)
    out = tables.weights.new_empty(layout.shape(), dtype=DTYPE_OF_FORMAT[result_format])
    float8 = packing[2:] if packing else (0, 0)
    block = 64 if packing else layout.block()  # Decoding takes several times the tile's room.
    layout.launch(pool, out, *float8, IS_PACKED=packing is not None, BLOCK=block)
    return out


def lookup(tables: Tables, bags: Bags, size: int, result_format: int) -> Tensor:
    return _lookup(tables, None, bags, size, result_format)


def lookup_packed(
    tables: Tables, packing: Packing, bags: Bags, size: int, result_format: int
) -> Tensor:
    return _lookup(tables, packing, bags, size, result_format)


def lookup_weights_grad(tables: Tables, bags: Bags, grad: Tensor) -> Tensor:
    layout = layout_for_gradient(tables, bags, grad)
    out = grad.new_empty(layout.entries)
    layout.launch(dot_rows, grad.contiguous(), out, BLOCK=layout.block())
    return out
