"""What the table lookups share: reading FBGEMM's arguments, and saying where we differ."""

import functools
import warnings

import torch
from torch import Tensor

from sparsel._ops.jagged.forms import flat, leading
from sparsel._ops.tables import autograd
from sparsel._ops.tables.arguments import DTYPE_OF_FORMAT, FORMAT_OF_DTYPE, MEAN, NONE, Bags, Tables

from . import _original
from ._serving import Declined


def tables_of(
    weights: Tensor, starts: Tensor, columns: Tensor, first_rows: Tensor | None = None
) -> Tables:
    features = columns.numel() - 1
    return Tables(
        flat(weights) if weights.is_contiguous() else weights,  # A copy would lose the updates.
        leading(starts, features),
        flat(columns),
        None if first_rows is None else leading(first_rows, features + 1),
    )


def backward_of(tables: Tables, weighted_features: Tensor | None) -> autograd.Backward:
    if weighted_features is not None:
        features = tables.starts.numel()
        weighted_features = leading(weighted_features, features)
        if (count := weighted_features.numel()) < features:
            raise ValueError(
                f"lookup: feature_requires_grad has {count} flags for {features} features"
            )
    return autograd.Backward(weighted_features=weighted_features, fills_absent_gradient=True)


def rate_beside(weights: Tensor, rate: Tensor) -> Tensor:
    """A float32 copy on the tables' device."""
    if rate.is_cpu and rate.dim() == 0 and not weights.is_cpu:
        # It travels as a kernel's argument: the host does not wait, and a graph can capture it.
        return weights.new_empty((), dtype=torch.float32).fill_(rate)
    return rate.to(weights.device, torch.float32, copy=True)


def result_size(bags: Bags, total_width: int, max_width: int, variable_size: int) -> int:
    if bags.variable:
        return variable_size
    return max_width if bags.pooling == NONE else total_width


def require_float_result(output_dtype: int) -> None:
    if output_dtype not in DTYPE_OF_FORMAT:
        raise Declined("its output is quantized")


def require_float_tables(weights: Tensor) -> None:
    if weights.dtype not in FORMAT_OF_DTYPE:
        raise Declined(f"its tables have dtype {weights.dtype}")


def require_no_cache(uvm_weights: Tensor, cache: Tensor | None) -> None:
    if uvm_weights.numel() > 0 or (cache is not None and cache.numel() > 0):
        raise Declined("its tables are cached or in managed memory")


def warn_of_weighted_mean(weights: Tensor, pooling: int, sample_weights: Tensor | None) -> None:
    if pooling == MEAN and sample_weights is not None and torch.is_grad_enabled():
        warn_of(weights, "the division by a bag's length in the gradients of a weighted mean")


def warn_of(weights: Tensor, option: str) -> None:
    if weights.is_cpu:
        _warn_once(option)


@functools.cache
def _warn_once(option: str) -> None:
    if _original.is_loaded():
        warnings.warn(
            f"sparsel applies {option}, which fbgemm_gpu can ignore on the CPU. "
            "Results may differ from those without sparsel.",
            stacklevel=1,
        )
