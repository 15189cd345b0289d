"""The dealing of ids to shards. include/sparsel/bucketize.h has the formulas."""

import torch
from torch import Tensor

from ..checks import INDEX_DTYPES, check_dtype, check_shape, check_vector, first_true
from ..graph.convert import rows_of
from ..library import declare
from ..schemas import Size
from .forms import flat, leading
from .offsets import (
    check_countable,
    check_not_negative,
    check_offsets,
    checked_offsets_of,
    equal_shares,
)

_MAX_BUCKETS = 2**20
_INT64_MAX = 2**63 - 1


def _shapes(
    lengths: Tensor,
    indices: Tensor,
    bucketize_pos: bool,
    sequence: bool,
    my_size: int,
    weights: Tensor | None,
) -> tuple[Tensor | None, ...]:
    return (
        lengths.new_empty(my_size * lengths.numel()),
        indices.new_empty(indices.shape),
        None if weights is None else weights.new_empty(weights.shape),
        indices.new_empty(indices.shape) if bucketize_pos else None,
        indices.new_empty(indices.numel()) if sequence else None,
    )


@declare(_shapes)
def block_bucketize(
    lengths: Tensor,
    indices: Tensor,
    bucketize_pos: bool,
    sequence: bool,
    block_sizes: Tensor,
    my_size: Size,
    weights: Tensor | None,
    batch_size_per_feature: Tensor | None,
    max_b: Size,
    block_bucketize_pos: list[Tensor] | None,
    keep_orig_idx: bool,
    total_num_blocks: Tensor | None,
    keep_orig_idx_per_feature: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor | None, Tensor | None, Tensor | None]:
    check_dtype("indices", indices, INDEX_DTYPES)
    ids_shape, indices, block_sizes = indices.shape, flat(indices), flat(block_sizes)
    batch_size_per_feature, total_num_blocks, keep_orig_idx_per_feature = (
        None if each is None else leading(each, block_sizes.numel())
        for each in (batch_size_per_feature, total_num_blocks, keep_orig_idx_per_feature)
    )
    block_bucketize_pos = [flat(each) for each in block_bucketize_pos or []][: block_sizes.numel()]
    if weights is not None and weights.numel() != indices.numel():
        shape = list(weights.shape)
        raise ValueError(f"weights has shape {shape}, but there are {indices.numel()} indices")
    if bucketize_pos or sequence:
        check_countable("indices", indices, indices.numel())
    sizes, blocks = _checked_blocks(block_sizes, total_num_blocks, my_size)
    bags, offsets = lengths.numel(), checked_offsets_of("lengths", lengths)
    if (total := int(offsets[-1])) != indices.numel():
        raise ValueError(f"lengths add up to {total}, but there are {indices.numel()} indices")
    first_ids = offsets[_first_bags(bags, block_sizes, batch_size_per_feature)]
    feature, bag = rows_of(first_ids, total), rows_of(offsets, total)

    ids = _unsigned(indices.long(), indices.dtype)
    if block_bucketize_pos:
        buckets, new_ids = _by_boundaries(
            indices, first_ids, block_bucketize_pos, sizes, blocks, my_size
        )
    else:
        buckets, new_ids = _by_blocks(ids, feature, sizes, blocks, my_size)
    if keep_orig_idx_per_feature is not None:
        name = "keep_orig_idx_per_feature"
        check_vector(name, keep_orig_idx_per_feature, (torch.bool,), sizes.numel())
        new_ids = torch.where(keep_orig_idx_per_feature[feature], ids, new_ids)
    elif keep_orig_idx:
        new_ids = ids

    order = buckets.argsort(stable=True)
    ones = lengths.new_ones(total)
    return (
        lengths.new_zeros(my_size * bags).index_add_(0, buckets * bags + bag, ones),
        new_ids[order].to(indices.dtype).view(ids_shape),
        None if weights is None else weights.flatten()[order].view(weights.shape),
        (order - offsets[bag[order]]).to(indices.dtype).view(ids_shape) if bucketize_pos else None,
        order.argsort().to(indices.dtype) if sequence else None,
    )


