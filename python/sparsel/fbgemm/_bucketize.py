"""Deals each bag's ids out to the shards of its feature's table."""

from sparsel._ops.jagged import bucketize

from ._serving import Support, serve

serve(
    "block_bucketize_sparse_features(Tensor lengths, Tensor indices, bool bucketize_pos,"
    " bool sequence, Tensor block_sizes, SymInt my_size, Tensor? weights=None,"
    " Tensor? batch_size_per_feature=None, SymInt max_B=-1, Tensor[]? block_bucketize_pos=None,"
    " bool keep_orig_idx=False, Tensor? total_num_blocks=None,"
    " Tensor? keep_orig_idx_per_feature=None) -> (Tensor, Tensor, Tensor?, Tensor?, Tensor?)",
    bucketize.block_bucketize,
    support=Support("indices; any weights"),
)
