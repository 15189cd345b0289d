"""Partitions of a graph."""

import torch
from torch import Tensor


def metis(
    rowptr: Tensor,
    col: Tensor,
    num_partitions: int,
    node_weight: Tensor | None = None,
    edge_weight: Tensor | None = None,
    recursive: bool = False,
) -> Tensor:
    """The part of each node. It needs `pip install "sparsel[metis]"`."""
    return torch.ops.pyg.metis(rowptr, col, num_partitions, node_weight, edge_weight, recursive)
