"""Deals each bag's ids out to the shards of its feature's table."""

from typing import Any

import torch
from torch import Tensor

from sparsel._ops.jagged import bucketize

from ._serving import Support, serve, supply

_BAGS = (
    "Tensor lengths, Tensor indices, bool bucketize_pos, bool sequence, Tensor block_sizes,"
    " SymInt my_size"
)
_UNEVEN = "Tensor? batch_size_per_feature=None, SymInt max_B=-1, Tensor[]? block_bucketize_pos=None"
_NEW_IDS = (
    "bool keep_orig_idx=False, Tensor? total_num_blocks=None,"
    " Tensor? keep_orig_idx_per_feature=None"
)

serve(
    f"block_bucketize_sparse_features({_BAGS}, Tensor? weights=None, {_UNEVEN}, {_NEW_IDS})"
    " -> (Tensor, Tensor, Tensor?, Tensor?, Tensor?)",
    bucketize.block_bucketize,
    support=Support("indices; any weights"),
)
_bucketize = torch.ops.fbgemm.block_bucketize_sparse_features.default


def _with_buckets(*args: Any) -> tuple[Tensor | None, ...]:
    """Also tells each id's bucket."""
    wants_slots, shards, wants_buckets = args[3], args[5], args[10]
    if not wants_buckets:
        return *_bucketize(*args[:10], *args[11:]), None
    lengths, *others, slots = _bucketize(*args[:3], True, *args[4:10], *args[11:])
    ends = lengths.view(shards, lengths.numel() // shards).sum(1).cumsum(0)
    buckets = torch.searchsorted(ends, slots.long(), right=True).to(slots.dtype)
    return lengths, *others, slots if wants_slots else None, buckets


def _with_rows(
    lengths: Tensor, indices: Tensor, wants_positions: bool, wants_slots: bool, *args: Any
) -> tuple[Tensor | None, ...]:
    """Each id has a row of weights."""
    block_sizes, shards, weights, width, *rest = args
    if weights.shape != (indices.numel(), width):
        raise ValueError(
            f"weights must have shape {[indices.numel(), width]}, but has {list(weights.shape)}"
        )
    lengths, indices, _, places, slots = _bucketize(
        lengths, indices, wants_positions, True, block_sizes, shards, None, *rest
    )
    rows = weights.new_empty(weights.shape).index_copy(0, slots.long(), weights.detach())
    return lengths, indices, rows, places, slots if wants_slots else None


supply(
    f"block_bucketize_sparse_features_inference({_BAGS}, Tensor? weights=None, {_UNEVEN},"
    f" bool return_bucket_mapping=False, {_NEW_IDS})"
    " -> (Tensor, Tensor, Tensor?, Tensor?, Tensor?, Tensor?)",
    _with_buckets,
)
supply(
    f"block_bucketize_sparse_features_2d_weights({_BAGS}, Tensor weights, SymInt weights_dim=1,"
    f" {_UNEVEN}, {_NEW_IDS}) -> (Tensor, Tensor, Tensor, Tensor?, Tensor?)",
    _with_rows,
)
