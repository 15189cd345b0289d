"""Keeps indices grouped from one call to the next: the one cache of its kind.

A grouping hangs on the memory of its ids, not on a SparseTensor: layers make a new SparseTensor on
every call, and TorchScript and compiled graphs never hand theirs back. Values are not kept, since
a write through `.data` or NumPy could change them unnoticed.
"""

import weakref
from collections.abc import Hashable
from typing import NamedTuple

import torch
from torch import Tensor, UntypedStorage
from torch.multiprocessing.reductions import StorageWeakRef

from ..fingerprint import can_fingerprint, fingerprint, view_of
from ..graph.transpose import transpose_kernel

# A pattern that is larger than this, for its `col`, is mostly pointers of empty columns. Making
# those again takes no longer than writing the gradient's rows for them.
_BYTES_PER_BYTE = 4
_SMALL_BYTES = 1 << 16


class Transposed(NamedTuple):
    colptr: Tensor
    row: Tensor
    order: Tensor
    """Where each entry stands in the untransposed matrix."""


class _Kept(NamedTuple):
    stamp: Hashable
    pattern: Transposed
    nbytes: int
    watch: object
    """Keeps alive the callback that drops a slice's pattern."""


_KEPT: weakref.WeakKeyDictionary[UntypedStorage, dict[Hashable, _Kept]] = (
    weakref.WeakKeyDictionary()
)


def transposed_pattern(rowptr: Tensor, col: Tensor, n: int) -> Transposed:
    if col.is_cuda and torch.cuda.is_current_stream_capturing():
        return _transpose(rowptr, col, n)  # A replay may find other indices in the same memory.
    stamp = (_stamp(rowptr), _stamp(col), n, _stream_of(col))
    kept = _KEPT.get(col.untyped_storage(), {}).get(view_of(col))
    if kept is not None and kept.stamp == stamp:
        return kept.pattern
    pattern = _transpose(rowptr, col, n)
    _keep(col, stamp, pattern)
    return pattern


def forget_transpose(col: Tensor) -> None:
    """Frees what backward passes have kept for the matrix with these columns."""
    _KEPT.pop(col.untyped_storage(), None)


def _keep(col: Tensor, stamp: Hashable, pattern: Transposed) -> None:
    storage, view = col.untyped_storage(), view_of(col)
    by_view = _KEPT.setdefault(storage, {})
    by_view.pop(view, None)
    nbytes = sum(each.nbytes for each in pattern)
    if nbytes > _BYTES_PER_BYTE * col.nbytes + _SMALL_BYTES:
        return
    others = sum(each.nbytes for each in list(by_view.values()))
    if others + nbytes > _BYTES_PER_BYTE * storage.nbytes() + _SMALL_BYTES:
        by_view.clear()
    # A row of an edge_index is still the whole matrix. A smaller part may die long before the rest.
    is_slice, source = 2 * col.nbytes < storage.nbytes(), weakref.ref(storage)
    watch = weakref.ref(col, lambda _: _drop(source(), view)) if is_slice else None
    by_view[view] = _Kept(stamp, pattern, nbytes, watch)


def _drop(storage: UntypedStorage | None, view: Hashable) -> None:
    if storage is not None:
        _KEPT.get(storage, {}).pop(view, None)


def _transpose(rowptr: Tensor, col: Tensor, n: int) -> Transposed:
    int32 = max(rowptr.numel(), col.numel()) < 2**31
    return Transposed(*transpose_kernel(rowptr, col, None, True, n, int32))


def _stream_of(tensor: Tensor) -> Hashable:
    """Another stream could read a pattern before it is written, or after it is freed."""
    accelerator = None if tensor.is_cpu else torch.accelerator.current_accelerator()
    if accelerator is None or accelerator.type != tensor.device.type:
        return None
    return torch.accelerator.current_stream(tensor.device)


def _stamp(indices: Tensor) -> Hashable:
    """Changes when the indices do."""
    if can_fingerprint(indices):
        return fingerprint(indices)
    if indices.is_cpu or indices.is_inference():
        return object()
    # Reading a device's memory would stall its queue, so there we trust the version counter.
    return StorageWeakRef(indices.untyped_storage()), view_of(indices), indices._version
