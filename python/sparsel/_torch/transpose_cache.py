"""Keeps a matrix's transposed pattern from one backward pass to the next.

The pattern hangs on the memory of `col`, not on a SparseTensor: layers make a new SparseTensor on
every call, and TorchScript and compiled graphs never hand theirs back. Values are not kept, since
a write through `.data` or NumPy could change them unnoticed.
"""

from collections.abc import Hashable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, UntypedStorage
from torch.multiprocessing.reductions import StorageWeakRef

from .backends import backend_name
from .library import LIBRARY

LIBRARY.define("fingerprint(Tensor indices) -> int")
_CAN_FINGERPRINT = backend_name("cpu") == "cpu"


class Transposed(NamedTuple):
    colptr: Tensor
    row: Tensor
    order: Tensor
    """Where each entry stands in the untransposed matrix."""


_Kept = dict[Hashable, tuple[Hashable, Transposed]]
_KEPT: WeakKeyDictionary[UntypedStorage, _Kept] = WeakKeyDictionary()


def transposed_pattern(rowptr: Tensor, col: Tensor, n: int) -> Transposed:
    if col.is_cuda and torch.cuda.is_current_stream_capturing():
        return _transpose(rowptr, col, n)  # A replay may find other indices in the same memory.
    storage, view = col.untyped_storage(), _view_of(col)
    stamp = (_stamp(rowptr), _stamp(col), n, _stream_of(col))
    kept = _KEPT.get(storage, {})
    if view in kept and kept[view][0] == stamp:
        return kept[view][1]

    pattern = _transpose(rowptr, col, n)
    # Slices of one tensor each keep a pattern, but together no more entries than the whole.
    others = {key: item for key, item in kept.items() if key != view}
    entries = col.numel() + sum(item[1].row.numel() for item in others.values())
    if entries * col.element_size() > storage.nbytes():
        others = {}
    _KEPT[storage] = {**others, view: (stamp, pattern)}
    return pattern


def forget_transpose(col: Tensor) -> None:
    """Frees what backward passes have kept for the matrix with these columns."""
    _KEPT.pop(col.untyped_storage(), None)


def _transpose(rowptr: Tensor, col: Tensor, n: int) -> Transposed:
    int32 = max(rowptr.numel(), col.numel()) < 2**31
    return Transposed(*torch.ops.sparsel.transpose(rowptr, col, None, True, n, int32))


def _view_of(tensor: Tensor) -> Hashable:
    return tensor.storage_offset(), tensor.numel(), tensor.stride(), tensor.dtype


def _stream_of(tensor: Tensor) -> Hashable:
    """Another stream could read a pattern before it is written, or after it is freed."""
    accelerator = None if tensor.is_cpu else torch.accelerator.current_accelerator()
    if accelerator is None or accelerator.type != tensor.device.type:
        return None
    return torch.accelerator.current_stream(tensor.device)


def _stamp(indices: Tensor) -> Hashable:
    """Changes when the indices do."""
    if indices.is_cpu and _CAN_FINGERPRINT:
        return torch.ops.sparsel.fingerprint.default(indices)
    if indices.is_cpu or indices.is_inference():
        return object()
    # Reading a device's memory would stall its queue, so there we trust the version counter.
    return StorageWeakRef(indices.untyped_storage()), _view_of(indices), indices._version
