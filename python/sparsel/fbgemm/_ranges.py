"""Fills segments with consecutive numbers."""

import torch
from torch import Tensor

from sparsel._ops.jagged import ranges

from ._recording import is_being_saved
from ._serving import Support, serve

serve(
    "offsets_range(Tensor offsets, SymInt range_size) -> Tensor",
    ranges.offsets_range,
    support=Support("indices"),
)

serve(
    "expand_into_jagged_permute(Tensor permute, Tensor input_offset, Tensor output_offset,"
    " SymInt output_size) -> Tensor",
    ranges.expand_into_jagged_permute,
    support=Support("indices"),
)


def _in_torch_operators(slots: Tensor, offsets: Tensor, sizes: Tensor) -> None:
    at = torch.arange(slots.numel(), device=slots.device)
    if sizes.numel() > 0:
        table = torch.searchsorted(offsets[1:-1].long().contiguous(), at, right=True)
        rows = at - offsets[table]
        slots.copy_(slots.where((rows < 0) | (at >= offsets[-1]), rows * (rows < sizes[table])))


def _init_address_lookup(slots: Tensor, offsets: Tensor, sizes: Tensor) -> None:
    if is_being_saved():
        _in_torch_operators(slots, offsets, sizes)
        return
    # An expanded tensor cannot take the results back, so the kernel gets it to refuse.
    staged = slots if 0 in slots.stride() else slots.contiguous()
    try:
        ranges.init_address_lookup(staged, offsets, sizes)
    except ValueError as error:
        raise RuntimeError(str(error)) from error  # As FBGEMM's errors are.
    if staged is not slots:
        slots.copy_(staged)


# FBGEMM's schema hides the write. Made of an operator that declares it, it survives compilation.
serve(
    "init_address_lookup(Tensor address_lookups, Tensor buffer_offsets, Tensor emb_sizes) -> ()",
    _init_address_lookup,
    support=Support("int64"),
)
