"""The lookup whose tables get an ordinary, dense gradient."""

from typing import Any

from torch import Tensor

from sparsel._ops.tables import autograd
from sparsel._ops.tables.arguments import FLOAT32, NONE

from . import _tables
from ._bags import bags_of
from ._handover import check_for_original
from ._serving import Declined, Support, serve


def _lookup(weights: Tensor, starts: Tensor, columns: Tensor, *args: Any) -> Tensor:
    total_width, max_width, first_rows, _, indices, offsets, pooling, sample_weights, *rest = args
    weighted_features, output_dtype, *variable, _, _, variable_size, _ = rest
    tables = _tables.tables_of(weights, starts, columns, first_rows)
    try:
        _tables.require_float_tables(weights)
        _tables.require_float_result(output_dtype)
    except Declined:
        check_for_original(tables, total_width, indices, offsets, sample_weights)
        raise
    bags = bags_of(indices, offsets, pooling, sample_weights, *variable)
    _tables.warn_of_weighted_mean(weights, pooling, sample_weights)
    if pooling == NONE:
        _tables.warn_of(weights, "PoolingMode.NONE to dense tables")
    if bags.variable:
        _tables.warn_of(weights, "variable batch sizes to dense tables")
    if output_dtype != FLOAT32:
        _tables.warn_of(weights, "output_dtype to dense tables")
    return autograd.lookup(
        tables.weights,
        tables,
        bags,
        _tables.result_size(bags, total_width, max_width, variable_size),
        output_dtype,
        _tables.backward_of(tables, weighted_features),
    )


serve(
    "dense_embedding_codegen_lookup_function(Tensor dev_weights, Tensor weights_offsets,"
    " Tensor D_offsets, SymInt total_D, SymInt max_D, Tensor hash_size_cumsum,"
    " int total_hash_size_bits, Tensor indices, Tensor offsets, int pooling_mode,"
    " Tensor? indice_weights, Tensor? feature_requires_grad, int output_dtype=0,"
    " Tensor? B_offsets=None, Tensor? vbe_output_offsets_feature_rank=None,"
    " Tensor? vbe_B_offsets_rank_per_feature=None, SymInt max_B=-1, SymInt max_B_feature_rank=-1,"
    " SymInt vbe_output_size=-1, bool mixed_D=True) -> Tensor",
    _lookup,
    autograd=_lookup,
    fake=_lookup,
    support=Support("fp32, fp16, bf16", "dev_weights, indice_weights"),
)