def _checked_blocks(sizes: Tensor, blocks: Tensor | None, buckets: int) -> tuple[Tensor, Tensor]:
    check_vector("block_sizes", sizes, INDEX_DTYPES)
    check_not_negative("block_sizes", sizes)
    if not 1 <= buckets <= _MAX_BUCKETS:
        raise ValueError(f"my_size must be 1 to {_MAX_BUCKETS}, but is {buckets}")
    if blocks is None:
        return sizes.long(), torch.full_like(sizes, buckets, dtype=torch.int64)
    check_vector("total_num_blocks", blocks, INDEX_DTYPES, sizes.numel())
    if (at := first_true(blocks <= 0)) is not None:
        raise ValueError(f"total_num_blocks[{at}] must be positive, but is {int(blocks[at])}")
    return sizes.long(), blocks.long()


def _first_bags(bags: int, block_sizes: Tensor, batch_sizes: Tensor | None) -> Tensor:
    if batch_sizes is None:
        return equal_shares("lengths", bags, "block_sizes", block_sizes)
    check_shape("batch_size_per_feature", batch_sizes, [block_sizes.numel()])
    firsts = checked_offsets_of("batch_size_per_feature", batch_sizes)
    if (total := int(firsts[-1])) != bags:
        raise ValueError(f"batch_size_per_feature adds up to {total}, but there are {bags} lengths")
    return firsts


def _by_blocks(
    ids: Tensor, feature: Tensor, sizes: Tensor, blocks: Tensor, buckets: int
) -> tuple[Tensor, Tensor]:
    if (at := first_true(blocks % buckets != 0)) is not None:
        raise ValueError(
            f"total_num_blocks[{at}] must be a multiple of my_size, {buckets}, "
            f"but is {int(blocks[at])}"
        )
    local_blocks = blocks // buckets
    if (at := first_true(sizes > torch.full_like(sizes, _INT64_MAX) // local_blocks)) is not None:
        raise ValueError(
            f"block_sizes[{at}] is {int(sizes[at])}, "
            f"too large for {int(local_blocks[at])} blocks in a bucket"
        )
    bucket, row = divide_unsigned(ids, (sizes * local_blocks).clamp_min(1)[feature])
    is_direct = (bucket >= 0) & (bucket < buckets) & (sizes > 0)[feature]
    turn, block = divide_unsigned(ids, blocks[feature])
    return bucket.where(is_direct, block // local_blocks[feature]), row.where(is_direct, turn)


def _by_boundaries(
    indices: Tensor,
    first_ids: Tensor,
    boundary_lists: list[Tensor],
    sizes: Tensor,
    blocks: Tensor,
    buckets: int,
) -> tuple[Tensor, Tensor]:
    if (count := len(boundary_lists)) != sizes.numel():
        raise ValueError(
            f"block_bucketize_pos must hold {sizes.numel()} tensors, but holds {count}"
        )
    all_buckets, all_ids = [], []
    firsts = first_ids.tolist()
    for feature, size in enumerate(sizes.tolist()):
        check_offsets(f"block_bucketize_pos[{feature}]", boundary_lists[feature])
        boundaries = boundary_lists[feature].long().contiguous()
        key = ids = _unsigned(indices[firsts[feature] : firsts[feature + 1]].long(), indices.dtype)
        if size == 0:
            turn, block = divide_unsigned(ids, blocks[feature])
            key, _ = divide_unsigned(
                _unsigned(block * boundaries[-1], indices.dtype), blocks[feature]
            )
        found = torch.searchsorted(boundaries, key.masked_fill(key < 0, _INT64_MAX), right=True) - 1
        if (at := first_true(found < 0)) is not None:
            at += firsts[feature]
            raise ValueError(
                f"indices[{at}] is {int(indices[at])}, below the first of its block_bucketize_pos"
            )
        spare_id, spare_bucket = divide_unsigned(ids, ids.new_full([], buckets))
        all_buckets.append(found.where(found < buckets, spare_bucket))
        all_ids.append((ids - boundaries[found]).where(found < buckets, spare_id) if size else turn)
    return torch.cat(all_buckets), torch.cat(all_ids)


def _unsigned(numbers: Tensor, dtype: torch.dtype) -> Tensor:
    """int64 that holds the bits of the unsigned form of `dtype`."""
    return numbers & 0xFFFFFFFF if dtype == torch.int32 else numbers


def divide_unsigned(numbers: Tensor, divisor: Tensor) -> tuple[Tensor, Tensor]:
    """Quotients and remainders of int64 read as unsigned, for positive divisors."""
    quotient = ((numbers >> 1) & _INT64_MAX) // divisor * 2
    rest = numbers - quotient * divisor
    is_short = (rest < 0) | (rest >= divisor)
    return quotient + is_short, rest - divisor * is_short
