"""Tells whether a vector of indices still holds what it did."""

from collections.abc import Hashable

import torch
from torch import Tensor

from ..backends import backend_name
from ..library import LIBRARY

LIBRARY.define("fingerprint(Tensor indices) -> int")
_IS_NATIVE = backend_name("cpu") == "cpu"


def can_fingerprint(indices: Tensor) -> bool:
    is_index = indices.dtype in (torch.int64, torch.int32) and indices.dim() == 1
    return _IS_NATIVE and is_index and indices.is_cpu


def fingerprint(indices: Tensor) -> int:
    """A 64-bit hash of the contents."""
    return torch.ops.sparsel.fingerprint.default(indices)


def view_of(tensor: Tensor) -> Hashable:
    """Which elements of its storage a vector is."""
    return tensor.storage_offset(), tensor.numel(), tensor.stride(), tensor.dtype
