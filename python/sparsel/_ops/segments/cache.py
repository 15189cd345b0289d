"""Keeps indices grouped from one call to the next: the one cache of its kind.

A grouping hangs on the memory of its ids, not on a SparseTensor: layers make a new SparseTensor on
every call, and TorchScript and compiled graphs never hand theirs back. Nothing is trusted
without a look at the contents, since a write through `.data`, NumPy or DLPack moves no counter.
"""

import weakref
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar, cast

import torch
from torch import Tensor, UntypedStorage
from torch.multiprocessing.reductions import StorageWeakRef

from ..backends import backend_name, is_native
from ..fingerprint import can_fingerprint, fingerprint, view_of
from ..graph.transpose import transpose_kernel
from .grouping import group_ids, refresh_grouping

_Grouping = TypeVar("_Grouping", bound=tuple[Tensor, ...])

# A grouping that is larger than this, for its ids, is mostly pointers of empty segments. Making
# those again takes no longer than writing the result's rows for them.
_BYTES_PER_BYTE = 4
_SMALL_BYTES = 1 << 16
_IS_EMULATED = backend_name("cpu") == "gpu-emulator"


class Transposed(NamedTuple):
    colptr: Tensor
    row: Tensor
    order: Tensor
    """Where each entry stands in the untransposed matrix."""


class _Copies:
    """Checks a grouping on the portable path, where the host waits in any case."""

    def __init__(self, sources: tuple[Tensor, ...]) -> None:
        self._copies = [each.clone() for each in sources]

    def confirm(self, *sources: Tensor) -> bool:
        return all(map(torch.equal, self._copies, sources))


class _Refresher:
    """Has a GPU check a grouping, and mend it, while the host goes on."""

    def __init__(self, grouping: tuple[Tensor, ...], sources: tuple[Tensor, ...]) -> None:
        is_transposed = isinstance(grouping, Transposed)
        self._parts = grouping[0], grouping[-1], grouping[1] if is_transposed else None
        self._watch = sources[0].new_zeros(3, dtype=torch.int64)
        is_on_card = not self._watch.is_cpu
        self._news = torch.zeros(3, dtype=torch.int64, device="cpu", pin_memory=is_on_card)
        self.confirm(*sources)

    def confirm(self, ids: Tensor, rowptr: Tensor | None = None) -> bool:
        if self._news.tolist()[2]:  # The host has heard of a mending.
            _REWRITTEN.add(ids.untyped_storage())
            return False
        refresh_grouping(ids, rowptr, *self._parts, self._watch)
        self._news.copy_(self._watch, non_blocking=True)
        return True


class _Kept(NamedTuple):
    stamp: Hashable
    grouping: Any
    nbytes: int
    watch: object
    """Keeps alive the callback that drops a slice's grouping."""
    checker: _Copies | _Refresher | None = None


_KEPT: weakref.WeakKeyDictionary[UntypedStorage, dict[Hashable, _Kept]] = (
    weakref.WeakKeyDictionary()
)
_SOURCES: weakref.WeakKeyDictionary[UntypedStorage, weakref.ref[UntypedStorage]] = (
    weakref.WeakKeyDictionary()
)
# Mending is far slower than grouping, so nothing more is kept for memory that has needed it.
_REWRITTEN: weakref.WeakSet[UntypedStorage] = weakref.WeakSet()


def transposed_pattern(rowptr: Tensor, col: Tensor, n: int) -> Transposed:
    return _grouped(_transpose, col, n, rowptr)


def grouped_ids(ids: Tensor, count: int, is_saved: bool = False) -> tuple[Tensor, Tensor]:
    """`group_ids`, whose results must not be written to.

    A later call may mend them in place, so what `is_saved` for a backward pass is a copy.
    """
    ptr, order = grouping = _grouped(group_ids, ids, count)
    return (
        (ptr.clone(), order.clone())
        if is_saved and is_native("refresh_grouping", ids)
        else grouping
    )


def forget_groupings(ids: Tensor) -> None:
    """Frees what is kept for these ids, or for the matrix with these columns."""
    _KEPT.pop(ids.untyped_storage(), None)


def note_source(derived: Tensor, source: Tensor) -> None:
    """Lets what is kept for `derived` outlive it, as the next call will make it again."""
    _SOURCES[derived.untyped_storage()] = weakref.ref(_root_of(source))


