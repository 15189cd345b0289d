"""Reductions, numbered as `sparsel::Reduce` is, and the type that each dtype is summed in."""

import torch
from torch import Tensor

SUM, MEAN, MIN, MAX, PRODUCT = range(5)
NAMES = ("sum", "mean", "min", "max", "mul")
CODES = {"sum": SUM, "add": SUM, "mean": MEAN, "min": MIN, "max": MAX, "mul": PRODUCT}


def reduce_code(reduce: str) -> int:
    if reduce not in CODES:
        raise ValueError(f"reduce must be one of {list(CODES)}, but is '{reduce}'")
    return CODES[reduce]


def widened(tensor: Tensor) -> Tensor:
    """Half types as float32 and integers as int64."""
    if tensor.is_floating_point():
        return tensor.float() if tensor.element_size() < 4 else tensor
    return tensor if tensor.is_complex() else tensor.long()


def product_dtype(value: Tensor, dense: Tensor) -> torch.dtype:
    """That of `dense`, unless it holds integers, which could not hold the values."""
    if dense.is_floating_point():
        return dense.dtype
    return torch.promote_types(value.dtype, dense.dtype)


def divide_by_lengths(rows: Tensor, rowptr: Tensor) -> Tensor:
    """Turns sums of shape [..., m, k] into means. Integers round toward zero."""
    lengths = (rowptr[1:] - rowptr[:-1]).clamp_min_(1).unsqueeze(-1)
    if rows.is_floating_point():
        is_half = rows.element_size() < 4  # Which cannot hold the length of a long row.
        return (rows.float() / lengths).to(rows.dtype) if is_half else rows / lengths
    return torch.div(rows, lengths, rounding_mode="trunc")
