"""The sum of two index/value pairs."""

import torch
from torch import Tensor

from . import _checks, _entries, _pairs


def spadd(
    indexA: Tensor, valueA: Tensor | None, indexB: Tensor, valueB: Tensor | None, m: int, n: int
) -> tuple[Tensor, Tensor | None]:
    """Adds two m x n pairs. The result is sorted. Missing values count as ones."""
    row_a, col_a, sizes, _ = _pairs.unpack(indexA, valueA, m, n, "A")
    row_b, col_b, _, _ = _pairs.unpack(indexB, valueB, m, n, "B")
    _checks.check_device("indexB", col_b, col_a.device)
    row, col, value = _entries.added(
        "valueB", (row_a, col_a, valueA), (row_b, col_b, valueB), sizes
    )
    return torch.stack([row, col]), value
