"""Keeps indices grouped from one call to the next: the one cache of its kind.

A grouping hangs on the memory of its ids, not on a SparseTensor: layers make a new SparseTensor on
every call, and TorchScript and compiled graphs never hand theirs back. Nothing on the CPU is
trusted without a hash, since a write through `.data` or NumPy could change it unnoticed.
"""

import weakref
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar, cast

import torch
from torch import Tensor, UntypedStorage
from torch.multiprocessing.reductions import StorageWeakRef

from ..fingerprint import can_fingerprint, fingerprint, view_of
from ..graph.transpose import transpose_kernel
from .grouping import group_ids

_Grouping = TypeVar("_Grouping", bound=tuple[Tensor, ...])

# A grouping that is larger than this, for its ids, is mostly pointers of empty segments. Making
# those again takes no longer than writing the result's rows for them.
_BYTES_PER_BYTE = 4
_SMALL_BYTES = 1 << 16


class Transposed(NamedTuple):
    colptr: Tensor
    row: Tensor
    order: Tensor
    """Where each entry stands in the untransposed matrix."""


class _Kept(NamedTuple):
    stamp: Hashable
    grouping: Any
    nbytes: int
    watch: object
    """Keeps alive the callback that drops a slice's grouping."""


_KEPT: weakref.WeakKeyDictionary[UntypedStorage, dict[Hashable, _Kept]] = (
    weakref.WeakKeyDictionary()
)
_SOURCES: weakref.WeakKeyDictionary[UntypedStorage, weakref.ref[UntypedStorage]] = (
    weakref.WeakKeyDictionary()
)


def transposed_pattern(rowptr: Tensor, col: Tensor, n: int) -> Transposed:
    return _grouped(_transpose, col, n, rowptr)


def grouped_ids(ids: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`group_ids`, whose results must not be written to."""
    return _grouped(group_ids, ids, count)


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
    if ids.is_cuda and torch.cuda.is_current_stream_capturing():
        return group(ids, count, *others)  # A replay may find other indices in the same memory.
    key, stamp = (group, view_of(ids)), (*map(_stamp, (ids, *others)), count, _stream_of(ids))
    kept = _KEPT.get(ids.untyped_storage(), {}).get(key)
    if kept is not None and kept.stamp == stamp:
        return cast(_Grouping, kept.grouping)
    grouping = group(ids, count, *others)
    _keep(ids, key, stamp, grouping)
    return grouping


def _keep(ids: Tensor, key: Hashable, stamp: Hashable, grouping: tuple[Tensor, ...]) -> None:
    storage = ids.untyped_storage()
    by_key = _KEPT.setdefault(storage, {})
    by_key.pop(key, None)
    nbytes = sum(each.nbytes for each in grouping)
    if nbytes > _BYTES_PER_BYTE * ids.nbytes + _SMALL_BYTES:
        return
    others = sum(each.nbytes for each in list(by_key.values()))
    if others + nbytes > _BYTES_PER_BYTE * storage.nbytes() + _SMALL_BYTES:
        by_key.clear()
    # A row of an edge_index is still the whole matrix. A smaller part may die long before the rest.
    is_slice, source = 2 * ids.nbytes < storage.nbytes(), weakref.ref(storage)
    watch = weakref.ref(ids, lambda _: _drop(source(), key)) if is_slice else None
    by_key[key] = _Kept(stamp, grouping, nbytes, watch)


def _drop(storage: UntypedStorage | None, key: Hashable) -> None:
    if storage is not None:
        _KEPT.get(storage, {}).pop(key, None)


def _transpose(col: Tensor, n: int, rowptr: Tensor) -> Transposed:
    int32 = max(rowptr.numel(), col.numel()) < 2**31
    return Transposed(*transpose_kernel(rowptr, col, None, True, n, int32))


def _stream_of(tensor: Tensor) -> Hashable:
    """Another stream could read a grouping before it is written, or after it is freed."""
    accelerator = None if tensor.is_cpu else torch.accelerator.current_accelerator()
    if accelerator is None or accelerator.type != tensor.device.type:
        return None
    return torch.accelerator.current_stream(tensor.device)


def _stamp(indices: Tensor) -> Hashable:
    """Changes when the indices do."""
    if indices.is_cpu:
        return fingerprint(indices) if can_fingerprint(indices) else object()
    if indices.is_inference():
        return object()
    # Reading a device's memory would stall its queue, so there we trust the version counter.
    return StorageWeakRef(indices.untyped_storage()), view_of(indices), indices._version
