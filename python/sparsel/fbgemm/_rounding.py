"""The seed of stochastic rounding, for operators that are told of no step.

It is made of torch's seed and of the gradient, so a run that is resumed from a checkpoint rounds
as the unbroken one would. A gradient that comes again must not round the same way again, or a
small constant update would never arrive. So each table also counts its recent gradients.
"""

import weakref

import torch
from torch import Tensor

from sparsel._torch.library import LIBRARY

_SAMPLES = 251
_REMEMBERED = 1024

_repeats: "weakref.WeakKeyDictionary[torch.UntypedStorage, dict[int, int]]" = (
    weakref.WeakKeyDictionary()
)


def rounding_seed(weights: Tensor, grad: Tensor) -> Tensor:
    return torch.ops.sparsel.rounding_seed.default(weights, grad)


def _rounding_seed(weights: Tensor, grad: Tensor) -> Tensor:
    sample = grad.flatten()[:: grad.numel() // _SAMPLES | 1]
    digest = int(sample.view(torch.int32).sum())
    repeats = _repeats.setdefault(weights.untyped_storage(), {})
    repeats[digest] = count = repeats.pop(digest, 0) + 1
    if len(repeats) > _REMEMBERED:
        del repeats[next(iter(repeats))]
    return weights.new_full((), hash((torch.initial_seed(), digest, count)), dtype=torch.int64)


def _shapes(weights: Tensor, grad: Tensor) -> Tensor:
    return weights.new_empty((), dtype=torch.int64)


# An operator, so that a compiled graph computes the seed anew on each step.
LIBRARY.define("rounding_seed(Tensor weights, Tensor grad) -> Tensor")
LIBRARY.impl("rounding_seed", _rounding_seed, "CompositeExplicitAutograd")
torch.library.register_fake("sparsel::rounding_seed", _shapes, lib=LIBRARY)
