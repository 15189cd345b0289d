"""Checks a lookup's arguments, and works out where each table lies and each bag's row goes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from ..checks import (
    INDEX_DTYPES,
    check_dtype,
    check_pointers,
    check_shape,
    check_size,
    check_vector,
    first_true,
)
from ..chunks import chunks
from ..graph.convert import rows_of
from .arguments import (
    ELEMENT_BITS,
    FORMAT_OF_DTYPE,
    MEAN,
    NONE,
    SUM,
    Bags,
    Packing,
    Tables,
    result_shape,
    row_bytes,
)

_MAX_WIDTH = 1 << 24
_MAX_ROW_ALIGNMENT = 1 << 20


class Block(NamedTuple):
    """Consecutive bags of one feature, whose results lie evenly spaced."""

    first_bag: int
    end_bag: int
    out_start: int
    out_stride: int


@dataclass
class Feature:
    number: int
    row_format: int
    start: int
    width: int
    stride: int  # In elements of the weights.
    entries: range
    rows: int = 0
    blocks: list[Block] = field(default_factory=list)


class Chunk(NamedTuple):
    """Some entries of a block."""

    entries: slice
    bags: Tensor  # The bag of each entry, counted within the block.


class Uses(NamedTuple):
    """For each entry: its row, where its result starts, and how the row was scaled."""

    ids: Tensor
    out_starts: Tensor
    divisors: Tensor
    weights: Tensor


class Layout:
    """Without pooling, each id counts as a bag."""

    def __init__(self, tables: Tables, packing: Packing | None, bags: Bags, size: int) -> None:
        _check_arguments(tables, packing, bags)
        check_size("size", size)
        self.bags = bags
        self.shape = result_shape(tables.starts, bags, size)
        self._first_bags = _first_bags(bags, tables.starts.numel())
        self.features = self._read_features(tables, packing)
        _count_rows(self.features, tables)
        self._ptr = bags.offsets.long()
        if bags.variable:
            self._place_variable(size)
        elif bags.pooling == NONE:
            self._place_unpooled(size)
        else:
            self._place_pooled(size)
        for feature in self.features:
            self._check_ids(feature)
        self._bag_of_entry = rows_of(self._ptr, bags.ids.numel())

    def results(self, out: Tensor, feature: Feature, block: Block) -> Tensor:
        """The block's part of a contiguous result or of its gradient, as a matrix."""
        size = (block.end_bag - block.first_bag, feature.width)
        start = out.storage_offset() + block.out_start
        return out.as_strided(size, (block.out_stride, 1), start)

    def chunks(self, feature: Feature, block: Block) -> Iterator[Chunk]:
        first, end = int(self._ptr[block.first_bag]), int(self._ptr[block.end_bag])
        for entries in chunks(first, end, feature.width):
            yield Chunk(entries, self._bag_of_entry[entries] - block.first_bag)

    def uses(self, block: Block) -> Uses:
        first, end = int(self._ptr[block.first_bag]), int(self._ptr[block.end_bag])
        bag, weights = self._bag_of_entry[first:end], self.bags.sample_weights
        ones = bag.new_ones(end - first, dtype=torch.float32)
        return Uses(
            self.bags.ids[first:end].long(),
            (bag - block.first_bag) * block.out_stride + block.out_start,
            (self._ptr[bag + 1] - self._ptr[bag]).float() if self.bags.pooling == MEAN else ones,
            ones if weights is None else weights[first:end],
        )

    def divided(self, results: Tensor, block: Block) -> Tensor:
        """For a mean, each of a block's rows divided by the length of its bag."""
        if self.bags.pooling != MEAN:
            return results
        lengths = self._ptr[block.first_bag : block.end_bag + 1].diff()
        return results / lengths.clamp(min=1).unsqueeze(1)

    def weighted(self, rows: Tensor, chunk: Chunk) -> Tensor:
        weights = self.bags.sample_weights
        return rows if weights is None else rows * weights[chunk.entries].unsqueeze(1)

    def _read_features(self, tables: Tables, packing: Packing | None) -> list[Feature]:
        columns = tables.columns.tolist()
        check_pointers("columns", tables.columns, columns[-1], INDEX_DTYPES)
        firsts = self.bags.offsets[self._first_bags].tolist()
        formats = packing.formats.tolist() if packing else None
        features = []
        for at, start in enumerate(tables.starts.tolist()):
            name, width = f"the table of feature {at}", columns[at + 1] - columns[at]
            row_format = formats[at] if formats else FORMAT_OF_DTYPE[tables.weights.dtype]
            if row_format not in ELEMENT_BITS:
                raise ValueError(f"{name} has type {row_format}, which is no row format")
            if width > _MAX_WIDTH:
                raise ValueError(f"{name} has width {width}, but the limit is {_MAX_WIDTH}")
            if not 0 <= start <= tables.weights.numel():
                raise ValueError(
                    f"{name} starts at {start}, but weights has {tables.weights.numel()} elements"
                )
            stride = width
            if packing:
                stride = row_bytes(row_format, width)
                stride += -stride % packing.row_alignment
            entries = range(firsts[at], firsts[at + 1])
            features.append(Feature(at, row_format, start, width, stride, entries))
        return features

    def _add(self, feature: Feature, block: Block) -> None:
        if block.end_bag > block.first_bag and feature.width > 0:
            feature.blocks.append(block)

    def _place_pooled(self, size: int) -> None:
        column = 0
        for feature, first, end in zip(self.features, self._first_bags, self._first_bags[1:]):
            self._add(feature, Block(first, end, column, size))
            column += feature.width
        if column != size:
            raise ValueError(f"the widths add up to {column}, but the result's is given as {size}")

    def _place_unpooled(self, size: int) -> None:
        for feature in self.features:
            if feature.width != size:
                raise ValueError(
                    f"without pooling every table must have width {size}, "
                    f"but that of feature {feature.number} has {feature.width}"
                )
            first, end = feature.entries.start, feature.entries.stop
            self._add(feature, Block(first, end, first * size, size))
        self._ptr = torch.arange(self.bags.ids.numel() + 1, device=self._ptr.device)

    def _place_variable(self, size: int) -> None:
        rank_bags, out_starts = (part.tolist() for part in self.bags.variable[1:])
        _check_span("out_starts", out_starts, size)
        for feature, bags in zip(self.features, rank_bags):
            at, width = feature.number, feature.width
            base = self._first_bags[at]
            count = self._first_bags[at + 1] - base
            _check_span(f"rank_bags[{at}]", bags, count)
            for rank, (first, end) in enumerate(pairwise(bags)):
                if not first <= end <= count:
                    raise ValueError(
                        f"rank_bags[{at}] must ascend to {count}, but has {end} after {first}"
                    )
                place = rank * len(self.features) + at
                start, following = out_starts[place : place + 2]
                if start < 0 or following - start != (end - first) * width:
                    raise ValueError(
                        f"out_starts gives rank {rank} of feature {at} the elements {start} to "
                        f"{following}, but it has {end - first} bags of width {width}"
                    )
                self._add(feature, Block(base + first, base + end, start, width))

    def _check_ids(self, feature: Feature) -> None:
        ids = self.bags.ids[feature.entries.start : feature.entries.stop].long()
        at = first_true((ids < -1) | (ids >= feature.rows))
        if at is not None:
            raise IndexError(
                f"ids[{feature.entries[at]}] is {int(ids[at])}, "
                f"but the table of feature {feature.number} has {feature.rows} rows"
            )


