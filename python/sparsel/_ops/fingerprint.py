"""Tells whether a vector of indices still holds what it did."""

from collections.abc import Hashable

import torch
from torch import Tensor

from .library import data_dependent_size, declare


def can_fingerprint(indices: Tensor) -> bool:
    return indices.is_cpu and indices.dim() == 1 and indices.dtype in (torch.int64, torch.int32)


@declare(data_dependent_size, on_host=True)
def fingerprint(indices: Tensor) -> int:  # type: ignore[empty-body]
    """A 64-bit hash of the contents."""


def view_of(tensor: Tensor) -> Hashable:
    """Which elements of its storage a vector is."""
    return tensor.storage_offset(), tensor.numel(), tensor.stride(), tensor.dtype
