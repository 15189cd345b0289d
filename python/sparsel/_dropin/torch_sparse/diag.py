"""Diagonals. Diagonal k holds the places (i, i + k)."""

import torch
from torch import Tensor

from sparsel._ops.graph import ops
from sparsel._ops.tracing import known, known_of_contents, number

from . import _checks, _entries
from .tensor import SparseTensor, _check_sparse


def _length(src: SparseTensor, k: int) -> int:
    m, n = src.sparse_sizes()
    return ops.diagonal_length(m, n, k)


def remove_diag(src: SparseTensor, k: int = 0) -> SparseTensor:
    """Drops the entries on diagonal `k`."""
    _check_sparse("src", src)
    k = _checks.as_int("k", k)
    if known(_length(src, k) == 0):
        return src._with_value(_entries.cloned(src.storage._value))
    row, col, value = src._coo()
    row, col, value = ops.filter_entries(row, col, value, row != (col if k == 0 else col - k))
    out = src._derive(row, None, col, value, src.sparse_sizes())
    if src.storage.has_rowcount():
        out.storage._row_counts()
    if src.storage.has_colcount():
        out.storage._col_counts()
    return out


def set_diag(src: SparseTensor, values: Tensor | None = None, k: int = 0) -> SparseTensor:
    """Replaces diagonal `k` with `values`, or ones. Missing values stay so only beside ones."""
    _check_sparse("src", src)
    k = _checks.as_int("k", k)
    length = _length(src, k)
    if values is not None:
        _checks.check_dense("values", values)
        while values.dim() >= src.dim() and known(values.size(0) == 1):  # As in an assignment.
            values = values.squeeze(0)
        if not src.has_value() and not _are_ones(values):
            ones = values.new_ones([src.nnz()] + list(values.shape[1:]), device=src.device())
            src = src._with_value(ones * 1.0)
        if values.is_complex() and src.has_value() and not src._value_or_ones().is_complex():
            raise _checks.ArgumentError(f"values must be real, as src is, got {values.dtype}")
        if src.has_value():
            src = src.type(_entries.holding(src._value_or_ones(), values), False)
    storage = src.storage
    value = storage._value
    diagonal: Tensor | None = None
    if value is not None:
        shape = list(value.shape)
        shape[0] = length
        if values is None:
            diagonal = value.new_ones(shape)
        else:
            _checks.check_broadcast("values", values, shape, may_grow=False)
            if values.dim() > 0:
                _checks.check_device("values", values, value.device)
            diagonal = values.to(value.device, value.dtype).expand(shape)
    if known(length == 0):
        return src._with_value(_entries.cloned(src.storage._value))

    m, n = storage._sparse_sizes
    if not _entries.is_vast(m, src.nnz() + length):
        rowptr, col, value = ops.set_diag(
            storage._row_pointers(), storage._col, value, diagonal, n, k
        )
        return src._derive(None, rowptr, col, value, (m, n))

    row, col, value = remove_diag(src, k)._coo()
    new_rows = torch.arange(length, device=col.device) + max(-k, 0)
    if value is not None and diagonal is not None:
        value = torch.cat([value, diagonal])
    row, col = torch.cat([row, new_rows]), torch.cat([col, new_rows + k])
    row, col, value = ops.sort_coo(row, col, value, m, n)
    return src._derive(row, None, col, value, (m, n))


def _are_ones(values: Tensor) -> bool:
    if values.requires_grad or values.dim() > 1:
        return False
    return known_of_contents(number((values != 1).sum()) == 0)


def fill_diag(src: SparseTensor, fill_value: float, k: int = 0) -> SparseTensor:
    """Sets all of diagonal `k` to `fill_value`. Missing values stay so only beside ones."""
    _check_sparse("src", src)
    value = src.storage._value
    if value is None and fill_value == 1:
        return set_diag(src, None, k)
    fits = value is not None and (value.is_floating_point() or value.is_complex())
    if value is not None and (fits or _holds(value, fill_value)):
        return set_diag(src, value.new_full([], fill_value), k)
    return set_diag(src, torch.full([], float(fill_value), device=src.device()), k)


def _holds(integers: Tensor, fill: float) -> bool:
    if integers.dtype == torch.bool:
        return fill == 0 or fill == 1
    return fill % 1 == 0


def get_diag(src: SparseTensor) -> Tensor:
    """The main diagonal, with zeros where nothing is stored. Duplicates add up."""
    _check_sparse("src", src)
    length = _length(src, 0)
    row, col, value = src._coo()
    found = (row == col).nonzero().flatten()
    row = row.index_select(0, found)
    value = torch.ones_like(row) * 1.0 if value is None else _entries.gather(value, found)
    row, _, value = _entries.summed(row, row, value, length, length)
    shape = list(value.shape)
    shape[0] = length
    return value.new_zeros(shape).index_put_((row,), value)