def keep_with(ids: Tensor, key: Hashable, kept: object, nbytes: int) -> None:
    """Holds on to `kept` while the memory of `ids` lasts. What was used longest ago makes room."""
    storage = _root_of(ids)
    room = _BYTES_PER_BYTE * storage.nbytes() + _SMALL_BYTES - nbytes
    if room < 0:
        return
    by_key = _KEPT.setdefault(storage, {})
    by_key.pop(key, None)
    for other_key, other in reversed(list(by_key.items())):
        room -= other.nbytes
        if room < 0:
            by_key.pop(other_key, None)
    by_key[key] = _Kept(None, kept, nbytes, None)


def keeps_anything(ids: Tensor) -> bool:
    return bool(_KEPT.get(_root_of(ids)))


def _root_of(tensor: Tensor) -> UntypedStorage:
    storage = tensor.untyped_storage()
    source = _SOURCES.get(storage)
    root = None if source is None else source()
    return storage if root is None else root


def _grouped(
    group: Callable[..., _Grouping], ids: Tensor, count: int, *others: Tensor
) -> _Grouping:
    if not ids.is_cpu and _is_capturing(ids.device):
        return group(ids, count, *others)  # A replay may find other indices in the same memory.
    key, stamp = (group, view_of(ids)), (*map(_stamp, (ids, *others)), count, _setting_of(ids))
    kept = _KEPT.get(ids.untyped_storage(), {}).get(key)
    if kept is not None and kept.stamp == stamp:
        if kept.checker is None or kept.checker.confirm(ids, *others):
            return cast(_Grouping, kept.grouping)
    grouping = group(ids, count, *others)
    _keep(ids, others, key, stamp, grouping)
    return grouping


def _keep(
    ids: Tensor,
    rowptrs: tuple[Tensor, ...],
    key: Hashable,
    stamp: Hashable,
    grouping: tuple[Tensor, ...],
) -> None:
    storage = ids.untyped_storage()
    by_key = _KEPT.setdefault(storage, {})
    by_key.pop(key, None)
    sources, is_on_device = (ids, *rowptrs), not _is_hashed_here(ids)
    is_copied = is_on_device and not is_native("refresh_grouping", ids)
    nbytes = sum(each.nbytes for each in (*grouping, *(sources if is_copied else ())))
    if nbytes > _BYTES_PER_BYTE * ids.nbytes + _SMALL_BYTES or storage in _REWRITTEN:
        return
    others = sum(each.nbytes for each in list(by_key.values()))
    if others + nbytes > _BYTES_PER_BYTE * storage.nbytes() + _SMALL_BYTES:
        by_key.clear()
    # A row of an edge_index is still the whole matrix. A smaller part may die long before the rest.
    is_slice, source = 2 * ids.nbytes < storage.nbytes(), weakref.ref(storage)
    watch = weakref.ref(ids, lambda _: _drop(source(), key)) if is_slice else None
    checker: _Copies | _Refresher | None = None
    if is_on_device:
        checker = _Copies(sources) if is_copied else _Refresher(grouping, sources)
    by_key[key] = _Kept(stamp, grouping, nbytes, watch, checker)


def _drop(storage: UntypedStorage | None, key: Hashable) -> None:
    if storage is not None:
        _KEPT.get(storage, {}).pop(key, None)


def _transpose(col: Tensor, n: int, rowptr: Tensor) -> Transposed:
    int32 = max(rowptr.numel(), col.numel()) < 2**31
    return Transposed(*transpose_kernel(rowptr, col, None, True, n, int32))


def _is_capturing(device: torch.device) -> bool:
    ask = getattr(getattr(torch, device.type, None), "is_current_stream_capturing", None)
    return ask is not None and bool(ask())


def _is_hashed_here(indices: Tensor) -> bool:
    """Reading a device's memory would stall its queue. The emulator goes a device's way."""
    return indices.is_cpu and not _IS_EMULATED


def _setting_of(ids: Tensor) -> Hashable:
    """What must be the same for a device to use a grouping again.

    Another stream could read it before it is written, or after it is freed. One that was made in
    inference mode cannot be mended outside it.
    """
    if _is_hashed_here(ids):
        return None
    accelerator = torch.accelerator.current_accelerator()
    has_streams = accelerator is not None and accelerator.type == ids.device.type
    stream = torch.accelerator.current_stream(ids.device) if has_streams else None
    return stream, torch.is_inference_mode_enabled()


def _stamp(indices: Tensor) -> Hashable:
    """Changes when the indices do. On a device, a checker finds the changes that it misses."""
    if _is_hashed_here(indices):
        return fingerprint(indices) if can_fingerprint(indices) else object()
    version = None if indices.is_inference() else indices._version
    return StorageWeakRef(indices.untyped_storage()), view_of(indices), version
