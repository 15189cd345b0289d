"""Several reductions of the same rows."""

import torch
from torch import Tensor

from ._reductions import scatter


def fused_scatter_reduce(
    inputs: Tensor, index: Tensor, dim_size: int, reduce_list: list[str]
) -> Tensor:
    """The results side by side."""
    return torch.cat([scatter(inputs, index, 0, None, dim_size, each) for each in reduce_list], 1)
