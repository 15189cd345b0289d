"""How many a ratio of some things is."""

import torch
from torch import Tensor

from ..errors import bad_argument


def share_of(sizes: Tensor, ratio: Tensor) -> Tensor:
    """Rounded up, but not where `ratio` is just the rounding of an exact share, as 0.07 is."""
    if ratio.dtype != torch.float64:
        ratio = ratio.float()
    if not bool(((ratio >= 0) & (ratio < 2**31)).all()):
        raise bad_argument("ratio", f" must be finite and not negative, but is {ratio.tolist()}")
    shares = sizes.double() * ratio
    nearest = shares.round()
    return nearest.where((nearest / sizes).to(ratio.dtype) == ratio, shares.ceil()).long()
