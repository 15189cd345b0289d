"""The identity as an index/value pair."""

import torch
from torch import Tensor

from . import _checks


def eye(
    m: int, dtype: torch.dtype | None = None, device: torch.device | None = None
) -> tuple[Tensor, Tensor]:
    """The index and value of the m x m identity."""
    m = _checks.as_size("m", m)
    ids = torch.arange(m, device=device)
    return torch.stack([ids, ids]), torch.ones(m, dtype=dtype, device=device)
