"""Assigns points to their nearest centre."""

import torch
from torch import Tensor

from ._operators import public
from ._search import pointers


@public
def nearest(
    x: Tensor, y: Tensor, batch_x: Tensor | None = None, batch_y: Tensor | None = None
) -> Tensor:
    """For each of `x`, the id of the nearest of `y` in its cloud."""
    ptr_x = pointers("nearest:batch_x", x, batch_x, None)
    ptr_y = pointers("nearest:batch_y", y, batch_y, None)
    return torch.ops.torch_cluster.nearest(x, y, ptr_x, ptr_y)
