"""The lists that permute column blocks, and permute them back."""

import torch
from torch import Tensor

from ._features import starts_of


def block_lists(
    widths: list[int], permute: list[int], device: torch.device | None
) -> dict[str, Tensor]:
    """Under FBGEMM's names for them, in the order that the operators take."""
    lists = {
        "_offset_dim_list": starts_of(widths),
        "_permute": permute,
        "_inv_offset_dim_list": starts_of(widths[block] for block in permute),
        "_inv_permute": sorted(range(len(permute)), key=permute.__getitem__),
    }
    return {
        name: torch.tensor(numbers, dtype=torch.int64, device=device)
        for name, numbers in lists.items()
    }
