"""Tensors as the buffers that the native group takes."""

import functools
import operator
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.distributed import ReduceOp

# In the order of sparsel::DType and sparsel::net::Reduction.
_DTYPES = {
    getattr(torch, name): code
    for code, name in enumerate(
        "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64".split()  # noqa: SIM905
    )
}
_REDUCTIONS = {
    int(getattr(ReduceOp, name)): code  # A key that is one of torch's enums is slow to find.
    for code, name in enumerate(["SUM", "AVG", "PRODUCT", "MIN", "MAX", "BAND", "BOR", "BXOR"])
}
_LINEAR = (0, 1)  # The sum and the average, which treat the two parts of a complex number alike.


class Unsupported(NotImplementedError):
    """Work that only gloo can do."""


def type_name(tensors: Sequence[Tensor]) -> bytes:
    """Checks that we can serve these tensors, and names their one dtype."""
    for tensor in tensors:
        if not tensor.is_cpu or tensor.layout is not torch.strided or tensor.is_quantized:
            raise Unsupported(
                f"sparsel serves dense CPU tensors, not {tensor.layout} {tensor.dtype} on "
                f"{tensor.device}. Ask for gloo under `sparsel run --distributed` to have both"
            )
        if tensor.dtype is not tensors[0].dtype:
            raise ValueError(f"sparsel: one call has both {tensors[0].dtype} and {tensor.dtype}")
    return _name_of(tensors[0].dtype) if tensors else b""


@functools.cache
def _name_of(dtype: torch.dtype) -> bytes:
    return str(dtype).removeprefix("torch.").encode()


def arithmetic(dtype: torch.dtype, op: ReduceOp) -> tuple[int, int]:
    """The native codes of the two."""
    kind = op.op  # type: ignore[attr-defined]
    reduction = _REDUCTIONS.get(int(kind))
    code = _DTYPES.get(dtype.to_real() if dtype.is_complex and reduction in _LINEAR else dtype)
    if code is None or reduction is None:
        raise Unsupported(f"sparsel has no {kind} of {dtype}")
    return code, reduction


def row_splits(tensor: Tensor, splits: Sequence[int], size: int) -> list[int]:
    """The bytes for each rank, of splits along the first dimension. No splits mean equal ones."""
    shape = tensor.shape
    if not shape:
        raise ValueError("sparsel: a tensor with no dimensions cannot be split")
    rows, splits = shape[0], [*map(operator.index, splits)]
    if not splits and rows % size == 0:
        return [tensor.nbytes // size] * size
    if len(splits) != size or sum(splits) != rows or min(splits) < 0:
        wanted = f"into {list(splits)}" if splits else "equally"
        raise ValueError(f"sparsel: {rows} rows cannot be split {wanted} among {size} ranks")
    row_bytes = tensor.nbytes // max(rows, 1)
    return [split * row_bytes for split in splits]


def equal_splits(whole: Tensor, part: Tensor, size: int) -> list[int]:
    if whole.numel() != part.numel() * size:
        raise ValueError(
            f"sparsel: {whole.numel()} elements are not {part.numel()} for each of {size} ranks"
        )
    return [part.nbytes] * size


class Staging:
    """Stands a plain copy in for each tensor whose memory is not its elements in order."""

    def __init__(self) -> None:
        self._copies: list[tuple[Tensor, Tensor, bool]] = []

    def buffers(
        self, tensors: Sequence[Tensor], splits: list[int] | None, is_written: bool
    ) -> list[int]:
        """An address and a size for each tensor, or for each split of the only one."""
        buffers: list[int] = []
        for tensor in tensors:
            address, size = tensor.data_ptr(), tensor.nbytes
            is_plain = tensor.is_contiguous() and not (tensor.is_conj() or tensor.is_neg())
            if size > 0 and not (is_plain and address):  # A wrapper subclass has no address.
                copy = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")
                self._copies.append((tensor, copy.copy_(tensor.detach()), is_written))
                if not (address := copy.data_ptr()):
                    raise RuntimeError("sparsel: a fake tensor has no values to send or receive")
            for split in splits or (size,):
                buffers += (address, split)
                address += split
        return buffers

    def write_back(self) -> None:
        while self._copies:
            tensor, copy, is_written = self._copies.pop()
            if is_written:
                with torch.inference_mode():  # The one mode that may write to any tensor.
                    _write(tensor, copy)


def _write(tensor: Tensor, values: Tensor) -> None:
    """An expanded tensor can take values that repeat as its own do."""
    once = tuple(slice(1 if stride == 0 else None) for stride in tensor.stride())
    if values[once].shape != values.shape:
        repeated = values[once].expand_as(values).contiguous()
        if not torch.equal(*(each.view(-1).view(torch.uint8) for each in (repeated, values))):
            raise RuntimeError("sparsel: an expanded tensor cannot hold a result that varies")
    tensor[once].copy_(values[once])
