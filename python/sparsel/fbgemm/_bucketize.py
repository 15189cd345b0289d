"""Deals each bag's ids out to the shards of its feature's table."""

from typing import Any

from torch import Tensor

from sparsel._ops.jagged import bucketize as portable

from ._serving import Support, serve_natively


def _shapes(
    lengths: Tensor,
    indices: Tensor,
    bucketize_pos: bool,
    sequence: bool,
    block_sizes: Tensor,
    my_size: int,
    weights: Tensor | None,
    *options: Any,
) -> tuple[Tensor | None, ...]:
    return (
        lengths.new_empty(my_size * lengths.numel()),
        indices.new_empty(indices.shape),
        None if weights is None else weights.new_empty(weights.shape),
        indices.new_empty(indices.shape) if bucketize_pos else None,
        indices.new_empty(indices.numel()) if sequence else None,
    )


serve_natively(
    "block_bucketize_sparse_features(Tensor lengths, Tensor indices, bool bucketize_pos,"
    " bool sequence, Tensor block_sizes, SymInt my_size, Tensor? weights=None,"
    " Tensor? batch_size_per_feature=None, SymInt max_B=-1, Tensor[]? block_bucketize_pos=None,"
    " bool keep_orig_idx=False, Tensor? total_num_blocks=None,"
    " Tensor? keep_orig_idx_per_feature=None) -> (Tensor, Tensor, Tensor?, Tensor?, Tensor?)",
    portable.block_bucketize,
    fake=_shapes,
    support=Support("indices; any weights"),
)
