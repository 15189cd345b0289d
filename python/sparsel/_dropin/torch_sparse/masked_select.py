"""Selection by boolean mask."""

from torch import Tensor

from sparsel._ops.graph import ops

from . import _checks
from .index_select import _pick
from .storage import get_layout
from .tensor import SparseTensor, _check_sparse


def masked_select(src: SparseTensor, dim: int, mask: Tensor) -> SparseTensor:
    """Keeps the positions of `dim` where `mask` is true."""
    _check_sparse("src", src)
    dim = _checks.as_dim(dim, src.dim())
    mask = _checks.as_mask("mask", mask, src.sizes()[dim], src.device())
    kept = mask.nonzero().flatten()
    if dim != 1:
        return _pick(src, dim, kept)

    # Dropping columns keeps the entries in order, so no transpose is needed.
    row, col, value = src._coo()
    row, col, value = ops.filter_entries(row, col, value, mask.index_select(0, col))
    col = (mask.cumsum(0) - 1).index_select(0, col)
    return src._derive(row, None, col, value, (src.sparse_sizes()[0], kept.size(0)))


def masked_select_nnz(src: SparseTensor, mask: Tensor, layout: str | None = None) -> SparseTensor:
    """Keeps the entries where `mask`, in the order that `layout` names, is true."""
    _check_sparse("src", src)
    mask = _checks.as_mask("mask", mask, src.nnz(), src.device())
    if get_layout(layout) == "csc":
        mask = mask.index_select(0, src.storage._row_order())
    row, col, value = src._coo()
    row, col, value = ops.filter_entries(row, col, value, mask)
    return src._derive(row, None, col, value, src.sparse_sizes())
