"""Stochastic rounding to the half types, with counter-based random bits."""

import torch
from torch import Tensor

_LOW_WORD = 2**32 - 1


def round_stochastically(values: Tensor, dtype: torch.dtype, key: int, rows: Tensor) -> Tensor:
    """`values` are the table rows `rows`. The result depends on nothing else but `key`."""
    row_keys = scramble(scramble((rows ^ key) & _LOW_WORD) ^ (((rows ^ key) >> 32) & _LOW_WORD))
    columns = torch.arange(values.size(1), device=values.device)
    random = scramble((row_keys.unsqueeze(1) + columns) & _LOW_WORD)

    dropped = 0x1FFF if dtype == torch.float16 else 0xFFFF
    absolute = values.abs()
    # Lifted by the lowest normal number, subnormals have their last place in the same bit.
    lift = (absolute < 2**-14).float() * (2**-14 if dtype == torch.float16 else 0)
    cut = ((absolute + lift).view(torch.int32) + (random & dropped).int()) & ~dropped
    rounded = cut.view(torch.float32) - lift
    rounded = rounded.where(values.view(torch.int32) >= 0, -rounded)  # torch_npu lacks copysign.
    return torch.where(values.isnan(), values, rounded).to(dtype)


def key_of_table(seed: int, step: int, start: int) -> int:
    key = _mix(_mix(_mix(seed) + step) + start)
    return key - 2**64 if key >= 2**63 else key


def _mix(word: int) -> int:
    """The finalizer of SplitMix64."""
    word %= 2**64
    word = (word ^ (word >> 30)) * 0xBF58476D1CE4E5B9 % 2**64
    word = (word ^ (word >> 27)) * 0x94D049BB133111EB % 2**64
    return word ^ (word >> 31)


def scramble(words: Tensor) -> Tensor:
    """Wellons's "lowbias32". Its second factor is taken as negative, so that int64 holds it all."""
    words = (words ^ (words >> 16)) * 0x7FEB352D & _LOW_WORD
    words = (words ^ (words >> 15)) * (0x846CA68B - 2**32) & _LOW_WORD
    return words ^ (words >> 16)
