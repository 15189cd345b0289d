"""Reads and checks the metadata of a lookup on the device. Nothing here leads outside an array."""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparsel._ops.tables.arguments import (
    BFLOAT16,
    FLOAT8,
    FLOAT16,
    FLOAT32,
    FORMAT_OF_DTYPE,
    INT2,
    INT4,
    INT8,
    MEAN,
    NONE,
    SUM,
    Bags,
    Packing,
    Tables,
    result_shape,
)

from .calls import current, halves, kernel, pointers, require, vector
from .language import joined, own_steps, report, wide
from .targets import block_for

# The words of a feature's description. One that is refused has no rows and no width.
START, ROWS, STRIDE, WIDTH, COLUMN, FORMAT, OWNER, WORDS = map(tl.constexpr, range(8))
F32, F16, BF16, F8, Q8, Q4, Q2 = map(
    tl.constexpr, (FLOAT32, FLOAT16, BFLOAT16, FLOAT8, INT8, INT4, INT2)
)
MEANS, UNPOOLED = tl.constexpr(MEAN), tl.constexpr(NONE)


@triton.jit
def _is_used(offsets, columns, feature, batch):
    has_ids = tl.load(offsets + (feature + 1) * batch) > tl.load(offsets + feature * batch)
    return has_ids & (tl.load(columns + feature + 1) > tl.load(columns + feature))


@triton.jit
def _row_bytes(form, width):
    bits = tl.where(form == F32, 32, tl.where((form == F16) | (form == BF16), 16, 8))
    bits = tl.where(form == Q4, 4, tl.where(form == Q2, 2, bits))
    return (width * bits + 7) // 8 + tl.where((form >= Q8) & (form <= Q2), 4, 0)


@kernel
def describe(
    faults, share, starts, columns, first_rows, formats, offsets, high, low, described, features,
    batch, size, pooling, has_first_rows, alignment, check,
):  # fmt: skip
    """Tables are packed if there is an `alignment`. `high` and `low` are the weights' size."""
    first, end = own_steps(share, features)
    for feature in range(first, end):
        elements = joined(high, low)
        start, first_row = tl.load(starts + feature), tl.load(first_rows + feature)
        column = tl.load(columns + feature)
        width = tl.load(columns + feature + 1) - column
        # Features that share a table repeat its start, so a table ends at the next larger one.
        next_start, owner = elements, tl.cast(feature, tl.int32)
        next_row = tl.maximum(tl.load(first_rows + features * has_first_rows), first_row)
        for other in range(features):
            other_start, other_row = tl.load(starts + other), tl.load(first_rows + other)
            if other_start > start:
                next_start = tl.minimum(next_start, other_start)
            if (other_row > first_row) & ((next_row == first_row) | (other_row < next_row)):
                next_row = other_row
            if (other_start == start) & (owner > other):
                owner = tl.where(_is_used(offsets, columns, other, batch), other, owner)

        is_bad = (width < 0) | (width > 1 << 24) | (column < 0) | (start < 0) | (start > elements)
        is_bad = is_bad | ((column != 0) & (wide(feature) == 0))
        if pooling == UNPOOLED:
            is_bad = is_bad | (width != size)
        else:
            is_last = feature == features - 1
            is_bad = is_bad | (column > size - width) | (is_last & (column + width != size))
        stride = tl.where(is_bad, 0, width.to(tl.int32))
        form = stride * 0
        if alignment > 0:
            form = tl.load(formats + feature).to(tl.int32)
            is_bad = is_bad | (form > F8)
            stride = (_row_bytes(form, stride) + alignment - 1) // alignment * alignment
        rows = (next_start - start) // tl.maximum(stride, 1) + (wide(stride == 0) << 62)
        if has_first_rows != 0:
            has_ids = tl.load(offsets + (feature + 1) * batch) > tl.load(offsets + feature * batch)
            is_bad = is_bad | (first_row < 0) | (tl.load(first_rows + features) < 0)
            is_bad = is_bad | ((next_row - first_row > rows) & has_ids)
            rows = tl.minimum(rows, next_row - first_row)
        if is_bad:
            report(faults, check, feature)
        words, kept = described + feature * WORDS, 1 - wide(is_bad)
        tl.store(words + START, start * kept)
        tl.store(words + ROWS, rows * kept)
        tl.store(words + STRIDE, wide(stride))
        tl.store(words + WIDTH, width * kept)
        tl.store(words + COLUMN, column * kept)
        tl.store(words + FORMAT, wide(form))
        tl.store(words + OWNER, wide(owner))


