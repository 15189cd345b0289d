"""Conversions between padded tensors and jagged ones of one level."""

import triton.language as tl
from torch import Tensor

from sparsel._ops.jagged.padding import padding_element

from .calls import as_bits, current, kernel, pointers, require
from .language import copy, own_rows, report

_BLOCK = 512


@kernel
def copy_bags(
    faults, share, offsets, jagged, padded, bags, total, longest, width, pads, check,
    BLOCK: tl.constexpr,
):  # fmt: skip
    first_bag, end_bag = own_rows(offsets, bags, share)
    for bag in range(first_bag, end_bag):
        first, end = tl.load(offsets + bag), tl.load(offsets + bag + 1)
        kept = tl.minimum(end - first, longest)
        if (first < 0) | (end < first) | ((kept > 0) & (first > total - kept)):
            report(faults, check, end)
        elif pads != 0:
            copy(
                jagged + first * width,
                padded + bag * longest * width,
                kept.to(tl.int32) * width,
                BLOCK,
            )
        else:
            copy(
                padded + bag * longest * width,
                jagged + first * width,
                kept.to(tl.int32) * width,
                BLOCK,
            )


def _copy(ptr: Tensor, jagged: Tensor, padded: Tensor, pads: bool) -> None:
    call, bags, total = current.get(), len(ptr) - 1, len(jagged)
    sizes = bags, total, padded.size(1), jagged.numel() // total
    given = ptr, as_bits(jagged), as_bits(padded), *sizes, pads, call.check("offsets[0]")
    call.launch(copy_bags, bags + total, *given, BLOCK=_BLOCK)


def to_padded(
    values: Tensor, offsets: list[Tensor], max_lengths: list[int], padding_value: float
) -> Tensor:
    require(len(offsets) == len(max_lengths) == 1 and max_lengths[0] > 0)
    require(values.dim() in (1, 2) and values.numel() > 0)
    ptr = pointers(offsets[0])
    shape = [len(ptr) - 1, *max_lengths, *values.shape[1:]]
    out = values.new_full(shape, padding_element(padding_value, values.dtype))
    _copy(ptr, values, out, pads=True)
    return out


def padding_gradient(dense: Tensor, offsets: list[Tensor], total: int) -> Tensor:
    require(len(offsets) == 1 and dense.dim() in (2, 3) and total > 0)
    ptr = pointers(offsets[0])
    require(len(dense) == len(ptr) - 1)
    out = dense.new_zeros([total, *dense.shape[2:]])
    _copy(ptr, out, dense, pads=False)
    return out


def to_jagged_rows(dense: Tensor, offsets: list[Tensor], total: int | None) -> Tensor:
    require(len(offsets) == 1 and dense.dim() == 3)
    total = int(pointers(offsets[0])[-1]) if total is None else total
    require(total < 2**30)
    return padding_gradient(dense, offsets, total)
