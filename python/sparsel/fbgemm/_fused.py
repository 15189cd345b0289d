"""Lookups whose backward pass updates the tables."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from sparsel._ops.jagged.forms import leading
from sparsel._ops.tables import autograd, ops
from sparsel._ops.tables.arguments import (
    ADAGRAD,
    ADAM,
    DTYPE_OF_FORMAT,
    ROWWISE_ADAGRAD,
    SGD,
    Bags,
    Optimizer,
    Tables,
    result_shape,
)

from . import _tables
from ._bags import bags_of
from ._handover import check_for_original
from ._rounding import rounding_seed
from ._serving import Declined, Support, count_others, serve

_L2, _DECOUPLED, _DECOUPLED_GLOBAL = 1, 2, 5
_COMMON = (
    "Tensor placeholder_autograd_tensor, Tensor[](a!) weights, Tensor D_offsets, SymInt total_D,"
    " SymInt max_D, Tensor hash_size_cumsum, int total_hash_size_bits, Tensor indices,"
    " Tensor offsets, int pooling_mode, Tensor? indice_weights, Tensor? feature_requires_grad,"
    " int output_dtype, Tensor?[](e!) aux_tensor, int[] aux_int, float[] aux_float,"
    " bool[] aux_bool"
)
_VARIABLE = (
    "SymInt max_B=-1, SymInt max_B_feature_rank=-1, SymInt vbe_output_size=-1,"
    " Tensor? vbe_output=None"
)


def _sgd(_: int, rate: Tensor) -> Optimizer:
    return Optimizer(SGD, rate)


def _adagrad(_: int, momentum1: list[Tensor], rate: Tensor, floats: list[float]) -> Optimizer:
    first, starts = _state("momentum1", momentum1)
    return Optimizer(ADAGRAD, rate, eps=floats[0], first=first, first_starts=starts)


def _rowwise_adagrad(
    _: int, momentum1: list[Tensor], rate: Tensor, ints: list[int], floats: list[float]
) -> Optimizer:
    first, starts = _state("momentum1", momentum1)
    (eps, decay, max_norm), mode = floats[:3], ints[0]
    decay = decay if mode in (_L2, _DECOUPLED, _DECOUPLED_GLOBAL) else 0.0
    return Optimizer(
        ROWWISE_ADAGRAD, rate, eps, decay, mode != _L2, max_norm, first=first, first_starts=starts
    )


def _adam(
    step: int,
    momentum1: list[Tensor],
    momentum2: list[Tensor],
    rate: Tensor,
    row_counter: list[Tensor | None],
    floats: list[float],
    flags: list[bool],
) -> Optimizer:
    eps, beta1, beta2, decay = floats[:4]
    states = [*_state("momentum1", momentum1), *_state("momentum2", momentum2)]
    if flags[0]:
        host, device, _, _, starts = row_counter
        counts = host if host is not None and host.numel() > 0 else device
        if counts is None or starts is None:
            raise ValueError("use_rowwise_bias_correction needs a row counter in optim_tensor")
        states, step = [*states, counts, starts], max(step, 1)
    steps = momentum1[0].new_full((), step, dtype=torch.int64)
    return Optimizer(ADAM, rate, eps, decay, True, 0.0, beta1, beta2, steps, None, *states)


def _state(name: str, parts: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """The list is host, placements, offsets; or device, managed, placements, offsets."""
    if len(parts) not in (3, 4):
        raise ValueError(f"{name} must hold 3 or 4 tensors, but holds {len(parts)}")
    if len(parts) == 4:
        _tables.require_no_cache(parts[1], None)
    if parts[0].dtype != torch.float32:
        raise Declined(f"{name} has dtype {parts[0].dtype}")
    return parts[0], parts[-1]


def _weights_and_starts(parts: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """The list is host, placements, offsets; or device, managed, placements, offsets, cache."""
    if len(parts) == 3:
        return parts[0], parts[2]
    if len(parts) != 5:
        raise ValueError(f"weights must hold 3 or 5 tensors, but holds {len(parts)}")
    _tables.require_no_cache(parts[1], parts[4])
    return parts[0], parts[3]


def _lookup(read_optimizer: Callable[..., Optimizer], *args: Any) -> Tensor:
    placeholder, parts, columns, total_width, max_width, first_rows, _, *rest = args
    indices, offsets, pooling, sample_weights, weighted_features, output_dtype, *rest = rest
    aux_tensor, aux_int, aux_float, aux_bool, *settings, _, _, variable_size, given_output = rest
    global_decay, clips, rounds_stochastically = aux_bool[3:6]
    weights, starts = _weights_and_starts(parts)
    tables = _tables.tables_of(weights, starts, columns, first_rows)
    try:
        _tables.require_float_tables(weights)
        _tables.require_float_result(output_dtype)
        if global_decay:
            raise Declined("it applies global weight decay")
        if given_output is not None:
            raise Declined("it writes into a given vbe_output")
        optimizer = read_optimizer(aux_int[0], *settings) if torch.is_grad_enabled() else None
    except Declined:
        check_for_original(tables, total_width, indices, offsets, sample_weights)
        raise

    bags = bags_of(indices, offsets, pooling, sample_weights, *aux_tensor[:3])
    size = _tables.result_size(bags, total_width, max_width, variable_size)
    if optimizer is None:
        return ops.lookup(tables, bags, size, output_dtype)

    # The rate that counts is the one at the time of the lookup.
    rate = _tables.rate_beside(weights, optimizer.learning_rate)
    rounds_stochastically = rounds_stochastically and weights.dtype != torch.float32
    _tables.warn_of_weighted_mean(weights, pooling, sample_weights)
    _warn_of_differences(weights, optimizer, rounds_stochastically)
    update = functools.partial(
        update_tables, optimizer._replace(learning_rate=rate), rounds_stochastically
    )
    backward = _tables.backward_of(tables, weighted_features)._replace(
        update=update, max_gradient=aux_float[1] if clips else None
    )
    return autograd.lookup(placeholder, tables, bags, size, output_dtype, backward)


def update_tables(
    optimizer: Optimizer, rounds_stochastically: bool, tables: Tables, bags: Bags, grad: Tensor
) -> None:
    for name in ("first_starts", "second_starts", "row_steps_starts"):
        if (starts := getattr(optimizer, name)) is not None and starts.shape != tables.starts.shape:
            optimizer = optimizer._replace(**{name: leading(starts, tables.starts.numel())})  # type: ignore[arg-type]
    if rounds_stochastically:
        optimizer = optimizer._replace(rounding_seed=rounding_seed(tables.weights, bags.ids, grad))
    ops.update_tables(tables, bags, grad, optimizer)


def _warn_of_differences(
    weights: Tensor, optimizer: Optimizer, rounds_stochastically: bool
) -> None:
    if rounds_stochastically:
        _tables.warn_of(weights, "stochastic_rounding")
    if optimizer.max_norm > 0:
        _tables.warn_of(weights, "max_norm")
    if optimizer.method == ROWWISE_ADAGRAD and optimizer.weight_decay != 0:
        _tables.warn_of(weights, "weight_decay")


def _shapes(placeholder: Tensor, parts: list[Tensor], columns: Tensor, *args: Any) -> Tensor:
    total_width, max_width, _, _, indices, offsets, pooling, _, _, output_dtype, aux, *rest = args
    bags = bags_of(indices, offsets, pooling, None, *aux[:3])
    size = _tables.result_size(bags, total_width, max_width, rest[-2])
    shape = result_shape(columns[1:], bags, size)
    return parts[0].new_empty(shape, dtype=DTYPE_OF_FORMAT[output_dtype])


def _serve(name: str, read_optimizer: Callable[..., Optimizer], parameters: str) -> None:
    lookup = functools.partial(_lookup, read_optimizer)
    serve(
        f"split_embedding_codegen_lookup_{name}_function_pt2({_COMMON}, {parameters}, {_VARIABLE})"
        " -> Tensor",
        lookup,
        autograd=lookup,
        fake=_shapes,
        support=Support("fp32, fp16, bf16", "indice_weights"),
    )


_RATE = "Tensor learning_rate_tensor"
_MOMENTUM = "Tensor[](g!) momentum1"
_serve("sgd", _sgd, _RATE)
_serve("adagrad", _adagrad, f"{_MOMENTUM}, {_RATE}, float[] optim_float")
_serve(
    "rowwise_adagrad",
    _rowwise_adagrad,
    f"{_MOMENTUM}, {_RATE}, int[] optim_int, float[] optim_float",
)
_serve(
    "adam",
    _adam,
    f"{_MOMENTUM}, Tensor[](j!) momentum2, {_RATE}, Tensor?[] optim_tensor, float[] optim_float,"
    " bool[] optim_bool",
)
count_others(r"split_embedding_codegen_lookup_\w+_function_pt2", "sparsel lacks this optimizer")
