"""Ordinary dense gradients that are made in time proportional to their rows, and remember them.

Each table has a buffer that is zero but for the rows of its last gradient. The program gets a
copy-on-write clone of it. Any write, also through `.data` or NumPy, first moves the clone to other
memory. So while it has the buffer's address, the list of rows is true.
"""

import weakref
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from sparsel import _profile
from sparsel._ops.reduce import SUM
from sparsel._ops.segments.by_ids import segment_reduce_kernel
from sparsel._ops.tables.row_gradients import RowSums, set_rows

# How many gradients are made without a buffer after one was written to. Such a write pays for a
# copy, and the program is likely to repeat it.
_PAUSE = 50
_WRITTEN_TO = (
    "A table's gradient was written to after the backward pass, as by a loss on the whole table, "
    "GradScaler, DDP or zero_grad(set_to_none=False). So each of its steps visits every row."
)
_NO_ROWS = torch.empty(0, dtype=torch.int64, device="cpu")


def address_of(tensor: Tensor) -> int:
    """Of its storage. `data_ptr` would count as a write."""
    return torch._C._data_address(tensor)  # type: ignore[attr-defined]


@dataclass(eq=False)
class _Held:
    tensor: Tensor
    nonzero: RowSums
    buffer: "weakref.ref[Buffer]"


class Buffer:
    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self._held: list[_Held] = []  # At most one. A thread that writes takes it out first.
        self._pause = 0

    def lend(self, shape: torch.Size, nonzero: RowSums) -> Tensor:
        held = self._take()
        if held is not None and (held.tensor.shape, held.tensor.dtype) == (
            shape,
            nonzero.sums.dtype,
        ):
            tensor = held.tensor
            set_rows(tensor, held.nonzero.rows, *nonzero)
        else:  # Our kernels' results lie in huge pages.
            tensor = segment_reduce_kernel(*nonzero, shape[0], SUM)
        if self._pause > 0:
            self._pause -= 1
            return tensor
        return self._hold(tensor, nonzero)._lazy_clone()

    def pause(self) -> None:
        if self._held:
            self._held, self._pause = [], _PAUSE
            _profile.note(_WRITTEN_TO)

    def _take(self) -> _Held | None:
        try:
            return self._held.pop()
        except IndexError:
            return None

    def _hold(self, tensor: Tensor, nonzero: RowSums) -> Tensor:
        held = _Held(tensor, nonzero, weakref.ref(self))
        self._held = [held]
        _by_address[address_of(tensor)] = held
        return tensor


_by_address: "weakref.WeakValueDictionary[int, _Held]" = weakref.WeakValueDictionary()
# By memory, as a weak reference to a parameter would make `torch.utils.swap_tensors` refuse it.
_by_storage: "weakref.WeakKeyDictionary[torch.UntypedStorage, dict[int, Buffer]]"
_by_storage = weakref.WeakKeyDictionary()


def buffer_of(table: Tensor) -> Buffer:
    storage, offset = table.untyped_storage(), int(table.storage_offset())
    buffers = _by_storage.get(storage, {})
    if offset not in buffers:
        # Slices may overlap and come and go. Together they get no more than their memory's size.
        fits = sum(each.nbytes for each in buffers.values()) + table.nbytes <= storage.nbytes()
        _by_storage[storage] = buffers = (buffers if fits else {}) | {offset: Buffer(table.nbytes)}
    return buffers[offset]


def pause(table: Tensor) -> None:
    """For a table whose gradient has lost its rows."""
    if buffer := _by_storage.get(table.untyped_storage(), {}).get(int(table.storage_offset())):
        buffer.pause()


def known_rows(grad: Tensor) -> RowSums | None:
    """The rows outside which `grad` is zero, with their values. They must not be written to."""
    if type(grad) is not Tensor or grad.layout != torch.strided or not grad.is_cpu:
        return None
    held = _by_address.get(address_of(grad))
    if held is None or (grad.shape, grad.dtype) != (held.tensor.shape, held.tensor.dtype):
        return None
    return held.nonzero if grad.is_contiguous() and not grad.is_neg() else None


def unsharing(original: Any, keys: Any, written: Tensor, *args: Any, **kwargs: Any) -> Any:
    """For the kernels that first ask for memory in a parallel loop, where torch refuses to copy."""
    for each in (written, kwargs.get("out")):
        if each is not None and each.layout == torch.strided:
            each.data_ptr()
    return original.call_boxed(keys, written, *args, **kwargs)


def rewrite(grad: Tensor, nonzero: RowSums) -> None:
    """Gives new values to a gradient with known rows, all of which are among the new ones."""
    held = _by_address.pop(address_of(grad), None)
    buffer = None if held is None else held.buffer()
    del held
    if buffer is not None:
        buffer._held = []  # The gradient is now the only owner, so writing copies nothing.
    set_rows(grad, _NO_ROWS, *nonzero)
    if buffer is not None:
        buffer._hold(grad._lazy_clone(), nonzero)
