"""Conversions between jagged and padded tensors."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..checks import check_size
from ..graph.convert import rows_of
from ..library import data_dependent_size, declare
from ..schemas import Size
from .forms import flat
from .offsets import check_offsets, offsets_of

_MAX_LEVELS = 5


def _padded_shape(values: Tensor, offsets: list[Tensor], max_lengths: list[int]) -> Tensor:
    return values.new_empty([offsets[0].numel() - 1, *max_lengths, *values.shape[1:][-1:]])


def _jagged_shape(dense: Tensor, offsets: list[Tensor], total: int | None) -> Tensor:
    rows = data_dependent_size() if total is None else total
    return dense.new_empty([rows, *dense.shape[len(offsets) + 1 :]])


@declare(_padded_shape)
def to_padded(
    values: Tensor, offsets: list[Tensor], max_lengths: list[Size], padding_value: float
) -> Tensor:
    width, offsets = values.shape[1:][-1:], [*map(flat, offsets)]
    if values.dim() == 0 or values.numel() != values.size(0) * math.prod(width):
        shape = list(values.shape)
        raise ValueError(f"values must have shape [rows] or [rows, width], but has {shape}")
    _check_levels(offsets)
    if len(max_lengths) != len(offsets):
        count = len(max_lengths)
        raise ValueError(f"max_lengths must hold {len(offsets)} lengths, but holds {count}")
    for length in max_lengths:
        check_size("max_lengths", length)
    shape = [offsets[0].numel() - 1, *max_lengths]
    out = values.new_full([math.prod(shape), *width], padding_element(padding_value, values.dtype))
    if values.numel() > 0:
        jagged, padded = _shared_rows(offsets, max_lengths)
        if _passes(jagged, values.size(0)):
            check_offsets(f"offsets[{len(offsets) - 1}]", offsets[-1], values.size(0))
        out.index_copy_(0, padded, values.reshape(-1, *width).index_select(0, jagged))
    return out.view(*shape, *width)


@declare(_jagged_shape)
def padding_gradient(dense: Tensor, offsets: list[Tensor], total: Size) -> Tensor:
    """Empty values are padded whatever their offsets say, so their gradient must be served too."""
    shape = [total, dense.size(-1)] if dense.dim() == len(offsets) + 2 else [total]
    if total >= 0 and 0 in shape:
        return dense.new_empty(shape)
    return _to_jagged(dense, offsets, total)


def _to_jagged(dense: Tensor, offsets: list[Tensor], total: int | None) -> Tensor:
    offsets = [*map(flat, offsets)]
    _check_levels(offsets)
    batch, levels, last = offsets[0].numel() - 1, len(offsets), int(offsets[-1][-1])
    if dense.dim() - levels not in (1, 2) or dense.size(0) != batch:
        raise ValueError(
            f"dense has shape {list(dense.shape)}, "
            f"but offsets has a batch of {batch} and {levels} levels"
        )
    total = last if total is None else total
    if total < 0:
        raise ValueError(f"total_L must be >= 0, but is {total}")
    jagged, padded = _shared_rows(offsets, dense.shape[1 : levels + 1])
    if _passes(jagged, total):
        raise ValueError(f"total_L is {total}, but offsets ends at {last}")
    rows = dense.flatten(0, levels).index_select(0, padded)
    return dense.new_zeros([total, *rows.shape[1:]]).index_copy_(0, jagged, rows)


@declare(_jagged_shape)
def to_jagged_rows(dense: Tensor, offsets: list[Tensor], total: Size | None) -> Tensor:
    values = _to_jagged(dense, offsets, total)
    if values.dim() != 2:
        shape = list(dense.shape)
        raise ValueError(f"dense has shape {shape}, which lacks a last dimension for the values")
    return values


def _check_levels(offsets: list[Tensor]) -> None:
    if not 1 <= len(offsets) <= _MAX_LEVELS:
        raise ValueError(f"offsets must hold 1 to {_MAX_LEVELS} levels, but holds {len(offsets)}")
    limits = [level.numel() - 1 for level in offsets[1:]]
    for level, limit in enumerate([*limits, None]):
        check_offsets(f"offsets[{level}]", offsets[level], limit)


def _passes(ascending: Tensor, rows: int) -> bool:
    return ascending.numel() > 0 and int(ascending[-1]) >= rows


def _shared_rows(offsets: list[Tensor], max_lengths: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The rows that both forms hold, by their numbers in each."""
    jagged = padded = torch.arange(offsets[0].numel() - 1, device=offsets[0].device)
    for level, max_length in zip(offsets, max_lengths, strict=True):
        kept = offsets_of(level.long().diff()[jagged].clamp_max(max_length))
        parent = rows_of(kept, int(kept[-1]))
        place = torch.arange(parent.numel(), device=parent.device) - kept[parent]
        jagged, padded = level[jagged][parent] + place, padded[parent] * max_length + place
    return jagged, padded


def padding_element(padding_value: float, dtype: torch.dtype) -> float:
    if dtype == torch.bool or dtype.is_floating_point or dtype.is_complex:
        return torch.tensor(padding_value, dtype=torch.float64, device="cpu").to(dtype).item()
    limits = torch.iinfo(dtype)
    if not limits.min <= padding_value <= float(limits.max):  # The float rounds up for int64.
        name = str(dtype).removeprefix("torch.")
        raise ValueError(f"padding_value is {padding_value:f}, which does not fit {name}")
    return min(int(padding_value), limits.max)
