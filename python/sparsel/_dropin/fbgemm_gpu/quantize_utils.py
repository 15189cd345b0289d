"""MX4: groups of four-bit floats, two to a byte, and after each group a byte for its exponent."""

import enum

import torch
from torch import Tensor
from torch.nn.functional import pad

from .split_embedding_configs import SparseType

_SIZES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
_BIAS = 127


class RoundingMode(enum.IntEnum):
    """How a group's exponent follows from its largest number."""

    nearest = 0
    floor = 1
    even = 2
    stochastic = 3
    ceil = 4


def _exponents(largest: Tensor, mode: RoundingMode) -> Tensor:
    # These two first round the number itself, to one bit after the point.
    if mode == RoundingMode.even:
        largest = (largest.view(torch.int32) + (2**21 - 1)).view(torch.float32)
    elif mode == RoundingMode.stochastic:
        noise = torch.randint_like(largest, 2**31 - 1, dtype=torch.int32) % 2**22
        largest = (largest.view(torch.int32) + noise).view(torch.float32)
    exact = largest.log2()
    if mode == RoundingMode.ceil:
        return exact.ceil()
    return (exact + 0.5 * (mode == RoundingMode.nearest)).floor()


def fp32_to_mx4(
    tensor: Tensor, group_size: int = 32, *, rounding_mode: RoundingMode | int | None = None
) -> Tensor:
    """Each row is padded with zeros to whole groups."""
    if group_size < 2 or group_size % 2:
        raise ValueError(f"group_size must be even and positive, but is {group_size}")
    rows = pad(tensor.detach().float(), (0, -tensor.size(-1) % group_size))
    groups = rows.reshape(-1, group_size)
    mode = RoundingMode.even if rounding_mode is None else RoundingMode(rounding_mode)
    largest = groups.abs().amax(1, keepdim=True).clamp_min(torch.finfo(torch.float32).tiny)
    exponents = (_exponents(largest, mode) - 2).clamp(-_BIAS, 125)
    sizes = groups.new_tensor(_SIZES)
    codes = torch.bucketize(
        groups.abs() / exponents.exp2(), (sizes[:-1] + sizes[1:]) / 2, right=True
    )
    codes += 8 * groups.signbit()
    packed = torch.cat([codes[:, ::2] + 16 * codes[:, 1::2], exponents.long() + _BIAS], 1)
    return packed.byte().view(*rows.shape[:-1], rows.size(-1) // group_size * packed.size(1))


def mx4_to_float(
    tensor: Tensor, group_size: int = 32, *, output_dtype: SparseType | None = None
) -> Tensor:
    if output_dtype not in (None, SparseType.FP32, SparseType.BF16):
        raise ValueError(f"MX4 needs the range of fp32 or bf16, but output_dtype is {output_dtype}")
    groups = tensor.reshape(-1, group_size // 2 + 1).long()
    codes = torch.stack([groups[:, :-1] % 16, groups[:, :-1] // 16], 2).flatten(1)
    sizes = torch.tensor(_SIZES, dtype=torch.float32, device=tensor.device)
    numbers = torch.cat([sizes, -sizes])[codes] * (groups[:, -1:] - _BIAS).float().exp2()
    width = tensor.size(-1) // groups.size(1) * group_size
    return numbers.view(*tensor.shape[:-1], width).to((output_dtype or SparseType.FP32).as_dtype())
