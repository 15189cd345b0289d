"""The two halves of a fused Adagrad lookup, which only FBGEMM's CUDA builds define."""

from typing import Any

from torch import Tensor

from sparsel._ops.tables import ops
from sparsel._ops.tables.arguments import ADAGRAD, Optimizer

from . import _tables
from ._bags import bags_of
from ._fused import update_tables
from ._serving import Support, serve

_WEIGHTS = (
    "Tensor lxu_cache_weights, Tensor weights_placements, Tensor weights_offsets, Tensor D_offsets"
)
_BAGS = "Tensor indices, Tensor offsets, int pooling_mode, Tensor lxu_cache_locations"


def _forward(weights: Tensor, managed: Tensor, cache: Tensor, *args: Any) -> Tensor:
    _, starts, columns, total_width, max_width, *bag_arguments, _, _, output_dtype, _ = args
    _tables.require_no_cache(managed, cache)
    _tables.require_float_tables(weights)
    _tables.require_float_result(output_dtype)
    indices, offsets, pooling = bag_arguments
    bags = bags_of(indices, offsets, pooling, None)
    size = _tables.result_size(bags, total_width, max_width, 0)
    return ops.lookup(
        _tables.tables_of(weights.detach(), starts, columns), bags, size, output_dtype
    )


def _backward(grad: Tensor, weights: Tensor, managed: Tensor, cache: Tensor, *args: Any) -> Tensor:
    _, starts, columns, _, _, first_rows, _, indices, offsets, pooling, *rest = args
    _, _, _, rounds_stochastically, *_, first, managed_first, _, first_starts, rate, eps = rest
    _tables.require_no_cache(managed, cache)
    _tables.require_no_cache(managed_first, None)
    _tables.require_float_tables(weights)
    rate = _tables.rate_beside(weights, rate)
    update_tables(
        Optimizer(ADAGRAD, rate, eps, first=first, first_starts=first_starts),
        rounds_stochastically and weights.element_size() < 4,
        _tables.tables_of(weights.detach(), starts, columns, first_rows),
        bags_of(indices, offsets, pooling, None),
        grad.detach().float(),
    )
    return weights.new_empty(0)  # The tables are updated, so they have no gradient.


# Both are made of kernels that have shapes, so each is its own fake.
serve(
    "split_embedding_codegen_forward_unweighted_cuda(Tensor dev_weights, Tensor uvm_weights,"
    f" {_WEIGHTS}, SymInt total_D, SymInt max_D, {_BAGS}, Tensor uvm_cache_stats, int output_dtype,"
    " bool is_experimental) -> Tensor",
    _forward,
    fake=_forward,
    support=Support("fp32, fp16, bf16"),
)
serve(
    "split_embedding_backward_codegen_adagrad_unweighted_exact_cuda(Tensor grad_output,"
    f" Tensor(a!) dev_weights, Tensor(b!) uvm_weights, {_WEIGHTS}, SymInt max_D, bool mixed_D,"
    f" Tensor hash_size_cumsum, int total_hash_size_bits, {_BAGS}, int unused_,"
    " int max_segment_length_per_warp, bool stochastic_rounding, int info_B_num_bits,"
    " int info_B_mask_int64, bool use_uniq_cache_locations, bool use_homogeneous_placements,"
    " Tensor(h!) momentum1_dev, Tensor(i!) momentum1_uvm, Tensor momentum1_placements,"
    " Tensor momentum1_offsets, Tensor learning_rate_tensor, float eps=0) -> Tensor",
    _backward,
    fake=_backward,
    support=Support("fp32, fp16, bf16"),
)
