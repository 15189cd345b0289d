"""The seed of stochastic rounding, for operators that are told of no step.

It is made of torch's seed, the ids and the gradient, so a run that is resumed from a checkpoint
rounds as the unbroken one would. A batch that comes again with the same gradient must not round the
same way again, or a small constant update would never arrive. So each table counts recent ones.
"""

import weakref

import torch
from torch import Tensor

from sparsel._ops.library import declare
from sparsel._ops.tables.rounding import scramble

_SAMPLES = 1021
_REMEMBERED = 1024
_ODD = 0x5851F42D4C957F2D

_repeats: "weakref.WeakKeyDictionary[torch.UntypedStorage, dict[int, int]]" = (
    weakref.WeakKeyDictionary()
)
_recent: "weakref.WeakKeyDictionary[torch.UntypedStorage, Tensor]" = weakref.WeakKeyDictionary()


@declare(
    lambda weights: weights.new_empty((), dtype=torch.int64), is_native=False, keeps_memory=True
)
def rounding_seed(weights: Tensor, ids: Tensor, grad: Tensor) -> Tensor:
    """An operator, so that a compiled graph computes the seed anew on each step."""
    if weights.is_cuda:
        return seed_without_waiting(weights, ids, grad)
    digest = hash(tuple(map(int, _digests(ids, grad))))
    repeats = _repeats.setdefault(weights.untyped_storage(), {})
    repeats[digest] = count = repeats.pop(digest, 0) + 1
    if len(repeats) > _REMEMBERED:
        del repeats[next(iter(repeats))]
    return weights.new_full((), hash((torch.initial_seed(), digest, count)), dtype=torch.int64)


def seed_without_waiting(weights: Tensor, ids: Tensor, grad: Tensor) -> Tensor:
    """Counts repeats on the device, in a list of the latest digests and their counts."""
    digest = torch.add(*_digests(ids, grad), alpha=_ODD)
    if (recent := _recent.get(weights.untyped_storage())) is None:
        with torch.inference_mode(False):
            recent = _recent[weights.untyped_storage()] = digest.new_zeros(_REMEMBERED, 2)
    count = (recent[:, 1] * (recent[:, 0] == digest)).max() + 1
    recent.copy_(torch.cat([torch.stack([digest, count])[None], recent[:-1]]))
    return torch.add(count, digest, alpha=_ODD) ^ torch.initial_seed() % 2**63


def _digests(ids: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
    return _digest(ids), _digest(grad.flatten().view(torch.int32))


def _digest(words: Tensor) -> Tensor:
    """Depends on each word's place, as some losses' gradients differ only in their signs."""
    sample = words[:: words.numel() // _SAMPLES | 1].long()
    places = torch.arange(1, sample.numel() + 1, device=words.device)
    return (sample * scramble(places)).sum()