def layout_for_gradient(tables: Tables, bags: Bags, grad: Tensor) -> Layout:
    check_dtype("grad", grad, (torch.float32,))
    if grad.dim() == 0:
        raise ValueError("grad must not be a scalar")
    layout = Layout(tables, None, bags, grad.size(-1))
    check_shape("grad", grad, layout.shape)
    return layout


def _check_span(name: str, ptr: list[int], last: int) -> None:
    if (ptr[0], ptr[-1]) != (0, last):
        raise ValueError(f"{name} must run from 0 to {last}, but runs from {ptr[0]} to {ptr[-1]}")


def _check_arguments(tables: Tables, packing: Packing | None, bags: Bags) -> None:
    check_vector("weights", tables.weights, (torch.uint8,) if packing else tuple(FORMAT_OF_DTYPE))
    check_vector("starts", tables.starts, INDEX_DTYPES)
    features = tables.starts.numel()
    if features == 0:
        raise ValueError("starts must not be empty")
    check_vector("columns", tables.columns, INDEX_DTYPES, features + 1)
    if tables.first_rows is not None:
        check_vector("first_rows", tables.first_rows, INDEX_DTYPES, features + 1)
    if packing:
        _check_packing(packing, features)
    check_vector("ids", bags.ids, INDEX_DTYPES)
    check_pointers("offsets", bags.offsets, bags.ids.numel(), INDEX_DTYPES)
    if bags.pooling not in (SUM, MEAN, NONE):
        raise ValueError("pooling must be sum (0), mean (1) or none (2)")
    if bags.sample_weights is not None:
        check_dtype("the sample weights", bags.sample_weights, (torch.float32,))
        check_shape("the sample weights", bags.sample_weights, list(bags.ids.shape))


