"""The argument checks of the native kernels, in the same words."""

import torch
from torch import Tensor

from .errors import Refusal, bad_argument

INT64 = (torch.int64,)
INDEX_DTYPES = (torch.int32, torch.int64)
FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
NUMBERS = (*FLOATS, torch.uint8, torch.int8, torch.int16, *INDEX_DTYPES)


def check_size(name: str, size: int) -> None:
    if size < 0:
        raise bad_argument(name, f" must not be negative, but is {size}")


def check_dtype(name: str, tensor: Tensor, dtypes: tuple[torch.dtype, ...]) -> None:
    if tensor.dtype not in dtypes:
        allowed = " or ".join(str(dtype).removeprefix("torch.") for dtype in dtypes)
        actual = str(tensor.dtype).removeprefix("torch.")
        raise bad_argument(name, f" must have dtype {allowed}, but has {actual}")


def check_shape(name: str, tensor: Tensor, shape: list[int]) -> None:
    if list(tensor.shape) != shape:
        raise bad_argument(name, f" must have shape {shape}, but has {list(tensor.shape)}")


def check_vector(
    name: str, tensor: Tensor, dtypes: tuple[torch.dtype, ...] = INT64, length: int | None = None
) -> None:
    check_dtype(name, tensor, dtypes)
    if tensor.dim() != 1:
        raise bad_argument(name, f" must be 1-D, but has shape {list(tensor.shape)}")
    if length is not None:
        check_shape(name, tensor, [length])


def check_writable(name: str, tensor: Tensor) -> None:
    if not tensor.is_contiguous():
        raise bad_argument(name, " is written in place, so it must be contiguous and aligned")


def check_ids(name: str, ids: Tensor, bound: int, dtypes: tuple[torch.dtype, ...] = INT64) -> None:
    check_vector(name, ids, dtypes)
    at = first_true((ids < 0) | (ids.long() >= bound))
    if at is not None:
        raise Refusal(IndexError, name, f"[{at}] is {int(ids[at])}, outside [0, {bound})").error()


def check_ascending(name: str, ids: Tensor) -> None:
    at = first_true(ids[1:] < ids[:-1])
    if at is not None:
        before, after = ids[at : at + 2].tolist()
        raise bad_argument(
            name, f" must not decrease, but {name}[{at + 1}] is {after} after {before}"
        )


def check_pointers(
    name: str, ptr: Tensor, entries: int, dtypes: tuple[torch.dtype, ...] = INT64
) -> None:
    check_vector(name, ptr, dtypes)
    if ptr.numel() == 0:
        raise bad_argument(name, " must not be empty")
    first, last = int(ptr[0]), int(ptr[-1])
    if (first, last) != (0, entries):
        raise bad_argument(name, f" must run from 0 to {entries}, but runs from {first} to {last}")
    check_ascending(name, ptr)


def first_true(mask: Tensor) -> int | None:
    return int(mask.nonzero()[0, 0]) if bool(mask.any()) else None
