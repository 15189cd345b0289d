"""Induced subgraphs."""

from torch import Tensor

from sparsel._torch import sampling

from . import _checks, _entries
from .tensor import SparseTensor, _check_square


def saint_subgraph(src: SparseTensor, node_idx: Tensor) -> tuple[SparseTensor, Tensor]:
    """The entries between these nodes, and their positions in `src`."""
    nodes = _checks.as_nodes("node_idx", node_idx, _check_square(src), src.device())
    storage = src.storage
    row, col, edge = sampling.induced_subgraph(storage.rowptr(), storage._col, nodes, True)
    size = nodes.size(0)
    return src._derive(row, None, col, _entries.take(storage._value, edge), (size, size)), edge
