"""Merging duplicates in an index/value pair."""

import torch
from torch import Tensor

from sparsel._ops.graph import ops
from sparsel._ops.tracing import known_of_contents

from . import _checks, _pairs


def coalesce(
    index: Tensor, value: Tensor | None, m: int | None, n: int | None, op: str = "add"
) -> tuple[Tensor, Tensor | None]:
    """Sorts by row and column, and merges duplicates by add (or sum), mean, min, max or mul."""
    _checks.check_merge("op", op)
    row, col, sizes, order = _pairs.unpack(index, value, m, n)
    if not known_of_contents(order >= 2):
        row, col, value = ops.coalesce(row, col, value, sizes[0], sizes[1], op)
    return torch.stack([row, col]), value
