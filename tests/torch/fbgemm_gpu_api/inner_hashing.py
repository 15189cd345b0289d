"""`zero_collision_hash` when it writes, which FBGEMM does only on a GPU."""

import random
import time

import pytest
import torch

ops, t = torch.ops.fbgemm, torch.tensor


class Table:
    def __init__(self, slots, max_probe=128, **options):
        self.identities, self.scores = ops.create_zch_buffer(slots, True, None, True)
        self.max_probe, self.options = max_probe, options

    def __call__(self, ids, scores=None, **options):
        if scores is not None:
            options |= {"metadata": self.scores, "input_metadata": t(scores, dtype=torch.int32)}
        slots, evicted = ops.zero_collision_hash(
            t(ids), self.identities, self.max_probe, True, **self.options | options
        )
        return slots.tolist(), evicted if evicted is None else evicted.tolist()

    def first_slots(self, ids):
        """A lookup that finds nothing gives these, and that is compared with FBGEMM's."""
        return Table(len(self.identities))(ids, readonly=True)[0]


def one_at_a_time(held, scores, first, key, score, threshold, policy, max_probe):
    """The slot of one id, and whether another id lost it."""
    reach = [(first + step) % len(held) for step in range(max_probe)]
    stale = [slot for slot in reach if held[slot] != -1 and scores[slot] < min(threshold, score)]
    free = [slot for slot in reach if held[slot] == -1 or (policy == 0 and slot in stale)]
    own = [slot for slot in reach if held[slot] == key]
    if not (choices := own + free + sorted(stale, key=scores.__getitem__)):
        return first, False
    slot = choices[0]
    evicts = held[slot] not in (-1, key)
    held[slot], scores[slot] = key, max(scores[slot], score)
    return slot, evicts


@pytest.mark.parametrize("policy", [0, 1])
def test_single_ids_settle_as_in_a_plain_hash_table(policy):
    table, rng = Table(12, 4, eviction_policy=policy), random.Random(0)
    held, scores, evictions = [-1] * 12, [-1] * 12, 0
    for now in range(20, 170):
        key, score = rng.randrange(40), now + rng.randrange(-15, 15)
        [first] = table.first_slots([key])
        slot, evicts = one_at_a_time(held, scores, first, key, score, now, policy, 4)
        assert table([key], [score], eviction_threshold=now) == ([slot], [slot] * evicts)
        evictions += evicts
    assert (table.identities[:, 0].tolist(), table.scores[:, 0].tolist()) == (held, scores)
    assert evictions > 20


def test_a_batch_gets_a_slot_for_each_distinct_id_until_the_table_is_full():
    table, counts = Table(100), torch.zeros(100, 1, dtype=torch.int64)
    ids = [key * 2**40 for key in (*range(100), *range(30))]
    slots, evicted = table(ids, runtime_meta=counts)
    assert (sorted(slots[:100]), slots[100:], evicted) == (list(range(100)), slots[:30], None)
    assert table(ids, readonly=True)[0] == table(ids)[0] == slots
    assert counts[slots[:100], 0].tolist() == [2] * 30 + [1] * 70
    assert table([5])[0] == table.first_slots([5])
    assert table([5, 0], disable_fallback=True)[0] == [-1, slots[0]]


@pytest.mark.parametrize("policy", [0, 1])
def test_a_batch_evicts_only_stale_ids_that_it_does_not_hold_itself(policy):
    table = Table(8, eviction_policy=policy)
    old, _ = table(list(range(8)), [1, 2, 3, 4, 9, 9, 9, 9], eviction_threshold=1)
    options = {"eviction_threshold": 5, "disable_fallback": True}
    slots, evicted = table([10, 11, 12, 13, 10, 0], [9] * 6, **options)
    assert evicted == sorted(old[1:4]) == sorted({*slots[:4]} - {-1})
    assert (slots[:4].count(-1), slots[4], slots[5]) == (1, slots[0], old[0])


def test_ids_expire_by_the_clock():
    table, hour = Table(1), int(time.time()) // 3600
    assert table([7], metadata=table.scores, exp_hours=5) == ([0], [])
    assert table([8], metadata=table.scores, exp_hours=5, disable_fallback=True) == ([-1], [])
    assert table.scores.item() in (hour, hour + 1)
    table.scores -= 7
    assert table([8], metadata=table.scores, exp_hours=5) == ([0], [0])


def test_shards_and_reserved_slots():
    table = Table(20, opt_in_prob=50, num_reserved_slots=2, local_sizes=t([10] * 4))
    options = {"offsets": t([0, 10, 0, 10]), "opt_in_rands": t([0, 49, 50, 99], dtype=torch.int32)}
    slots, _ = table([1, 2, 3, 4], **options)
    assert [(slot // 10, slot % 10 >= 8) for slot in slots] == [(0, 0), (1, 0), (0, 1), (1, 1)]
    assert table.identities[slots, 0].tolist() == [1, 2, -1, -1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"local_sizes": t([4]), "offsets": t([1])}, "4 slots from 1 on, but identities has 4"),
        ({"local_sizes": t([0])}, "has 0 slots"),
        ({"eviction_policy": 1}, "metadata must be given"),
        ({"opt_in_prob": 50}, "num_reserved_slots is -1"),
        ({"output_on_uvm": True}, "output_on_uvm"),
        ({"runtime_meta": t([[0]])}, r"runtime_meta must have shape \[4, 1\]"),
    ],
)
def test_a_refused_call_changes_nothing(options, message):
    table = Table(4)
    with pytest.raises(RuntimeError, match=f"zero_collision_hash: .*{message}"):
        table([1], **options)
    assert (table.identities == -1).all()
