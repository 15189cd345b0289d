"""Gather and reduce in ATen's operators: what the portable products and the saved ones share.

The former work through the entries in chunks. The latter hold a row for each entry.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..checks import INDEX_DTYPES, NUMBERS, check_dtype, check_ids, check_pointers, check_vector
from ..chunks import chunks
from ..reduce import divide_by_lengths, product_dtype, widened
from .convert import saved_ptr2ind


def product_shape(mat: Tensor, rows: int) -> list[int]:
    if mat.dim() < 2:
        raise ValueError(f"mat must have at least 2 dimensions, but has shape {list(mat.shape)}")
    return [*mat.shape[:-2], rows, mat.size(-1)]


def check_product(rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor) -> None:
    check_dtype("mat", mat, NUMBERS)
    check_ids("col", col, mat.size(-2), INDEX_DTYPES)
    check_pointers("rowptr", rowptr, col.numel(), INDEX_DTYPES)
    if value is not None:
        check_vector("value", value, (mat.dtype,), col.numel())


def entry_chunks(col: Tensor, mat: Tensor) -> Iterator[slice]:
    return chunks(0, col.numel(), math.prod(product_shape(mat, 1)))


def weighted_rows(col: Tensor, value: Tensor | None, wide: Tensor, chunk: slice) -> Tensor:
    rows = wide.index_select(-2, col[chunk])
    return rows if value is None else rows * value[chunk].unsqueeze(-1)


def rounds(rowptr: Tensor, row: Tensor, start: int) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
    """Brings each row's entries from `start` on down to one, by letting neighbours meet in rounds.

    Gives the rows that are left, and for each round the left and the right item of each meeting.
    One without a neighbour meets itself. `torch_npu` would take `scatter_reduce` to the host.
    """
    position = torch.arange(start, start + row.numel(), device=row.device)
    place = position - rowptr[row].long().clamp(min=start)
    meetings = []
    for _ in range(int(place.max()).bit_length()):
        left = ((place & 1) == 0).nonzero().flatten()
        meetings.append((left, left + (pad(place, (0, 1))[left + 1] & 1)))
        row, place = row[left], place[left] >> 1
    return row, meetings


def saved_reduce_runs(
    ptr: Tensor, items: Tensor, reduce: str, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """Reduces runs along dimension -2. For min and max, the second result is where each won."""
    entries = items.size(-2)
    run = saved_ptr2ind(ptr, entries)
    shape = list(items.shape)
    shape[-2] = ptr.size(0) - 1
    zeros = items.new_zeros(shape)
    if reduce in ["sum", "add", "mean"]:
        sums = zeros.index_add(-2, run, items)
        return (divide_by_lengths(sums, ptr) if reduce == "mean" else sums).to(dtype), run

    runs = run.unsqueeze(-1).expand_as(items)
    if reduce == "mul":
        return items.new_ones(shape).scatter_reduce(-2, runs, items, "prod").to(dtype), run
    rounded = widened(items.detach().to(dtype))  # Ties are those of the rounded items.
    best = zeros.scatter_reduce(-2, runs, rounded, "a" + reduce, include_self=False)
    wins = (rounded == best.gather(-2, runs)) | rounded.isnan()
    positions = torch.arange(entries, device=run.device).unsqueeze(-1)
    nobody = run.new_zeros([]) + entries
    arg = nobody.expand(shape).scatter_reduce(-2, runs, positions.where(wins, nobody), "amin")
    return pad(items, [0, 0, 0, 1]).gather(-2, arg).to(dtype), arg


def saved_spmm_with_arg(
    rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: str
) -> tuple[Tensor, Tensor]:
    dtype = mat.dtype if value is None else product_dtype(value, mat)
    products = widened(mat.to(dtype)).index_select(-2, col)
    if value is not None:
        products = products * value.to(dtype).view(col.size(0), 1)
    return saved_reduce_runs(rowptr, products, reduce, dtype)


def saved_spmm(
    rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: str
) -> Tensor:
    return saved_spmm_with_arg(rowptr, col, value, mat, reduce)[0]
