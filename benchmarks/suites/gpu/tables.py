"""Lookups in the tables of the CPU's benchmarks, with batches whose rows outgrow a card's cache."""

from collections.abc import Iterator
from itertools import accumulate

import torch
from torch import Tensor

from benchmarks.inputs.workloads import UNEVEN_MODEL, Workload, even_model
from benchmarks.suites.gpu import Bench, Figure, fbgemm_calls
from benchmarks.suites.gpu.fbgemm_calls import Call
from sparsel._ops.tables import arguments, ops
from sparsel._ops.tables.arguments import FLOAT16, FLOAT32, INT4, INT8, SUM

WORKLOADS = [
    Workload(model, batch, is_zipf)
    for model, batch in (
        (even_model(500_000, 64), 16_384),
        (even_model(125_000, 256), 8192),
        (UNEVEN_MODEL, 65_536),
    )
    for is_zipf in (False, True)
]
ON_DEVICE, ON_HOST = 0, 3  # FBGEMM's placements.
_FORMATS = {"fp32": FLOAT32, "fp16": FLOAT16, "int8": INT8, "int4": INT4}
_ROW_ALIGNMENT = 16  # As TorchRec asks.
_PATTERN_ROWS = 1021


def workloads(bench: Bench) -> list[Workload]:
    return [Workload(even_model(100, 16), 8, is_zipf=True)] if bench.is_trial else WORKLOADS


def report(bench: Bench) -> Iterator[Figure]:
    chosen = calls(workloads(bench), ON_HOST if bench.is_trial else ON_DEVICE)
    yield from fbgemm_calls.report("Table lookups", chosen, bench)


def calls(chosen: list[Workload], placement: int) -> Iterator[Call]:
    for workload in chosen:
        ids, offsets = workload.batches(workload.model.width * 4)[0], workload.offsets()
        distinct = sum(len(own.unique()) for own in ids)
        for name, row_format in _FORMATS.items():
            rows = _stored_rows(sum(workload.model.rows), workload.model.width, row_format)
            if rows.dtype == torch.uint8:
                bags = ids.view(-1).int(), offsets.int()
                operator, given = _serving(workload, rows, row_format, placement, bags)
            else:
                bags = ids.view(-1), offsets
                operator, given = _training(workload, rows, bags)
            data = f"{workload.model.name}, {name}, {workload.ids}"
            row_bytes = arguments.row_bytes(row_format, workload.model.width)
            yield Call(
                operator, data, given, distinct * row_bytes + sum(each.nbytes for each in bags)
            )


def _stored_rows(count: int, width: int, row_format: int) -> Tensor:
    pattern = torch.randn(_PATTERN_ROWS, width)
    if row_format in arguments.DTYPE_OF_FORMAT:
        pattern = pattern.to(arguments.DTYPE_OF_FORMAT[row_format])
    else:
        pattern = ops.quantize_rows(pattern, arguments.ELEMENT_BITS[row_format])
        pattern = torch.nn.functional.pad(pattern, (0, -pattern.size(1) % _ROW_ALIGNMENT))
    return pattern.repeat(count // _PATTERN_ROWS + 1, 1)[:count]


def layout(workload: Workload) -> tuple[Tensor, Tensor, int]:
    """The first rows, the columns, and the width of all features."""
    features, width = len(workload.model.rows), workload.model.width
    first_rows = torch.tensor([0, *accumulate(workload.model.rows)])
    return first_rows, torch.arange(features + 1).int() * width, features * width


def _training(workload: Workload, rows: Tensor, bags: tuple[Tensor, Tensor]) -> tuple[str, tuple]:
    (first_rows, columns, total), width = layout(workload), rows.size(1)
    tables = rows.view(-1), first_rows[:-1] * width, columns, total, width, first_rows
    given = (*tables, len(rows).bit_length(), *bags, SUM, None, None)
    return "dense_embedding_codegen_lookup_function", given


def _serving(
    workload: Workload, rows: Tensor, row_format: int, placement: int, bags: tuple[Tensor, Tensor]
) -> tuple[str, tuple]:
    first_rows, columns, total = layout(workload)
    placements = torch.full_like(columns[1:], placement)
    formats = torch.full_like(placements, row_format, dtype=torch.uint8)
    widths = [workload.model.width * (row_format == each) for each in (INT4, INT8)]
    given = (
        *(rows.view(-1), rows.new_empty(0), placements, first_rows[:-1] * rows.size(1), formats),
        *(columns, total, 0, *widths, 0, 0),
        *(*bags, SUM, None, FLOAT32, None, None, _ROW_ALIGNMENT),
    )
    return "int_nbit_split_embedding_codegen_lookup_function", given
