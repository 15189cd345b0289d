"""Runs one pass over messages, without gradients: finds the groupings, and picks the kernel."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from ..library import declare
from ..reduce import MEAN, NAMES, SUM, divide_by_lengths
from ..schemas import Size
from ..segments.by_ids import segment_reduce_kernel
from ..segments.ids import AnyIds, Ids, TracedIds, counted, ids_of
from .formulas import Formula, Operation, encoded, evaluated, parts_of
from .messages import (
    FIRST_ROW,
    MAX_STEPS,
    MAX_TABLES,
    OWN_ROW,
    SEGMENT_ROW,
    Encoded,
    reduce_messages,
    spread,
    write_messages,
)
from .spmm import spmm_kernel

# Reading rows of edges in the order of a grouping takes longer than scattering ones this narrow.
_NARROW = 8

Read = AnyIds | int
"""The row that each entry reads: by ids, OWN_ROW or FIRST_ROW."""


class Sink(NamedTuple):
    """`size` segments by `ids`, or without them `size` heads for each entry."""

    ids: AnyIds | None
    size: int
    reduce: int


def is_product(
    formula: Formula, tables: Sequence[Tensor], reads: Sequence[Read], width: int
) -> bool:
    """Whether these are rows with at most a weight each, which is what SpMM reduces."""
    order = parts_of(formula)[0]
    widths = [int(tables[at].size(1)) for at in order]
    return _factors(encoded(formula), widths, [reads[at] for at in order], width) is not None


def _factors(
    steps: list[int], widths: list[int], reads: Sequence[object], width: int
) -> tuple[int, int | None] | None:
    """The table of the rows and that of their weights."""
    if not steps:
        return (0, None) if widths == [width] and reads[0] != FIRST_ROW else None
    if len(steps) == 4 and steps[0] == Operation.MULTIPLY and len(widths) == 2:
        for rows, weights in ((0, 1), (1, 0)):
            is_weight = widths[weights] == 1 and reads[weights] == OWN_ROW
            if is_weight and widths[rows] == width and reads[rows] != FIRST_ROW:
                return rows, weights
    return None


def consume(
    formula: Formula,
    tables: Sequence[Tensor],
    reads: Sequence[Read],
    entries: int,
    width: int,
    sink: Sink,
) -> Tensor:
    order, steps = parts_of(formula)
    if len(order) > MAX_TABLES or len(steps) > MAX_STEPS:  # Only derivatives of a high order.
        return in_aten(formula, tables, reads, entries, width, sink)
    tables, reads = [tables[at] for at in order], [reads[at] for at in order]
    ends = list({id(end): end for end in (sink.ids, *reads) if isinstance(end, AnyIds)}.values())
    numbers = [read if isinstance(read, int) else ends.index(read) for read in reads]
    traced = [end for end in ends if isinstance(end, TracedIds)]
    messages = Encoded(tables, numbers, [e.index for e in traced], encoded(formula), entries, width)
    if traced:
        keys = [end.key for end in traced]
        return pass_messages(messages, keys, sink.ids is not None, sink.size, sink.reduce)
    known = [end for end in ends if isinstance(end, Ids)]
    return _run(messages, known, sink.ids is not None, sink.size, sink.reduce)


def _shapes(messages: Encoded, reduces: bool, size: int) -> Tensor:
    shape = (size, messages.width) if reduces else (messages.entries, size)
    return messages.tables[0].new_empty(shape)


@declare(_shapes, is_native=False, keeps_memory=True)
def pass_messages(
    messages: Encoded, keys: list[Tensor], reduces: bool, size: Size, reduce: int
) -> Tensor:
    """One operator, so that compiled graphs use the kept groupings and never write into them."""
    ends = [ids_of(index, int(key)) for index, key in zip(messages.ids, keys)]
    return _run(messages, ends, reduces, size, reduce)


def _run(messages: Encoded, ends: list[Ids], reduces: bool, size: int, reduce: int) -> Tensor:
    """If it `reduces`, then by the first of the ends."""
    tables, reads, _, steps, entries, width = messages
    for table, read in zip(tables, reads):
        if read >= 0:
            ends[read].check(table.size(0))
    if not reduces:
        return write_messages(messages._replace(ids=[end.values for end in ends]), size)
    by = ends[0]
    by.check(size)
    is_per_entry = any(r == OWN_ROW and t.size(1) == width for t, r in zip(tables, reads))
    if reduce == SUM and is_per_entry and width <= _NARROW and tables[0].element_size() >= 4:
        rows = _run(messages, ends, False, width, SUM) if steps else tables[0]
        return segment_reduce_kernel(by.values, rows, size, SUM)
    ptr, order = by.grouping(size)
    factors = _factors(steps, [table.size(1) for table in tables], reads, width)
    if factors is not None:
        mat, weights = factors
        col = order if reads[mat] == OWN_ROW else by.arranged(ends[reads[mat]])
        if weights is None:
            return spmm_kernel(ptr, col, None, None, tables[mat], reduce)
        return spmm_kernel(ptr, col, *by.weights(tables[weights].squeeze(1)), tables[mat], reduce)

    ids, numbers = [order], {OWN_ROW: 0, FIRST_ROW: FIRST_ROW}
    grouped_reads = []
    for table, read in zip(tables, reads):
        if read >= 0 and ends[read] is by and table.size(0) == size:
            grouped_reads.append(SEGMENT_ROW)
            continue
        if read not in numbers:
            numbers[read] = len(ids)
            ids.append(by.arranged(ends[read]))
        grouped_reads.append(numbers[read])
    grouped = Encoded(tables, grouped_reads, ids, steps, entries, width)
    if reduce == MEAN:
        return divide_by_lengths(reduce_messages(ptr, grouped, SUM), ptr)
    return reduce_messages(ptr, grouped, reduce)


def in_aten(
    formula: Formula,
    tables: Sequence[Tensor],
    reads: Sequence[Read],
    entries: int,
    width: int,
    sink: Sink,
) -> Tensor:
    """`consume` with every row written out, which any of torch's transforms can follow."""
    values = []
    for at in parts_of(formula)[0]:
        table, read = tables[at], reads[at]
        rows = table if isinstance(read, int) else table.index_select(0, _index_of(read))
        values.append(spread(rows, width))
    rows = evaluated(encoded(formula), values).expand(entries, width)
    if sink.ids is None:
        return rows.reshape(entries, sink.size, width // sink.size).sum(2)
    zeros, index = rows.new_zeros(sink.size, width), _index_of(sink.ids).long()
    if sink.reduce == SUM:
        return zeros.index_add(0, index, rows)
    if sink.reduce == MEAN:
        lengths = counted(sink.ids, sink.size).clamp(min=1).unsqueeze(1)
        return zeros.index_add(0, index, rows) / lengths
    index = index.unsqueeze(1).expand(entries, width)
    return zeros.scatter_reduce(0, index, rows, "a" + NAMES[sink.reduce], include_self=False)


def _index_of(ids: AnyIds) -> Tensor:
    if isinstance(ids, TracedIds):
        return ids.index
    return ids.values.clone() if ids.values.is_inference() else ids.values  # Torch may save it.
