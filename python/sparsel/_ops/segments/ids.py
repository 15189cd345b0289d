"""A vector of ids, known by its content, with the groupings that have been asked of it."""

import weakref
from collections.abc import Callable, Hashable

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..autograd import has_values
from ..checks import first_true
from ..fingerprint import can_fingerprint, fingerprint
from ..library import declare
from ..schemas import Size
from .cache import keep_with, keeps_anything
from .grouping import group_ids

# Fewer weights stay in a core's cache, where their order hardly matters.
_FEWEST_ARRANGED = 1 << 17


class Ids:
    """A private copy, so nothing that the program does to its tensor can change these."""

    def __init__(self, index: Tensor, key: Hashable) -> None:
        lowest, highest = map(int, torch.aminmax(index)) if index.numel() > 0 else (0, -1)
        self.key = key
        is_usable = lowest >= 0 and highest < 2**31 - 1
        dtype = torch.int32 if is_usable else torch.int64
        self.values = index.to(dtype, memory_format=torch.contiguous_format, copy=True)
        self.bound = highest + 1 if is_usable else 2**63  # The fewest rows that hold them all.
        self._grouping: tuple[Tensor, Tensor] | None = None
        self._derived: dict[str, tuple[Hashable, Tensor]] = {}
        self._last_weights: int | None = None

    def check(self, nodes: int) -> None:
        if self.bound > nodes:
            edge = first_true((self.values < 0) | (self.values >= nodes))
            node = int(self.values[edge or 0])
            raise IndexError(f"Edge {edge} names node {node}, but there are {nodes} nodes.")

    def grouping(self, count: int) -> tuple[Tensor, Tensor]:
        """`group_ids`, whose results must not be written to."""
        if self._grouping is None:
            self._grouping = group_ids(self.values, self.bound)
        ptr, order = self._grouping
        if count != self.bound:
            ptr = pad(ptr, (0, count - self.bound), value=order.numel())
        return ptr, order

    def arranged(self, other: "Ids") -> Tensor:
        """The other ids, in the order of this grouping."""
        order = self.grouping(self.bound)[1]
        return self.derived("arranged", other.key, lambda: other.values.index_select(0, order))

    def weights(self, given: Tensor) -> tuple[Tensor, Tensor | None]:
        """A weight for each id, and the order to read them in, unless they are in it already.

        A layer often brings the same weights again, which then are worth arranging.
        """
        order = self.grouping(self.bound)[1]
        if given.numel() < _FEWEST_ARRANGED or given.dtype is not torch.float32:
            return given, order
        bits = given.detach().view(torch.int32)
        if not can_fingerprint(bits):
            return given, order
        earlier, self._last_weights = self._last_weights, fingerprint(bits)
        if earlier != self._last_weights:
            self._derived.pop("weights", None)
            return given, order
        return self.derived("weights", earlier, lambda: given.detach().index_select(0, order)), None

    def nbytes(self) -> int:
        """With room for the grouping and for two derived vectors, if they are yet to come."""
        derived = sum(tensor.nbytes for _, tensor in list(self._derived.values()))
        return 2 * self.values.nbytes + max(derived, 2 * self.values.nbytes) + 8 * self.bound

    def derived(self, kind: str, stamp: Hashable, make: Callable[[], Tensor]) -> Tensor:
        """Keeps the last of each kind, as a graph has one other end. It must not be written to."""
        kept = self._derived.get(kind)
        if kept is None or kept[0] != stamp:
            kept = self._derived[kind] = stamp, make()
        return kept[1]


class TracedIds:
    """Stands for Ids while a graph is compiled. The graph hashes them once, into `key`."""

    def __init__(self, index: Tensor) -> None:
        self.index, self.key = index, content_key(index)


AnyIds = Ids | TracedIds

_ALIVE: weakref.WeakValueDictionary[Hashable, Ids] = weakref.WeakValueDictionary()


@declare(lambda index: index.new_empty(1, dtype=torch.int64), is_native=False)
def content_key(index: Tensor) -> Tensor:
    return index.new_tensor([fingerprint(index) if can_fingerprint(index) else 0], dtype=torch.long)


def any_ids_of(index: Tensor) -> AnyIds:
    return ids_of(index) if has_values(index) else TracedIds(index)


def ids_of(index: Tensor, hashed: int | None = None) -> Ids:
    """On the CPU, equal vectors share one Ids, which lives as long as the memory of any of them."""
    if not can_fingerprint(index):
        return Ids(index, object())
    key = fingerprint(index) if hashed is None else hashed, index.numel(), index.dtype
    ids = _ALIVE.get(key)
    if ids is None:
        ids = _ALIVE[key] = Ids(index, key)
    keep_with(index, key, ids, ids.nbytes())
    return ids


def kept_ids(index: Tensor) -> Ids | None:
    """`ids_of`, if that would find them."""
    if not (can_fingerprint(index) and keeps_anything(index)):
        return None
    return _ALIVE.get((fingerprint(index), index.numel(), index.dtype))


def counted(ids: AnyIds, count: int) -> Tensor:
    """How many times each id below `count` occurs."""
    if isinstance(ids, TracedIds):
        return count_ids(ids.index, ids.key, count)
    ids.check(count)
    return ids.grouping(count)[0].diff()


@declare(lambda key, count: key.new_empty(count), is_native=False, keeps_memory=True)
def count_ids(index: Tensor, key: Tensor, count: Size) -> Tensor:
    return counted(ids_of(index, int(key)), count)