@triton.jit
def word(described, feature, WHICH: tl.constexpr):
    return tl.load(described + feature * WORDS + WHICH)


@triton.jit
def load_row_id(ids, entry, rows, faults, check):
    """Negative if it pads, or once it is reported."""
    found = tl.load(ids + entry).to(tl.int64)
    if (found < -1) | (found >= rows):
        report(faults, check, found)
        found = found | -1
    return found


@triton.jit
def place_of(described, bag, entry, batch, size, pooling):
    """Where the entry's row of the result starts."""
    place = wide(entry) * size
    if pooling != UNPOOLED:
        place = wide(bag % batch) * size + word(described, bag // batch, COLUMN)
    return place


class Layout(NamedTuple):
    """Its first fields are parameters of the kernels that walk the bags."""

    weights: Tensor
    described: Tensor
    offsets: Tensor
    ids: Tensor
    factors: Tensor
    has_factors: bool
    bags: int
    batch: int
    entries: int
    size: int
    pooling: int
    offsets_check: int
    id_check: int

    def shape(self) -> list[int]:
        return [self.entries if self.pooling == NONE else self.batch, self.size]

    def block(self) -> int:
        return block_for(self.size // (1 if self.pooling == NONE else self.bags // self.batch))

    def launch(self, walker: Any, *args: Any, **constants: Any) -> None:
        current.get().launch(walker, self.bags + self.entries, *self, *args, **constants)


def layout_of(tables: Tables, packing: Packing | None, bags: Bags, size: int) -> Layout:
    call, weights = current.get(), tables.weights
    require(weights.dtype in ((torch.uint8,) if packing else FORMAT_OF_DTYPE))
    require(weights.dim() == 1 and len(weights) > 0 and 0 < size < 2**30)
    require(not bags.variable and bags.pooling in (SUM, MEAN, NONE))
    starts, ids, offsets = vector(tables.starts).long(), vector(bags.ids), pointers(bags.offsets)
    features, count = len(starts), len(offsets) - 1
    require(count % features == 0)
    columns = vector(tables.columns, length=features + 1).long()
    first_rows = starts
    if tables.first_rows is not None:
        first_rows = vector(tables.first_rows, length=features + 1).long()
    factors = call.faults.view(torch.float32)
    if bags.sample_weights is not None:
        factors = vector(bags.sample_weights, (torch.float32,), len(ids))
    formats, alignment = call.faults.view(torch.uint8), 0
    if packing:
        formats, alignment = (
            vector(packing.formats, (torch.uint8,), features),
            packing.row_alignment,
        )
        require(1 <= alignment <= 1 << 20)
        require(1 <= packing.exponent_bits <= 7 and 0 <= packing.exponent_bias < 127)

    described, batch = starts.new_empty(features, WORDS.value), count // features
    call.launch(
        describe,
        features,
        *(starts, columns, first_rows, formats, offsets, *halves(len(weights))),
        *(described, features, batch, size),
        *(bags.pooling, tables.first_rows is not None, alignment, call.check("the list of tables")),
        least=0,
    )
    return Layout(
        *(weights.contiguous(), described, offsets, ids, factors, bags.sample_weights is not None),
        *(count, batch, len(ids), size, bags.pooling),
        *(call.check("offsets"), call.check("ids", IndexError)),
    )


def layout_for_gradient(tables: Tables, bags: Bags, grad: Tensor) -> Layout:
    require(grad.dtype == torch.float32 and grad.dim() == 2 and bags.offsets.dim() == 1)
    require(list(grad.shape) == result_shape(tables.starts, bags, grad.size(1)))
    return layout_of(tables, None, bags, grad.size(1))
