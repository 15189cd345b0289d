"""Contiguous ranges of a SparseTensor."""

import torch

from sparsel._ops.graph import ops
from sparsel._ops.tracing import fails, known, known_of_contents, number

from . import _checks, _entries
from ._checks import OutOfRangeError
from .tensor import SparseTensor, _check_sparse


def narrow(src: SparseTensor, dim: int, start: int, length: int) -> SparseTensor:
    """Keeps `length` positions of `dim` from `start`, which counts from the end if negative."""
    _check_sparse("src", src)
    dim = _checks.as_dim(dim, src.dim())
    size = src.sizes()[dim]
    start, length = _checks.as_int("start", start), _checks.as_size("length", length)
    first = start + size if start < 0 else start
    if fails(first >= 0) or fails(first <= size - length):
        raise OutOfRangeError(
            f"start and length must stay within size {size} of dim {dim}, got {start} and {length}"
        )
    if dim == 0:
        return _narrow_rows(src, first, length)
    if dim == 1:
        return _narrow_columns(src, first, length)
    return src._with_value(src._value_or_ones().narrow(dim - 1, first, length).contiguous())


def _narrow_rows(src: SparseTensor, start: int, length: int) -> SparseTensor:
    """Columns and values are views of the source's."""
    storage = src.storage
    m, n = storage._sparse_sizes
    row, rowptr = storage._row, storage._rowptr
    if rowptr is None and _entries.is_vast(m, src.nnz()):
        limits = torch.tensor([start, start + length], device=src.device())
        row = storage._rows()
        if fails(_entries.order_of(row, row) > 0):
            raise _checks.ArgumentError("row must not decrease where is_sorted is True")
        bounds = torch.searchsorted(row, limits)
    else:
        rowptr = storage._pointers_to_read(False)[start : start + length + 1]
        bounds = rowptr
        row = None
    begin, end = number(bounds[0]), number(bounds[-1])
    if fails(begin >= 0) or fails(begin <= end) or fails(end <= src.nnz()):
        raise OutOfRangeError(f"rowptr must stay within {src.nnz()} entries, got {begin} to {end}")
    value = storage._value
    return src._derive(
        None if row is None else row.narrow(0, begin, end - begin) - start,
        None if rowptr is None else rowptr - begin,
        storage._col.narrow(0, begin, end - begin),
        None if value is None else value.narrow(0, begin, end - begin),
        (length, n),
    )


def _narrow_columns(src: SparseTensor, start: int, length: int) -> SparseTensor:
    storage = src.storage
    sizes = (storage._sparse_sizes[0], length)
    col = storage._col
    found: list[int] = ops.survey(None, col).tolist()
    if known_of_contents(found[2] >= start) and known(found[3] < start + length):
        value = _entries.cloned(storage._value)
        return src._derive(storage._row, storage._rowptr, col - start, value, sizes)
    inside = (col >= start) & (col < start + length)
    row, col, value = ops.filter_entries(storage._rows(), col, storage._value, inside)
    return src._derive(row, None, col - start, value, sizes)


def __narrow_diag__(
    src: SparseTensor, start: tuple[int, int], length: tuple[int, int]
) -> SparseTensor:
    """One block of a block-diagonal matrix, which undoes `cat(..., dim=(0, 1))`."""
    return narrow(narrow(src, 0, start[0], length[0]), 1, start[1], length[1])
