"""Clusters points by the cells of a regular grid."""

import torch
from torch import Tensor


def grid_cluster(
    pos: Tensor, size: Tensor, start: Tensor | None = None, end: Tensor | None = None
) -> Tensor:
    """The cell of each point, the first axis fastest. The bounds are the points' own by default."""
    return torch.ops.torch_cluster.grid(pos, size, start, end)
