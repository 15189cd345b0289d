"""Argument checks. Each error names the argument and the value that was refused."""

import operator
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from sparsel._ops.graph import ops
from sparsel._ops.tracing import fails, known, known_of_contents

if TYPE_CHECKING:
    Layout = torch.layout
else:
    Layout = int  # TorchScript's type for a layout.


class ArgumentError(ValueError, AssertionError, RuntimeError):
    """A refused argument. Programs written for the original may catch any of the three bases."""


class ArgumentTypeError(TypeError, ArgumentError):
    """An argument of the wrong Python type."""


class OutOfRangeError(IndexError, ArgumentError):
    """An id, position or dimension outside its range."""


def _to_int(name: str, number: Any) -> int:
    try:
        is_whole = isinstance(number, float) and number.is_integer()
        return int(number) if is_whole else operator.index(number)
    except TypeError:
        raise ArgumentTypeError(f"{name} must be an integer, got {number!r}") from None


def _is_traced_size(number: Any) -> bool:
    is_scalar = isinstance(number, Tensor) and number.dim() == 0 and number.dtype == torch.int64
    return is_scalar and torch.jit.is_tracing()


def as_int(name: str, number: int) -> int:
    """`number` as a Python int; NumPy's, whole floats and one-element tensors are welcome."""
    if not isinstance(number, int):
        if not torch.jit.is_scripting():
            if isinstance(number, torch.SymInt) or _is_traced_size(number):
                return number
        return _to_int(name, number)
    return number


def as_size(name: str, size: int) -> int:
    size = as_int(name, size)
    if fails((size >= 0) & (size <= 0x7FFF_FFFF_FFFF_FFFF)):
        raise ArgumentError(f"{name} must lie in [0, 2^63), got {size}")
    return size


def as_dim(dim: int, rank: int) -> int:
    """`dim` counted from the front."""
    if not isinstance(dim, int):
        dim = as_int("dim", dim)
    if dim < -rank or dim >= rank:
        raise OutOfRangeError(f"dim must lie in [{-rank}, {rank}), got {dim}")
    return dim + rank if dim < 0 else dim


def check_pair(name: str, pair: Any) -> None:
    """For arguments that TorchScript types as a pair, and Python callers may get wrong."""
    if not hasattr(pair, "__len__") or len(pair) < 2:
        raise ArgumentError(f"{name} must hold a row count and a column count, got {pair!r}")


def check_layout(name: str, tensor: Tensor, layout: Layout) -> None:
    if not isinstance(tensor, Tensor):
        raise ArgumentTypeError(f"{name} must be a tensor, got {type(tensor).__name__}")
    if tensor.layout != layout:
        raise ArgumentError(f"{name} must have layout {layout}, got {tensor.layout}")


def check_dense(name: str, tensor: Tensor) -> None:
    if not isinstance(tensor, Tensor) or tensor.layout != torch.strided:
        check_layout(name, tensor, torch.strided)


def check_device(name: str, tensor: Tensor, device: torch.device) -> None:
    if tensor.device != device:
        raise ArgumentError(f"{name} must be on device {device}, got {tensor.device}")


def check_length(name: str, tensor: Tensor, length: int) -> None:
    if tensor.dim() == 0 or fails(tensor.size(0) == length):
        raise ArgumentError(f"{name} must have length {length}, got shape {list(tensor.shape)}")


def check_vector(name: str, tensor: Tensor) -> None:
    check_dense(name, tensor)
    if tensor.dim() != 1:
        raise ArgumentError(f"{name} must be one-dimensional, got shape {list(tensor.shape)}")


def as_ids(name: str, ids: Tensor) -> Tensor:
    """`ids` as the contiguous int64 vector that a storage holds."""
    check_vector(name, ids)
    if ids.dtype != torch.int64:
        raise ArgumentError(f"{name} must have dtype torch.int64, got {ids.dtype}")
    return ids.contiguous()


def as_ids_of(name: str, ids: Tensor | None, length: int, device: torch.device) -> Tensor | None:
    """Optional `ids` whose length and device are already decided."""
    if ids is None:
        return None
    ids = as_ids(name, ids)
    check_length(name, ids, length)
    check_device(name, ids, device)
    return ids


def is_plain_vector(tensor: Tensor, length: int, device: torch.device) -> bool:
    """Lets the usual eager call pass all checks in one frame. False decides nothing."""
    return (
        type(tensor) is Tensor
        and type(length) is int
        and not torch.compiler.is_dynamo_compiling()
        and tensor.shape == (length,)
        and tensor.device == device
        and tensor.layout is torch.strided
    )


def as_value(name: str, value: Tensor | None, entries: int, device: torch.device) -> Tensor | None:
    if value is None:
        return None
    if not torch.jit.is_scripting():
        if is_plain_vector(value, entries, device):
            return value.contiguous()
    check_dense(name, value)
    check_length(name, value, entries)
    check_device(name, value, device)
    return value.contiguous()


def split_index(name: str, index: Tensor) -> tuple[Tensor, Tensor]:
    """The rows and columns in a [2, nnz] tensor, or in a pair of vectors. More rows may follow."""
    if isinstance(index, Tensor):
        check_dense(name, index)
        is_transposed = index.dim() == 2 and index.size(0) > 2 and known(index.size(1) == 2)
        if index.dim() != 2 or index.size(0) < 2 or is_transposed:
            raise ArgumentError(f"{name} must have shape [2, nnz], got {list(index.shape)}")
        if index.dtype in [torch.int32, torch.int16, torch.int8, torch.uint8]:
            index = index.long()
        if index.dtype != torch.int64:
            raise ArgumentError(f"{name} must have an integer dtype, got {index.dtype}")
    elif not isinstance(index, (tuple, list)) or len(index) < 2:
        raise ArgumentTypeError(f"{name} must be a tensor, got {type(index).__name__}")
    return index[0], index[1]


