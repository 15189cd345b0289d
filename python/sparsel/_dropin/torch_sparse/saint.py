"""Induced subgraphs."""

import torch
from torch import Tensor

from sparsel._ops.graph import ops
from sparsel._ops.sampling import sampling
from sparsel._ops.saving import saved_as

from . import _checks, _entries
from .tensor import SparseTensor, _check_square


def _saved_subgraph(rowptr: Tensor, col: Tensor, nodes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    row, col, edge = torch.ops.torch_sparse.saint_subgraph(nodes, rowptr, col, col)  # Reads no row.
    order = ops.sort_order(row, col, nodes.size(0), nodes.size(0))
    return row[order], col[order], edge[order]


@saved_as(_saved_subgraph)
def _subgraph(rowptr: Tensor, col: Tensor, nodes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return sampling.induced_subgraph(rowptr, col, nodes, True)


def saint_subgraph(src: SparseTensor, node_idx: Tensor) -> tuple[SparseTensor, Tensor]:
    """The entries between these nodes, and their positions in `src`."""
    nodes = _checks.as_nodes("node_idx", node_idx, _check_square(src), src.device())
    storage = src.storage
    row, col, edge = _subgraph(storage._pointers_to_read(False), storage._col, nodes)
    size = nodes.size(0)
    return src._derive(row, None, col, _entries.take(storage._value, edge), (size, size)), edge
