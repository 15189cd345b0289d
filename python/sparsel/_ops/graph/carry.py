"""Moves values along with their entries through a kernel that rearranges them.

A kernel moves plain 1-D values itself, in the same pass. For all others it reports where each
entry came from, and `index_select`, which has gradients, does the moving.
"""

from typing import Any

import torch
from torch import Tensor

from ..autograd import is_transformed
from ..checks import NUMBERS, check_vector


def carry_arguments(value: Tensor | None, entries: int) -> tuple[Tensor | None, bool]:
    """The `value` and `positions` arguments of such a kernel."""
    if value is None:
        return None, False
    if value.dim() == 1 and is_kernel_dtype(value):
        if not value.requires_grad and not is_transformed():
            return value, False
    if value.dim() == 0 or value.size(0) != entries:
        raise ValueError(f"value has shape {list(value.shape)}, but there are {entries} entries")
    return None, True


def carried_value(value: Tensor | None, carried: Tensor, positions: bool) -> Tensor | None:
    if value is None:
        return None
    return value.index_select(0, carried) if positions else carried


def carried_shape(index: Tensor, value: Tensor | None, positions: bool, entries: Any) -> Tensor:
    if value is not None:
        return value.new_empty(entries)
    return index.new_empty(entries if positions else 0)


def carried(value: Tensor | None, positions: bool, source: Tensor, entries: int) -> Tensor:
    """The values at `source`, or `source` itself, or nothing: a portable kernel's last result."""
    if value is None:
        return source if positions else source.new_empty(0)
    check_vector("value", value, NUMBERS, entries)
    return value.index_select(0, source)


def taken(value: Tensor | None, positions: Tensor) -> Tensor | None:
    return None if value is None else value.index_select(0, positions)


def entries_at(
    row: Tensor, col: Tensor, value: Tensor | None, positions: Tensor
) -> tuple[Tensor, Tensor, Tensor | None]:
    return row.index_select(0, positions), col.index_select(0, positions), taken(value, positions)


def is_kernel_dtype(tensor: Tensor) -> bool:
    return tensor.dtype in [
        torch.float32,
        torch.int64,
        torch.float64,
        torch.bfloat16,
        torch.float16,
        torch.int32,
        torch.int16,
        torch.int8,
        torch.uint8,
    ]
