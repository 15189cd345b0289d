"""Selection by position."""

from torch import Tensor

from sparsel._ops.graph import ops

from . import _checks, _entries
from .storage import get_layout
from .tensor import SparseTensor, _check_sparse
from .transpose import t


def index_select(src: SparseTensor, dim: int, idx: Tensor) -> SparseTensor:
    """Lists the positions `idx` of `dim`. They may repeat; negative ones count from the end."""
    _check_sparse("src", src)
    dim = _checks.as_dim(dim, src.dim())
    return _pick(src, dim, _checks.as_positions("idx", idx, src.sizes()[dim], src.device()))


def _pick(src: SparseTensor, dim: int, positions: Tensor) -> SparseTensor:
    """`index_select` with arguments that are already checked."""
    if dim == 0:
        return _pick_rows(src, positions)
    if dim == 1:
        return t(_pick_rows(t(src), positions))
    return src._with_value(src._value_or_ones().index_select(dim - 1, positions))


def _pick_rows(src: SparseTensor, positions: Tensor) -> SparseTensor:
    storage = src.storage
    m, n = storage._sparse_sizes
    if storage._rowptr is None and _entries.is_vast(m, src.nnz()):
        row, positions, m = _entries.renumber(storage._rows(), positions)
        rowptr = ops.ind2ptr(row, m)
    else:
        rowptr = storage._pointers_to_read(False)
    rowptr, col, value = ops.select_rows(rowptr, storage._col, storage._value, positions)
    return src._derive(None, rowptr, col, value, (positions.size(0), n))


def index_select_nnz(src: SparseTensor, idx: Tensor, layout: str | None = None) -> SparseTensor:
    """Keeps the entries at positions `idx` of the order that `layout` names."""
    _check_sparse("src", src)
    _checks.check_vector("idx", idx)
    if _checks.is_mask(idx):
        idx = _checks.as_mask("idx", idx, src.nnz(), src.device()).nonzero().flatten()
    idx = _checks.as_positions("idx", idx, src.nnz(), src.device())
    if get_layout(layout) == "csc":
        idx = src.storage._column_order().index_select(0, idx)
    idx = _entries.ascending(idx, src.nnz())
    row, col, value = src._coo()
    row, col = row.index_select(0, idx), col.index_select(0, idx)
    return src._derive(row, None, col, _entries.take(value, idx), src.sparse_sizes())
