"""A hash table of ids with linear probing, in which a whole batch looks and settles at once."""

from typing import NamedTuple

import torch
from torch import Tensor

from sparsel._ops.chunks import chunks

EMPTY = -1


def _signed(number: int) -> int:
    return number - 2**64 if number >= 2**63 else number


def _shifted(words: Tensor, bits: int) -> Tensor:
    return (words >> bits) & ((1 << (64 - bits)) - 1)


def _rotated(words: Tensor, bits: int) -> Tensor:
    return (words << bits) | _shifted(words, 64 - bits)


def _mixed(words: Tensor) -> Tensor:
    for factor in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
        words = (words ^ _shifted(words, 33)) * _signed(factor)
    return words ^ _shifted(words, 33)


def murmur_hash(ids: Tensor) -> Tensor:
    """MurmurHash3's 128 bits for each id and eight zero bytes, folded into 64 by exclusive or."""
    block = _rotated(ids.long() * _signed(0x87C37B91114253D5), 31) * 0x4CF5AD432745937F
    low = _rotated(block, 27) * 5 + 0x52DCE729
    high = (low * 5 + 0x38495AB5) ^ 16
    low = (low ^ 16) + high
    low, high = _mixed(low), _mixed(high + low)
    return (low + high) ^ (low + 2 * high)


class Probes(NamedTuple):
    """Each id has `tries` slots from its `start` on, around a ring of `size` slots at `base`."""

    identity: Tensor
    start: Tensor
    size: Tensor
    base: Tensor
    tries: int

    def slots(self, ids: Tensor, steps: Tensor | int) -> Tensor:
        return self.base[ids] + (self.start[ids] + steps) % self.size[ids]


class Eviction(NamedTuple):
    """An id may take a slot whose score is below both its own and the threshold."""

    slot_scores: Tensor
    scores: Tensor
    threshold: int
    takes_oldest: bool  # And only if no slot is empty. Otherwise it takes the first.

    def note(self, ids: Tensor, slots: Tensor) -> None:
        self.slot_scores.scatter_reduce_(0, slots, self.scores[ids], "amax")


def find(table: Tensor, probes: Probes, stops_at_empty: bool) -> Tensor:
    """Each id's slot, or EMPTY."""
    found = torch.full_like(probes.start, EMPTY)
    ids = torch.arange(found.numel(), device=found.device)
    for step in range(probes.tries):
        if ids.numel() == 0:
            break
        slots = probes.slots(ids, step)
        holders = table[slots]
        is_there = holders == probes.identity[ids]
        found[ids[is_there]] = slots[is_there]
        ids = ids[~(is_there | (holders == EMPTY)) if stops_at_empty else ~is_there]
    return found


def insert(
    table: Tensor, probes: Probes, new_ids: Tensor, found: Tensor, eviction: Eviction | None
) -> Tensor:
    """Writes the slots that `new_ids` get into `found`, and gives those that changed hands.

    Of the ids that want one slot, the earliest gets it, and the others choose again.
    """
    steps, evicted = torch.arange(probes.tries, device=table.device), [found[:0]]
    for chunk in chunks(0, new_ids.numel(), probes.tries):
        ids = new_ids[chunk]
        while ids.numel() > 0:
            ids, slots = _choose(table, probes, ids, probes.slots(ids[:, None], steps), eviction)
            wanted, rivals = slots.unique(return_inverse=True)
            winners = torch.empty_like(wanted).scatter_reduce_(
                0, rivals, ids, "amin", include_self=False
            )
            holders = table[wanted]
            evicted.append(wanted[(holders != EMPTY) & (holders != probes.identity[winners])])
            table[wanted] = probes.identity[winners]
            is_settled = table[slots] == probes.identity[ids]  # A winner's repeats too.
            found[ids[is_settled]] = slots[is_settled]
            if eviction is not None:
                eviction.note(ids[is_settled], slots[is_settled])
            ids = ids[~is_settled]
    return torch.cat(evicted).unique()


def _choose(
    table: Tensor, probes: Probes, ids: Tensor, reach: Tensor, eviction: Eviction | None
) -> tuple[Tensor, Tensor]:
    """The ids that can have a slot within their reach, and the best one for each."""
    holders = table[reach]
    # An id's own slot ranks first, then a free one, then others by their 32-bit scores.
    own, free, never = -(2**33), -(2**32), 2**32
    ranks = torch.where(holders == EMPTY, free, never)
    if eviction is not None:
        scores = eviction.slot_scores[reach].long()
        is_stale = (scores < eviction.threshold) & (scores < eviction.scores[ids, None])
        stale_ranks = scores if eviction.takes_oldest else free
        ranks = ranks.minimum(torch.where(is_stale, stale_ranks, never))
    best, steps = ranks.masked_fill(holders == probes.identity[ids, None], own).min(1, keepdim=True)
    can_settle = best[:, 0] < never
    return ids[can_settle], reach.gather(1, steps)[can_settle, 0]
