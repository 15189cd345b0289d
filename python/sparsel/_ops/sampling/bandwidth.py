"""Orderings that bring entries close to the diagonal."""

import torch
from torch import Tensor

from ..host import host_kernel


def reverse_cuthill_mckee(rowptr: Tensor, col: Tensor) -> Tensor:
    """The new order of a symmetric graph's nodes."""
    return torch.ops.sparsel.reverse_cuthill_mckee(rowptr, col)


@host_kernel("reverse_cuthill_mckee(Tensor rowptr, Tensor col) -> Tensor")
def _order_shapes(rowptr: Tensor, col: Tensor) -> Tensor:
    return col.new_empty(rowptr.numel() - 1)
