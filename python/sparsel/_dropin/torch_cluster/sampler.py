"""Samples edges of given nodes."""

import torch
from torch import Tensor


def neighbor_sampler(start: Tensor, rowptr: Tensor, size: float) -> Tensor:
    """The ids of `size` distinct edges of each start. A size up to 1 is a share of them."""
    if not size > 0:
        raise ValueError(f"neighbor_sampler: size must be positive, but is {size}")
    count = int(size) if size > 1 else -1
    return torch.ops.torch_cluster.neighbor_sampler(start, rowptr, count, float(size))
