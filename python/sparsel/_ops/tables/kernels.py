"""Defines the table kernels, and calls them with grouped arguments."""

from typing import Any

import torch
from torch import Tensor

from ..library import kernel
from . import lookup as portable_lookup
from . import rows as portable_rows
from . import update as portable_update
from .arguments import DTYPE_OF_FORMAT, HEADER_BYTES, Bags, Optimizer, Packing, Tables, result_shape

_LAYOUT = "Tensor starts, Tensor columns, Tensor? first_rows"
_TABLES = f"Tensor weights, {_LAYOUT}"
_PACKING = "Tensor formats, int row_alignment, int exponent_bits, int exponent_bias"
_BAGS = "Tensor ids, Tensor offsets, int pooling, Tensor? sample_weights, Tensor[] variable"
OPTIMIZER_SCHEMA = (
    "int method, Tensor learning_rate, float eps, float weight_decay, bool decoupled,"
    " float max_norm, float beta1, float beta2, Tensor? step, Tensor? rounding_seed,"
    " Tensor(b!)? first, Tensor? first_starts, Tensor(c!)? second, Tensor? second_starts,"
    " Tensor(d!)? row_steps, Tensor? row_steps_starts"
)
LOOKUP_SCHEMA = f"{_TABLES}, {_BAGS}, SymInt size, int result_format"


@kernel(f"lookup({LOOKUP_SCHEMA}) -> Tensor", portable_lookup.lookup)
@kernel(
    f"lookup_packed({_TABLES}, {_PACKING}, {_BAGS}, SymInt size, int result_format) -> Tensor",
    portable_lookup.lookup_packed,
)
def _lookup_shapes(weights: Tensor, starts: Tensor, *rest: Any) -> Tensor:
    *bags, size, result_format = rest[-len(Bags._fields) - 2 :]
    shape = result_shape(starts, Bags(*bags), size)
    return weights.new_empty(shape, dtype=DTYPE_OF_FORMAT[result_format])


@kernel(
    f"lookup_weights_grad({_TABLES}, {_BAGS}, Tensor grad) -> Tensor",
    portable_lookup.lookup_weights_grad,
)
def _weights_grad_shapes(
    weights: Tensor, starts: Tensor, columns: Tensor, first_rows: Any, ids: Tensor, *rest: Any
) -> Tensor:
    return weights.new_empty(ids.shape, dtype=torch.float32)


@kernel(
    f"lookup_tables_grad({_TABLES}, {_BAGS}, Tensor grad) -> Tensor",
    portable_update.lookup_tables_grad,
)
def _tables_grad_shapes(weights: Tensor, *rest: Any) -> Tensor:
    return weights.new_empty(weights.shape)


@kernel(
    f"update_tables(Tensor(a!) weights, {_LAYOUT}, {_BAGS}, Tensor grad, {OPTIMIZER_SCHEMA}) -> ()",
    portable_update.update_tables,
)
def _update_shapes(weights: Tensor, *rest: Any) -> None:
    return None


@kernel(
    "quantize_rows(Tensor rows, int bits, bool header_last) -> Tensor", portable_rows.quantize_rows
)
def _quantize_shapes(rows: Tensor, bits: int, header_last: bool) -> Tensor:
    stride = (rows.size(1) * bits + 7) // 8 + HEADER_BYTES
    return rows.new_empty(rows.size(0), stride, dtype=torch.uint8)


def lookup(tables: Tables, bags: Bags, size: int, result_format: int) -> Tensor:
    return torch.ops.sparsel.lookup.default(*tables, *bags, size, result_format)


def lookup_packed(
    tables: Tables, packing: Packing, bags: Bags, size: int, result_format: int
) -> Tensor:
    return torch.ops.sparsel.lookup_packed.default(*tables, *packing, *bags, size, result_format)


def weights_grad(tables: Tables, bags: Bags, grad: Tensor) -> Tensor:
    return torch.ops.sparsel.lookup_weights_grad.default(*tables, *bags, grad)


def tables_grad(tables: Tables, bags: Bags, grad: Tensor) -> Tensor:
    return torch.ops.sparsel.lookup_tables_grad.default(*tables, *bags, grad)


def update_tables(tables: Tables, bags: Bags, grad: Tensor, optimizer: Optimizer) -> None:
    torch.ops.sparsel.update_tables.default(*tables, *bags, grad, *optimizer)


def quantize_rows(rows: Tensor, bits: int, header_last: bool = False) -> Tensor:
    return torch.ops.sparsel.quantize_rows.default(rows, bits, header_last)
