"""The product of two index/value pairs."""

import torch
from torch import Tensor

from . import _checks, _entries, _pairs
from ._checks import ArgumentError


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
    m, k, n = _checks.as_size("m", m), _checks.as_size("k", k), _checks.as_size("n", n)
    left = _pairs.sorted_entries(indexA, valueA, m, k, "A")
    right = _pairs.sorted_entries(indexB, valueB, k, n, "B")
    _checks.check_device("indexB", right[1], left[1].device)
    for name, factor in [("valueA", valueA), ("valueB", valueB)]:
        if factor is not None and factor.dim() != 1:
            raise ArgumentError(f"{name} must hold one number per entry, got {list(factor.shape)}")
    row, col, value = _entries.product(left, right, m, k, n)
    return torch.stack([row, col]), value
