"""Diagonals. Diagonal k holds the places (i, i + k)."""

import torch
from torch import Tensor

from sparsel._torch import ops

from . import _checks, _entries
from ._tracing import known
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
    row, col, value = src.coo()
    row, col, value = ops.filter_entries(row, col, value, row != (col if k == 0 else col - k))
    out = src._derive(row, None, col, value, src.sparse_sizes())
    if src.storage.has_rowcount():
        out.storage.rowcount()
    if src.storage.has_colcount():
        out.storage.colcount()
    return out


def set_diag(src: SparseTensor, values: Tensor | None = None, k: int = 0) -> SparseTensor:
    """Replaces diagonal `k` with `values`, or ones. A matrix without values stays so."""
    _check_sparse("src", src)
    k = _checks.as_int("k", k)
    length = _length(src, k)
    storage = src.storage
    value = storage._value
    diagonal: Tensor | None = None
    if value is not None:
        shape = list(value.shape)
        shape[0] = length
        if values is None:
            diagonal = value.new_ones(shape)
        else:
            _checks.check_dense("values", values)
            _checks.check_broadcast("values", values, shape, may_grow=False)
            if values.dim() > 0:
                _checks.check_device("values", values, value.device)
            diagonal = values.to(value.device, value.dtype).expand(shape)
    if known(length == 0):
        return src._with_value(_entries.cloned(src.storage._value))

    m, n = storage._sparse_sizes
    if not _entries.is_vast(m, src.nnz() + length):
        rowptr, col, value = ops.set_diag(storage.rowptr(), storage._col, value, diagonal, n, k)
        return src._derive(None, rowptr, col, value, (m, n))

    row, col, value = remove_diag(src, k).coo()
    new_rows = torch.arange(length, device=col.device) + max(-k, 0)
    if value is not None and diagonal is not None:
        value = torch.cat([value, diagonal])
    row, col = torch.cat([row, new_rows]), torch.cat([col, new_rows + k])
    row, col, value = ops.sort_coo(row, col, value, m, n)
    return src._derive(row, None, col, value, (m, n))


def fill_diag(src: SparseTensor, fill_value: float, k: int = 0) -> SparseTensor:
    """Sets all of diagonal `k` to `fill_value`. A matrix without values stays so."""
    _check_sparse("src", src)
    value = src.storage._value
    return set_diag(src, None if value is None else value.new_full([], fill_value), k)


def get_diag(src: SparseTensor) -> Tensor:
    """The main diagonal, with zeros where nothing is stored. The last duplicate wins."""
    _check_sparse("src", src)
    length = _length(src, 0)
    row, col, value = src.coo()
    found = (row == col).nonzero().flatten()
    row, value = row.index_select(0, found), _entries.take(value, found)
    if value is None:
        return torch.zeros(length, device=row.device).index_fill_(0, row, 1)
    row, _, value = _entries.last_duplicates(row, row, value, length, length)
    shape = list(value.shape)
    shape[0] = length
    return value.new_zeros(shape).index_put_((row,), value)
