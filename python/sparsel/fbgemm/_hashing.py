"""Gives each id a row of its own while there is room: TorchRec's hashed managed collision."""

import time
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sparsel._ops.checks import INDEX_DTYPES, check_dtype, check_shape, check_vector, first_true
from sparsel._ops.jagged.bucketize import divide_unsigned
from sparsel._ops.library import data_dependent_size

from ._probing import EMPTY, Eviction, Probes, find, insert, murmur_hash
from ._serving import supply

_INT32 = (torch.int32,)


class _Call(NamedTuple):
    input: Tensor
    identities: Tensor
    max_probe: int
    circular_probe: bool
    exp_hours: int
    readonly: bool
    local_sizes: Tensor | None
    offsets: Tensor | None
    metadata: Tensor | None
    output_on_uvm: bool
    disable_fallback: bool
    modulo_identity: bool
    input_metadata: Tensor | None
    eviction_threshold: int
    eviction_policy: int
    opt_in_prob: int
    num_reserved_slots: int
    opt_in_rands: Tensor | None
    runtime_meta: Tensor | None

    @property
    def evicts(self) -> bool:
        is_asked = max(self.exp_hours, self.eviction_threshold, self.eviction_policy) > 0
        return is_asked and not self.readonly


def _create(
    size: int, with_scores: bool, device: torch.device | None, is_long: bool
) -> tuple[Tensor, Tensor | None]:
    def empty_slots(dtype: torch.dtype) -> Tensor:
        return torch.full((size, 1), EMPTY, dtype=dtype, device=device)

    identities = empty_slots(torch.int64 if is_long else torch.int32)
    return identities, empty_slots(torch.int32) if with_scores else None


def _check(call: _Call) -> None:
    check_vector("input", call.input, INDEX_DTYPES)
    is_long = call.input.dtype == torch.int64
    check_dtype("identities", call.identities, INDEX_DTYPES if is_long else _INT32)
    if call.identities.dim() != 2 or call.identities.size(1) == 0:
        raise ValueError(f"identities must be a column, but is {list(call.identities.shape)}")
    for name in ("local_sizes", "offsets", "input_metadata", "opt_in_rands"):
        if (each := getattr(call, name)) is not None:
            check_vector(name, each.flatten(), INDEX_DTYPES, call.input.numel())
    for name, dtypes in (("metadata", _INT32), ("runtime_meta", (torch.int64,))):
        if (each := getattr(call, name)) is not None and not call.readonly:
            check_dtype(name, each, dtypes)
            check_shape(name, each, [call.identities.size(0), 1])
    if not call.circular_probe or call.output_on_uvm or call.modulo_identity:
        raise ValueError(
            "circular_probe must be true, and output_on_uvm and _modulo_identity_DPRECATED false"
        )
    if call.max_probe < 1:
        raise ValueError(f"max_probe must be positive, but is {call.max_probe}")
    if call.eviction_policy not in (0, 1):
        raise ValueError(f"eviction_policy must be 0 or 1, but is {call.eviction_policy}")
    if call.evicts != (call.metadata is not None):
        raise ValueError("metadata must be given if the call evicts, and only then")
    has_scores = call.input_metadata is not None
    if has_scores != (call.eviction_threshold != -1) or (has_scores and call.exp_hours != -1):
        raise ValueError("input_metadata and eviction_threshold go together, without exp_hours")
    chance, reserved = call.opt_in_prob, call.num_reserved_slots
    is_off = (chance, reserved) == (-1, -1) and call.opt_in_rands is None
    if not is_off and not (0 < chance <= 100 and reserved > 0):
        raise ValueError(
            "opting in needs an opt_in_prob of 1 to 100 and reserved slots, "
            f"but opt_in_prob is {chance} and num_reserved_slots is {reserved}"
        )


