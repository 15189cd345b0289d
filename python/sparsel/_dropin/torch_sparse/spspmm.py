"""The product of two index/value pairs."""

import torch
from torch import Tensor

from . import _checks, _pairs
from .matmul import spspmm_sum


def spspmm(
    indexA: Tensor,
    valueA: Tensor | None,
    indexB: Tensor,
    valueB: Tensor | None,
    m: int,
    k: int,
    n: int,
    coalesced: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """Multiplies an m x k pair by a k x n pair. The result is sorted and has no duplicates.

    Inputs are sorted if they need it, whatever `coalesced` says.
    """
    k = _checks.as_size("k", k)
    left = _pairs.to_matrix(indexA, valueA, m, k, "A")
    right = _pairs.to_matrix(indexB, valueB, k, n, "B")
    row, col, value = spspmm_sum(left, right).coo()
    return torch.stack([row, col]), value
