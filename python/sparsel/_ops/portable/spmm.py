"""Portable sparse times dense. It works through the entries in chunks, to bound its memory."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..checks import (
    FLOATS,
    INDEX_DTYPES,
    NUMBERS,
    check_dtype,
    check_ids,
    check_pointers,
    check_shape,
    check_vector,
)
from ..chunks import chunks
from ..reduce import MAX, MEAN, MIN, SUM, divide_by_lengths, widened
from .convert import rows_of


def product_shape(mat: Tensor, rows: int) -> list[int]:
    if mat.dim() < 2:
        raise ValueError(f"mat must have at least 2 dimensions, but has shape {list(mat.shape)}")
    return [*mat.shape[:-2], rows, mat.size(-1)]


def spmm(
    rowptr: Tensor,
    col: Tensor | None,
    value: Tensor | None,
    order: Tensor | None,
    mat: Tensor,
    reduce: int,
) -> Tensor:
    shape = product_shape(mat, rowptr.numel() - 1)
    if col is None:
        col = torch.arange(mat.size(-2), device=mat.device)
    if value is not None and order is not None:
        check_ids("order", order, value.numel(), INDEX_DTYPES)
        value = value[order]
    if reduce not in (SUM, MEAN):
        return spmm_with_arg(rowptr, col, value, mat, reduce)[0]

    _check_product(rowptr, col, value, mat)
    row, wide = rows_of(rowptr, col.numel()), widened(mat)
    out = wide.new_zeros(shape)
    for chunk in _chunks(col, mat):
        out.index_add_(-2, row[chunk], _products(col, value, wide, chunk))
    return (divide_by_lengths(out, rowptr) if reduce == MEAN else out).to(mat.dtype)


def spmm_with_arg(
    rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: int
) -> tuple[Tensor, Tensor]:
    shape = product_shape(mat, rowptr.numel() - 1)
    if reduce not in (MIN, MAX):
        raise ValueError(f"reduce must be min or max, but is {reduce}")
    _check_product(rowptr, col, value, mat)
    entries = col.numel()
    row, wide = rows_of(rowptr, entries), widened(mat)
    best, arg = wide.new_zeros(shape), row.new_full(shape, entries)
    for chunk in _chunks(col, mat):
        products = _products(col, value, wide, chunk)
        if mat.is_floating_point():
            products = widened(products.to(mat.dtype))  # Ties are those of the rounded products.
        rows, new, new_arg = _winners(rowptr, row[chunk], products, chunk.start, reduce)
        old, old_arg = best.index_select(-2, rows), arg.index_select(-2, rows)
        wins = (old_arg == entries) | _beats(new, old, reduce)
        best.index_copy_(-2, rows, new.where(wins, old))
        arg.index_copy_(-2, rows, new_arg.where(wins, old_arg))
    return best.to(mat.dtype), arg


def _winners(
    rowptr: Tensor, row: Tensor, products: Tensor, start: int, reduce: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The rows that the entries from `start` on lie in, their best products and those positions.

    Neighbours meet in rounds, since `torch_npu` would take `scatter_reduce` to the host.
    """
    position = torch.arange(start, start + row.numel(), device=row.device)
    place = position - rowptr[row].long().clamp(min=start)
    arg = position.unsqueeze(-1).expand_as(products)
    for _ in range(int(place.max()).bit_length()):
        left = ((place & 1) == 0).nonzero().flatten()
        right = left + (pad(place, (0, 1))[left + 1] & 1)
        earlier, later = products.index_select(-2, left), products.index_select(-2, right)
        wins = _beats(later, earlier, reduce)
        products = later.where(wins, earlier)
        arg = arg.index_select(-2, right).where(wins, arg.index_select(-2, left))
        row, place = row[left], place[left] >> 1
    return row, products, arg


def _beats(later: Tensor, earlier: Tensor, reduce: int) -> Tensor:
    """NaN beats any number, and a tie goes to the earlier."""
    holds = earlier <= later if reduce == MIN else earlier >= later
    return ~(holds | earlier.isnan())


def sddmm(rowptr: Tensor, col: Tensor, left: Tensor, right: Tensor) -> Tensor:
    check_dtype("right", right, FLOATS)
    check_dtype("left", left, (right.dtype,))
    check_shape("left", left, product_shape(right, rowptr.numel() - 1))
    _check_product(rowptr, col, None, right)
    row, wide_left, wide_right = rows_of(rowptr, col.numel()), widened(left), widened(right)
    out = left.new_empty(col.numel())
    other_dims = [dim for dim in range(left.dim()) if dim != left.dim() - 2]
    for chunk in _chunks(col, right):
        products = wide_left.index_select(-2, row[chunk]) * wide_right.index_select(-2, col[chunk])
        out[chunk] = products.sum(other_dims)
    return out


def _check_product(rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor) -> None:
    check_dtype("mat", mat, NUMBERS)
    check_ids("col", col, mat.size(-2), INDEX_DTYPES)
    check_pointers("rowptr", rowptr, col.numel(), INDEX_DTYPES)
    if value is not None:
        check_vector("value", value, (mat.dtype,), col.numel())


def _chunks(col: Tensor, mat: Tensor) -> Iterator[slice]:
    return chunks(0, col.numel(), math.prod(product_shape(mat, 1)))


def _products(col: Tensor, value: Tensor | None, wide: Tensor, chunk: slice) -> Tensor:
    rows = wide.index_select(-2, col[chunk])
    return rows if value is None else rows * value[chunk].unsqueeze(-1)
