"""Fills segments with consecutive numbers."""

import torch
from torch import Tensor

from sparsel._ops.jagged import ranges as portable
from sparsel._ops.library import kernel

from ._recording import is_being_saved
from ._serving import Support, compose, serve_natively

serve_natively(
    "offsets_range(Tensor offsets, SymInt range_size) -> Tensor",
    portable.offsets_range,
    fake=lambda offsets, range_size: offsets.new_empty(range_size),
    support=Support("indices"),
)

serve_natively(
    "expand_into_jagged_permute(Tensor permute, Tensor input_offset, Tensor output_offset,"
    " SymInt output_size) -> Tensor",
    portable.expand_into_jagged_permute,
    fake=lambda permute, input_offset, output_offset, size: permute.new_empty(size),
    support=Support("indices"),
)


@kernel(
    "init_address_lookup(Tensor(a!) address_lookups, Tensor buffer_offsets, Tensor emb_sizes)"
    " -> ()",
    portable.init_address_lookup,
)
def _no_result(address_lookups: Tensor, buffer_offsets: Tensor, emb_sizes: Tensor) -> None:
    pass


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
        torch.ops.sparsel.init_address_lookup.default(staged, offsets, sizes)
    except ValueError as error:
        raise RuntimeError(str(error)) from error  # As FBGEMM's errors are.
    if staged is not slots:
        slots.copy_(staged)


# FBGEMM's schema hides the write. Made of an operator that declares it, it survives compilation.
compose(
    "init_address_lookup(Tensor address_lookups, Tensor buffer_offsets, Tensor emb_sizes) -> ()",
    _init_address_lookup,
    support=Support("int64"),
)
