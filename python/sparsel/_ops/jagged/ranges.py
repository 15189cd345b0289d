"""The filling of segments with consecutive numbers."""

import torch
from torch import Tensor

from ..checks import (
    INDEX_DTYPES,
    check_dtype,
    check_ids,
    check_pointers,
    check_shape,
    check_size,
    check_vector,
    check_writable,
    first_true,
)
from ..graph.convert import rows_of
from ..library import declare
from ..schemas import Size
from .forms import flat
from .offsets import check_countable, check_not_negative, check_offsets, positions


@declare(lambda offsets, range_size: offsets.new_empty(range_size))
def offsets_range(offsets: Tensor, range_size: Size) -> Tensor:
    check_vector("offsets", offsets, INDEX_DTYPES)
    check_size("range_size", range_size)
    check_countable("offsets", offsets, range_size)
    if range_size == 0:
        return offsets.new_empty(0)
    if offsets.numel() == 0:
        raise ValueError(f"range_size is {range_size}, but offsets is empty")
    check_offsets("offsets", offsets, range_size)
    if (first := int(offsets[0])) != 0:
        raise ValueError(f"offsets[0] must be 0, but is {first}")
    starts = offsets.long()
    ptr = torch.cat([starts, starts.new_full([1], range_size)])
    return positions(torch.zeros_like(starts), ptr).to(offsets.dtype)


@declare(lambda permute, output_size: permute.new_empty(output_size))
def expand_into_jagged_permute(
    permute: Tensor, input_offset: Tensor, output_offset: Tensor, output_size: Size
) -> Tensor:
    permute, input_offset, output_offset = flat(permute), flat(input_offset), flat(output_offset)
    check_ids("permute", permute, permute.numel(), INDEX_DTYPES)
    for name, offsets in (("input_offset", input_offset), ("output_offset", output_offset)):
        check_dtype(name, offsets, (permute.dtype,))
        check_shape(name, offsets, [permute.numel() + 1])
    check_offsets("input_offset", input_offset)
    if (last := int(output_offset[-1])) != output_size:
        raise ValueError(f"output_size is {output_size}, but output_offset ends at {last}")
    check_pointers("output_offset", output_offset, output_size, INDEX_DTYPES)
    lengths, firsts = output_offset.diff(), input_offset[permute.long()]
    if (at := first_true(lengths - 1 > -firsts + torch.iinfo(permute.dtype).max)) is not None:
        raise ValueError(
            f"output_offset gives segment {at} a length of {int(lengths[at])}, "
            f"which overflows from {int(firsts[at])}"
        )
    return positions(firsts, output_offset).to(permute.dtype)


@declare(lambda: None, writes=["address_lookups"])
def init_address_lookup(address_lookups: Tensor, buffer_offsets: Tensor, emb_sizes: Tensor) -> None:
    check_writable("address_lookups", address_lookups)
    check_vector("address_lookups", address_lookups)
    check_vector("emb_sizes", emb_sizes, INDEX_DTYPES)
    if buffer_offsets.numel() == emb_sizes.numel() == 0:
        return
    check_shape("buffer_offsets", buffer_offsets, [emb_sizes.numel() + 1])
    check_offsets("buffer_offsets", buffer_offsets, address_lookups.numel())
    check_not_negative("emb_sizes", emb_sizes)
    first, last = int(buffer_offsets[0]), int(buffer_offsets[-1])
    ptr = buffer_offsets - first
    table = rows_of(ptr, last - first)
    rows = torch.arange(last - first, device=ptr.device) - ptr[table]
    address_lookups[first:last].copy_(rows * (rows < emb_sizes[table]))
