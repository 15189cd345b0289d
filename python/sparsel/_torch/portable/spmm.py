"""Portable sparse times dense. It works through the entries in chunks, to bound its memory."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from ..reduce import MAX, MEAN, MIN, SUM, divide_by_lengths, widened
from .checks import (
    FLOATS,
    INDEX_DTYPES,
    NUMBERS,
    check_dtype,
    check_ids,
    check_pointers,
    check_shape,
    check_vector,
)
from .convert import rows_of

_CHUNK_ELEMENTS = 1 << 22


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
    row, wide = rows_of(rowptr, entries).unsqueeze(-1), widened(mat)

    def candidates(chunk: slice) -> tuple[Tensor, Tensor]:
        products = _products(col, value, wide, chunk)
        if mat.is_floating_point():
            products = widened(products.to(mat.dtype))  # Ties are those of the rounded products.
        return row[chunk].expand_as(products), products

    low, high = (-math.inf, math.inf) if mat.is_floating_point() else (-(2**63), 2**63 - 1)
    best = wide.new_full(shape, high if reduce == MIN else low)
    for chunk in _chunks(col, mat):
        best.scatter_reduce_(-2, *candidates(chunk), "amin" if reduce == MIN else "amax")

    arg = row.new_full(shape, entries)
    position = torch.arange(entries, device=col.device).unsqueeze(-1)
    for chunk in _chunks(col, mat):
        target, products = candidates(chunk)
        wins = (products == best.gather(-2, target)) | products.isnan()
        arg.scatter_reduce_(-2, target, torch.where(wins, position[chunk], entries), "amin")
    return best.masked_fill_(arg == entries, 0).to(mat.dtype), arg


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
    step = max(1, _CHUNK_ELEMENTS // max(1, math.prod(product_shape(mat, 1))))
    return (slice(start, start + step) for start in range(0, col.numel(), step))


def _products(col: Tensor, value: Tensor | None, wide: Tensor, chunk: slice) -> Tensor:
    rows = wide.index_select(-2, col[chunk])
    return rows if value is None else rows * value[chunk].unsqueeze(-1)
