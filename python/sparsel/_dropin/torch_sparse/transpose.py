"""Transposition."""

import torch
from torch import Tensor

from sparsel._ops.graph import ops
from sparsel._ops.tracing import known_of_contents

from . import _checks, _entries, _pairs
from .tensor import SparseTensor, _check_sparse


def t(src: SparseTensor) -> SparseTensor:
    """Swaps rows and columns."""
    _check_sparse("src", src)
    return src._wrap(src.storage._transposed())


def transpose(
    index: Tensor, value: Tensor | None, m: int, n: int, coalesced: bool = True
) -> tuple[Tensor, Tensor | None]:
    """Transposes an m x n index/value pair. `coalesced` sorts the result and adds duplicates."""
    if not coalesced:
        row, col = _checks.split_index("index", index)
        return torch.stack([col, row]), _checks.as_value("value", value, col.size(0), col.device)
    row, col, sizes, order = _pairs.unpack(index, value, m, n)
    if known_of_contents(order >= 2) and not _entries.is_vast(max(sizes[0], sizes[1]), col.size(0)):
        colptr, col, value = ops.transpose(ops.ind2ptr(row, sizes[0]), col, value, sizes[1])
        row = ops.ptr2ind(colptr, col.size(0))
    else:
        row, col, value = ops.coalesce(col, row, value, sizes[1], sizes[0], "add")
    return torch.stack([row, col]), value
