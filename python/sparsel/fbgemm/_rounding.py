"""The seed of stochastic rounding, for operators that are told of no step.

It is made of torch's seed, the ids and the gradient, so a run that is resumed from a checkpoint
rounds as the unbroken one would. A batch that comes again with the same gradient must not round the
same way again, or a small constant update would never arrive. So each table counts recent ones.
"""

import weakref

import torch
from torch import Tensor

from sparsel._torch.library import LIBRARY
from sparsel._torch.portable.tables.rounding import scramble

_SAMPLES = 1021
_REMEMBERED = 1024

_repeats: "weakref.WeakKeyDictionary[torch.UntypedStorage, dict[int, int]]" = (
    weakref.WeakKeyDictionary()
)


def rounding_seed(weights: Tensor, ids: Tensor, grad: Tensor) -> Tensor:
    return torch.ops.sparsel.rounding_seed.default(weights, ids, grad)


def _rounding_seed(weights: Tensor, ids: Tensor, grad: Tensor) -> Tensor:
    digest = hash((_digest(ids), _digest(grad.flatten().view(torch.int32))))
    repeats = _repeats.setdefault(weights.untyped_storage(), {})
    repeats[digest] = count = repeats.pop(digest, 0) + 1
    if len(repeats) > _REMEMBERED:
        del repeats[next(iter(repeats))]
    return weights.new_full((), hash((torch.initial_seed(), digest, count)), dtype=torch.int64)


def _digest(words: Tensor) -> int:
    """Depends on each word's place, as some losses' gradients differ only in their signs."""
    sample = words[:: words.numel() // _SAMPLES | 1].long()
    places = torch.arange(1, sample.numel() + 1, device=words.device)
    return int((sample * scramble(places)).sum())


def _shapes(weights: Tensor, ids: Tensor, grad: Tensor) -> Tensor:
    return weights.new_empty((), dtype=torch.int64)


# An operator, so that a compiled graph computes the seed anew on each step.
LIBRARY.define("rounding_seed(Tensor weights, Tensor ids, Tensor grad) -> Tensor")
LIBRARY.impl("rounding_seed", _rounding_seed, "CompositeExplicitAutograd")
torch.library.register_fake("sparsel::rounding_seed", _shapes, lib=LIBRARY)
