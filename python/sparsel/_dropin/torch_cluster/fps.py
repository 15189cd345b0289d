"""Farthest point sampling."""

from typing import Optional, Union

import torch
from torch import Tensor

from ._operators import public
from ._search import pointers


@public
def fps(
    src: Tensor,
    batch: Optional[Tensor] = None,
    ratio: Union[Tensor, float, None] = None,
    random_start: bool = True,
    batch_size: Optional[int] = None,
    ptr: Union[Tensor, list[int], None] = None,
) -> Tensor:
    """The ids of ceil(ratio * n) points of each cloud, each the farthest from those before.

    `ratio` is 0.5 unless given, and may have a number for each cloud. `ptr` stands in for `batch`.
    """
    if isinstance(ratio, Tensor):
        share = ratio
    else:
        share = torch.tensor(0.5 if ratio is None else ratio, dtype=torch.float64, device="cpu")
    if isinstance(ptr, Tensor):
        bounds = ptr
    elif ptr is None:
        bounds = pointers("fps:batch", src, batch, batch_size)
    else:
        bounds = torch.tensor(ptr, device=src.device)
    return torch.ops.torch_cluster.fps(src, bounds, share, random_start)