def _check_packing(packing: Packing, features: int) -> None:
    formats, alignment, bits, bias = packing
    check_vector("formats", formats, (torch.uint8,), features)
    if not 1 <= alignment <= _MAX_ROW_ALIGNMENT:
        raise ValueError(
            f"row_alignment must be from 1 to {_MAX_ROW_ALIGNMENT}, but is {alignment}"
        )
    if not (1 <= bits <= 7 and 0 <= bias < 127):
        raise ValueError(
            f"float8 needs 1 to 7 exponent bits and a bias from 0 to 126, but has {bits} and {bias}"
        )


def _first_bags(bags: Bags, features: int) -> list[int]:
    count = bags.offsets.numel() - 1
    if not bags.variable:
        if count % features != 0:
            raise ValueError(
                f"offsets has {count} bags, no multiple of the {features} features of the tables"
            )
        return [count // features * at for at in range(features + 1)]
    if len(bags.variable) != 3:
        raise ValueError("a variable batch is described by three tensors")
    if bags.pooling == NONE:
        raise ValueError("a variable batch must be pooled")
    first_bags, rank_bags, out_starts = bags.variable
    check_vector("first_bags", first_bags, INDEX_DTYPES, features + 1)
    check_pointers("first_bags", first_bags, count, INDEX_DTYPES)
    check_dtype("rank_bags", rank_bags, INDEX_DTYPES)
    if rank_bags.dim() != 2 or rank_bags.size(0) != features or rank_bags.size(1) == 0:
        raise ValueError(
            f"rank_bags must have shape [{features}, ranks + 1], but has {list(rank_bags.shape)}"
        )
    check_vector("out_starts", out_starts, INDEX_DTYPES, (rank_bags.size(1) - 1) * features + 1)
    return first_bags.tolist()


def _distances_to_next(values: list[int], last: int) -> dict[int, int]:
    """To the next larger value, since features that share a table repeat one."""
    ascending = sorted(set(values))
    return {value: following - value for value, following in zip(ascending, [*ascending[1:], last])}


def _count_rows(features: list[Feature], tables: Tables) -> None:
    sizes = _distances_to_next([feature.start for feature in features], tables.weights.numel())
    for feature in features:
        feature.rows = sizes[feature.start] // feature.stride if feature.stride else 2**63 - 1
    if tables.first_rows is None:
        return
    first_rows = tables.first_rows.tolist()
    if min(first_rows) < 0:
        raise ValueError(f"first_rows holds {min(first_rows)}")
    counts = _distances_to_next(first_rows, max(first_rows))
    for feature, first_row in zip(features, first_rows):
        room, feature.rows = feature.rows, counts[first_row]
        # A table without rows cannot be told from the one after it, but then it has no ids either.
        if feature.rows > room and feature.entries:
            raise ValueError(
                f"the table of feature {feature.number} has {feature.rows} rows, "
                f"but weights has room for {room}"
            )