def check_pointer(name: str, pointer: Tensor | None, entries: int) -> None:
    if pointer is not None:
        found: list[int] = ops.survey(pointer, pointer).tolist()
        if fails(found[0] == 0) or fails(found[1] == entries):
            raise ArgumentError(
                f"{name} must run from 0 to the {entries} entries, got {found[0]} to {found[1]}"
            )
        if fails(found[4] > 0):
            fall = int((pointer.diff() < 0).nonzero()[0])
            raise ArgumentError(
                f"{name} must not decrease, got {int(pointer[fall + 1])} after {int(pointer[fall])}"
            )


def check_same_rows(derived: Tensor, rowptr: Tensor) -> None:
    message = "row and rowptr must describe the same rows; was one written to after construction?"
    if not torch.jit.is_scripting():
        if torch.compiler.is_compiling():
            return torch._assert_async((derived == rowptr).all(), message)
    if not torch.equal(derived, rowptr):
        raise ArgumentError(message)


def size_holding(name: str, lowest: int, highest: int, size: int | None) -> int:
    """The size of a dimension with ids from `lowest` to `highest`; None asks for the least."""
    if fails(lowest >= 0):
        raise OutOfRangeError(f"{name} must not be negative, got {lowest}")
    if size is None:
        return as_size(f"the size that holds {name}", highest + 1)
    if fails(highest < size):
        raise OutOfRangeError(f"{name} must lie in [0, {size}), got {highest}")
    return size


def _as_int64(name: str, ids: Tensor, device: torch.device) -> Tensor:
    check_vector(name, ids)
    if ids.dtype != torch.int64:
        if ids.dtype not in [torch.int32, torch.int16, torch.int8]:
            raise ArgumentError(f"{name} must have a signed integer dtype, got {ids.dtype}")
        ids = ids.long()
    return _moved(name, ids, device)


def as_nodes(name: str, nodes: Tensor, size: int, device: torch.device) -> Tensor:
    """`nodes` as int64 in [0, size) on `device`."""
    nodes = _as_int64(name, nodes, device)
    found: list[int] = ops.survey(None, nodes).tolist()
    size_holding(name, found[2], found[3], size)
    return nodes


def as_positions(name: str, positions: Tensor, size: int, device: torch.device) -> Tensor:
    """As `as_nodes`, but negative `positions` count from the end."""
    positions = _as_int64(name, positions, device)
    found: list[int] = ops.survey(None, positions).tolist()
    if fails(found[2] >= -size) or fails(found[3] < size):
        stray = found[2] if found[2] < -size else found[3]
        raise OutOfRangeError(f"{name} must lie in [{-size}, {size}), got {stray}")
    if known_of_contents(found[2] >= 0):
        return positions
    return torch.where(positions < 0, positions + size, positions)


def is_mask(tensor: Tensor) -> bool:
    return tensor.dtype == torch.bool or tensor.dtype == torch.uint8


def as_mask(name: str, mask: Tensor, size: int, device: torch.device) -> Tensor:
    check_vector(name, mask)
    if not is_mask(mask):
        raise ArgumentError(f"{name} must have dtype torch.bool, got {mask.dtype}")
    if fails(mask.size(0) == size):
        raise OutOfRangeError(f"{name} must have length {size}, got shape {list(mask.shape)}")
    return _moved(name, mask if mask.dtype == torch.bool else mask != 0, device)


def _moved(name: str, selector: Tensor, device: torch.device) -> Tensor:
    """As in torch, a selector on the host may pick from a matrix on any device."""
    if selector.device != device and selector.is_cpu:
        return selector.to(device)
    check_device(name, selector, device)
    return selector


def check_choice(name: str, choice: str, choices: list[str]) -> None:
    if choice not in choices:
        raise ArgumentError(f"{name} must be one of {choices}, got '{choice}'")


def check_merge(name: str, reduce: str) -> None:
    """Checks a way of merging duplicate entries."""
    check_choice(name, reduce, ["sum", "add", "mean", "min", "max", "mul"])


def check_same_features(name: str, value: Tensor, expected: Tensor) -> None:
    """Checks that two value tensors agree in every dimension but the entries."""
    if (value.dim() > 1 or expected.dim() > 1) and value.shape[1:] != expected.shape[1:]:
        raise ArgumentError(
            f"{name} must have values of shape {list(expected.shape[1:])} per entry, "
            f"got {list(value.shape[1:])}"
        )


def check_broadcast(name: str, tensor: Tensor, shape: list[int], may_grow: bool) -> None:
    """Checks that `tensor` broadcasts to `shape`, or with it if the result `may_grow`."""
    fits = may_grow or tensor.dim() <= len(shape)
    for back in range(1, min(tensor.dim(), len(shape)) + 1):
        size, wanted = tensor.size(-back), shape[-back]
        if not (known(size == 1) or (may_grow and known(wanted == 1))) and fails(size == wanted):
            fits = False
    if not fits:
        raise ArgumentError(f"{name} must broadcast to shape {shape}, got {list(tensor.shape)}")
