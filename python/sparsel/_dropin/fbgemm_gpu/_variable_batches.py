"""Where the bags and results lie when each feature has a batch size of its own on each rank."""

from typing import NamedTuple

import torch
from torch import Tensor


class Batches(NamedTuple):
    first_bags: Tensor | None
    out_starts: Tensor | None
    rank_bags: Tensor | None
    most_bags: int
    most_rank_bags: int
    out_size: int


def batches_of(sizes: list[list[int]] | None, widths: list[int], device: torch.device) -> Batches:
    """`sizes` is by feature and then by rank. The result lies by rank and then by feature."""
    if sizes is None:
        return Batches(None, None, None, -1, -1, -1)
    if len(sizes) != len(widths):
        raise ValueError(
            f"batch_size_per_feature_per_rank has {len(sizes)} lists for {len(widths)} features"
        )
    totals = [sum(each) for each in sizes]
    out_sizes = [0]
    for rank in range(len(sizes[0])):
        for feature, width in enumerate(widths):
            out_sizes.append(sizes[feature][rank] * width)
    return Batches(
        torch.tensor([0] + totals, device=device).cumsum(0).int(),
        torch.tensor(out_sizes, device=device).cumsum(0),
        torch.tensor([[0] + each for each in sizes], device=device).cumsum(1).int(),
        max(totals),
        max([max(each) for each in sizes]),
        sum(out_sizes),
    )
