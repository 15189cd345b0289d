"""What the table lookups share: reading FBGEMM's arguments, and saying where we differ."""

import functools
import sys
import warnings

import torch
from torch import Tensor

from sparsel._torch.tables.arguments import DTYPE_OF_FORMAT, FORMAT_OF_DTYPE, MEAN, NONE, Bags

from ._serving import Declined


def bags_of(
    indices: Tensor,
    offsets: Tensor,
    pooling_mode: int,
    indice_weights: Tensor | None,
    first_bags: Tensor | None = None,
    out_starts: Tensor | None = None,
    rank_bags: Tensor | None = None,
) -> Bags:
    variable = []
    if first_bags is not None:
        if rank_bags is None or out_starts is None:
            raise ValueError(
                "B_offsets needs vbe_output_offsets_feature_rank and vbe_B_offsets_rank_per_feature"
            )
        variable = [first_bags, rank_bags, out_starts]
    if pooling_mode != NONE and (used := _used_ids(indices, offsets)) is not None:
        indices = indices[:used]
        indice_weights = None if indice_weights is None else indice_weights[:used]
    if indice_weights is None or pooling_mode == NONE:
        return Bags(indices, offsets, pooling_mode, None, variable)
    return Bags(indices, offsets, pooling_mode, indice_weights.float(), variable)


def _used_ids(indices: Tensor, offsets: Tensor) -> int | None:
    """FBGEMM ignores padding after the last bag. We see it where values can be read for free."""
    if type(offsets) is Tensor and offsets.is_cpu and offsets.dim() == indices.dim() == 1:
        last = offsets[-1].item() if offsets.numel() > 0 else None
        if isinstance(last, int) and 0 <= last < indices.numel():
            return last
    return None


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


def warn_of_weighted_mean(weights: Tensor, bags: Bags) -> None:
    if bags.pooling == MEAN and bags.sample_weights is not None and torch.is_grad_enabled():
        warn_of(weights, "the division by a bag's length in the gradients of a weighted mean")


def warn_of(weights: Tensor, option: str) -> None:
    if weights.is_cpu:
        _warn_once(option)


@functools.cache
def _warn_once(option: str) -> None:
    if sys.modules.get("fbgemm_gpu") is not None:
        warnings.warn(
            f"sparsel applies {option}, which fbgemm_gpu can ignore on the CPU. "
            "Results may differ from those without sparsel.",
            stacklevel=1,
        )
