"""Samples of each row's entries."""

from typing import Any

import torch
from torch import Tensor

from sparsel._ops.errors import reported_as
from sparsel._ops.sampling import sampling
from sparsel._ops.saving import saved_as

from . import _checks, _entries
from ._indexing import as_selector
from .tensor import SparseTensor, _check_sparse


def _saved_columns(rowptr: Tensor, col: Tensor, n: int, rows: Tensor, count: int) -> Tensor:
    m = rowptr.size(0) - 1
    is_possible = (rowptr[rows + 1] > rowptr[rows]).all() | (n == m)
    torch._assert_async(is_possible, "sample: a row is empty, and the matrix is not square")
    rowptr = torch.cat([rowptr, rowptr[-1:].expand(max(n - m, 0))])
    walks = torch.ops.torch_sparse.random_walk(rowptr, col, rows.repeat_interleave(count), 1)
    return walks[:, 1].reshape(rows.size(0), count)


def _saved_block(
    rowptr: Tensor, col: Tensor, rows: Tensor, count: int, replace: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    return torch.ops.torch_sparse.sample_adj(rowptr, col, rows, count, replace)


_sample_columns = saved_as(_saved_columns)(reported_as("sample", sampling.sample_columns))
_sample_block = saved_as(_saved_block)(reported_as("sample_adj", sampling.sample_block))


def sample(src: SparseTensor, num_neighbors: int, subset: Tensor | None = None) -> Tensor:
    """Columns of each row, drawn with replacement, in shape [rows, num_neighbors].

    Outside TorchScript, `subset` may also be a list, an array or a slice. An empty row gives its
    own id if `src` is square, and is an error otherwise.
    """
    _check_sparse("src", src)
    m, n = src.sparse_sizes()
    if subset is None:
        rows = torch.arange(m, device=src.device())
    elif isinstance(subset, Tensor):
        is_column = subset.dim() == 2 and subset.size(1) == 1
        rows = _checks.as_nodes("subset", subset[:, 0] if is_column else subset, m, src.device())
    else:
        rows = _checks.as_nodes("subset", _listed(subset, m), m, src.device())
    count = _checks.as_size("num_neighbors", num_neighbors)
    return _sample_columns(src.storage._pointers_to_read(False), src.storage._col, n, rows, count)


def _listed(subset: Any, size: int) -> Tensor:
    if isinstance(subset, slice):
        rows = range(size)[subset]
        return torch.arange(len(rows)) * rows.step + rows.start
    if isinstance(subset, (list, tuple, range)) or hasattr(subset, "__array__"):
        return as_selector(subset)
    raise _checks.ArgumentTypeError(
        f"subset must be a tensor, a list, an array or a slice, got {type(subset).__name__}"
    )


def sample_adj(
    src: SparseTensor, subset: Tensor, num_neighbors: int, replace: bool = False
) -> tuple[SparseTensor, Tensor]:
    """Up to `num_neighbors` entries of each row in `subset`, or all if that is negative.

    Returns them with their columns renumbered, and the old id of each column: first `subset`, then
    the others as they turn up.
    """
    _check_sparse("src", src)
    storage = src.storage
    rows = _checks.as_nodes("subset", subset, storage._sparse_sizes[0], src.device())
    count = _checks.as_int("num_neighbors", num_neighbors)
    rowptr, col, nodes, edge = _sample_block(
        storage._pointers_to_read(False), storage._col, rows, count, replace
    )
    value = _entries.take(storage._value, edge)
    return src._derive(None, rowptr, col, value, (rows.size(0), nodes.size(0))), nodes
