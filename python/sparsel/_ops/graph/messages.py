"""The two kernels on messages. include/sparsel/messages.h has their contract."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..checks import INDEX_DTYPES, check_dtype, check_ids, check_pointers, check_shape
from ..chunks import chunks
from ..errors import bad_argument
from ..library import declare
from ..reduce import MAX, MIN, SUM
from ..schemas import Size
from .convert import rows_of
from .formulas import Operation, evaluated
from .spmm import spmm_kernel

OWN_ROW, FIRST_ROW, SEGMENT_ROW = -1, -2, -3
MAX_TABLES, MAX_STEPS = 16, 48


class Encoded(NamedTuple):
    tables: list[Tensor]
    reads: list[int]
    ids: list[Tensor]
    steps: list[int]
    entries: Size
    width: int


def spread(rows: Tensor, width: int) -> Tensor:
    """Repeats each element until the rows have that width, or can be broadcast to it."""
    if rows.size(1) in (1, width):
        return rows
    return rows.unsqueeze(2).expand(-1, -1, width // rows.size(1)).reshape(-1, width)


def _check(messages: Encoded, segments: int | None) -> None:
    tables, reads, ids, steps, entries, width = messages
    if width <= 0:
        raise bad_argument("width", f" must be positive, but is {width}")
    if not tables or len(reads) != len(tables):
        raise bad_argument("reads", f" must have {len(tables)} numbers, but has {len(reads)}")
    check_dtype("tables[0]", tables[0], (torch.float32, torch.float64))
    for each in ids:
        check_shape("ids", each, [entries])
    least = FIRST_ROW if segments is None else SEGMENT_ROW
    for at, (table, read) in enumerate(zip(tables, reads)):
        name, shape = f"tables[{at}]", list(table.shape)
        check_dtype(name, table, (tables[0].dtype,))
        if len(shape) != 2 or shape[1] == 0 or width % shape[1] != 0:
            problem = f" must be a matrix whose width divides {width}, but has shape {shape}"
            raise bad_argument(name, problem)
        if not least <= read < len(ids):
            raise bad_argument("reads", f"[{at}] is {read}, outside [{least}, {len(ids)})")
        if read >= 0:
            check_ids("ids", ids[read], shape[0], (torch.int32,))
        else:
            rows = {OWN_ROW: entries, FIRST_ROW: 1, SEGMENT_ROW: segments or 0}[read]
            check_shape(name, table, [rows, shape[1]])
    _check_steps(steps, len(tables))


def _check_steps(words: Sequence[int], tables: int) -> None:
    if len(words) % 4 != 0:
        raise bad_argument("steps", " must have four numbers for each step")
    for at, (operation, a, b) in enumerate(zip(words[::4], words[1::4], words[2::4])):
        if not 0 <= operation < len(Operation) or min(a, b) < 0 or max(a, b) >= tables + at:
            raise bad_argument("steps", f"[{at}] must be a known operation on earlier values")


def _rows(messages: Encoded, chunk: slice, segment: Tensor | None) -> Tensor:
    values = []
    for table, read in zip(messages.tables, messages.reads):
        ids = messages.ids[read] if read >= 0 else segment
        if read == OWN_ROW:
            table = table[chunk]
        elif read != FIRST_ROW and ids is not None:
            table = table.index_select(0, ids[chunk])
        values.append(spread(table, messages.width))
    return evaluated(messages.steps, values).expand(chunk.stop - chunk.start, messages.width)


def _chunks(messages: Encoded) -> list[slice]:
    values = len(messages.tables) + len(messages.steps) // 4
    return list(chunks(0, messages.entries, messages.width * values))


@declare(lambda ptr, messages: messages.tables[0].new_empty(ptr.numel() - 1, messages.width))
def reduce_messages(ptr: Tensor, messages: Encoded, reduce: int) -> Tensor:
    check_pointers("ptr", ptr, messages.entries, INDEX_DTYPES)
    _check(messages, ptr.numel() - 1)
    if reduce not in (SUM, MIN, MAX):
        raise bad_argument("reduce", f" must be sum, min or max, but is {reduce}")
    segment = rows_of(ptr, messages.entries)
    out = messages.tables[0].new_zeros(ptr.numel() - 1, messages.width)
    for chunk in _chunks(messages):
        first, end = int(segment[chunk.start]), int(segment[chunk.stop - 1]) + 1
        bounds = ptr[first : end + 1].clamp(chunk.start, chunk.stop) - chunk.start
        part = spmm_kernel(bounds, None, None, None, _rows(messages, chunk, segment), reduce)
        if int(ptr[first]) < chunk.start:  # The first row began in an earlier chunk.
            both = torch.stack([out[first], part[0]])
            part[:1] = spmm_kernel(ptr.new_tensor([0, 2]), None, None, None, both, reduce)
        out[first:end] = part
    return out


@declare(lambda messages, heads: messages.tables[0].new_empty(messages.entries, heads))
def write_messages(messages: Encoded, heads: int) -> Tensor:
    _check(messages, None)
    if heads <= 0 or messages.width % heads != 0:
        raise bad_argument("heads", f" must divide {messages.width}, but is {heads}")
    out = messages.tables[0].new_empty(messages.entries, heads)
    for chunk in _chunks(messages):
        out[chunk] = _rows(messages, chunk, None).unflatten(1, (heads, -1)).sum(2)
    return out