def _probes(call: _Call, hashes: Tensor) -> Probes:
    slots, reserved = call.identities.size(0), max(call.num_reserved_slots, 0)
    size, base = (
        torch.full_like(hashes, default) if given is None else given.flatten().long()
        for given, default in ((call.local_sizes, slots), (call.offsets, 0))
    )
    if (at := first_true((size <= reserved) | (base < 0) | (base > slots - size))) is not None:
        raise ValueError(
            f"input[{at}] has {int(size[at])} slots from {int(base[at])} on, "
            f"but identities has {slots}, and {reserved} are reserved"
        )
    identity = call.input
    if identity.dtype != call.identities.dtype:
        identity = identity.fmod(2**31 - 1).int()
    _, start = divide_unsigned(hashes, size - reserved)
    return Probes(identity, start, size - reserved, base, min(call.max_probe, slots))


def _eviction(call: _Call) -> Eviction | None:
    if call.metadata is None:
        return None
    hour = int(time.time()) // 3600
    scores = call.input_metadata
    scores = torch.full_like(call.input, hour) if scores is None else scores.flatten()
    threshold = hour - call.exp_hours if call.exp_hours > 0 else call.eviction_threshold
    return Eviction(call.metadata[:, 0], scores.int(), threshold, call.eviction_policy == 1)


def _hash(*args: Any) -> tuple[Tensor, Tensor | None]:
    _check(call := _Call(*args))
    hashes, table = murmur_hash(call.input), call.identities[:, 0]
    probes, evicted = _probes(call, hashes), None
    found = find(table, probes, stops_at_empty=not call.readonly)
    shared = probes.base + probes.start  # Where an id goes that has no slot of its own.
    if call.num_reserved_slots > 0:
        _, spare = divide_unsigned(hashes, hashes.new_full((), call.num_reserved_slots))
        shared = probes.base + probes.size + spare
    stays_out = torch.zeros_like(found, dtype=torch.bool)
    if call.opt_in_rands is not None:
        stays_out = (found == EMPTY) & (call.opt_in_rands.flatten() >= call.opt_in_prob)

    if not call.readonly:
        if (eviction := _eviction(call)) is not None:
            # First, so that the batch's new ids do not evict its known ones.
            known = ((found != EMPTY) | stays_out).nonzero()[:, 0]
            eviction.note(known, shared.where(stays_out, found)[known])
        new_ids = ((found == EMPTY) & ~stays_out).nonzero()[:, 0]
        evicted = insert(table, probes, new_ids, found, eviction)
        if call.runtime_meta is not None:
            uses = found[found != EMPTY]
            counts = call.runtime_meta[:, 0].index_fill_(0, evicted, 0)
            counts.index_add_(0, uses, torch.ones_like(uses))
    is_shared = stays_out if call.disable_fallback else found == EMPTY
    return shared.where(is_shared, found), evicted if call.evicts else None


def _shapes(*args: Any) -> tuple[Tensor, Tensor | None]:
    call = _Call(*args)
    slots = call.input.new_empty(call.input.shape, dtype=torch.int64)
    if not call.evicts:
        return slots, None
    return slots, slots.new_empty(0 if slots.device.type == "meta" else data_dependent_size())


supply(
    "create_zch_buffer(int size, bool support_evict=False, Device? device=None,"
    " bool long_type=False) -> (Tensor, Tensor)",
    _create,
)
supply(
    "zero_collision_hash(Tensor input, Tensor identities, int max_probe, bool circular_probe=False,"
    " int exp_hours=-1, bool readonly=False, Tensor? local_sizes=None, Tensor? offsets=None,"
    " Tensor? metadata=None, bool output_on_uvm=False, bool disable_fallback=False,"
    " bool _modulo_identity_DPRECATED=False, Tensor? input_metadata=None,"
    " int eviction_threshold=-1, int eviction_policy=0, int opt_in_prob=-1,"
    " int num_reserved_slots=-1, Tensor? opt_in_rands=None, Tensor? runtime_meta=None)"
    " -> (Tensor, Tensor)",
    _hash,
    fake=_shapes,
)
