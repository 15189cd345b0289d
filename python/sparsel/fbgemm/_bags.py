"""Brings the bags of FBGEMM's lookups into the kernels' form, in which every id is in a bag."""

import torch
from torch import Tensor

from sparsel._ops.checks import INDEX_DTYPES
from sparsel._ops.jagged.forms import flat, leading
from sparsel._ops.tables.arguments import MEAN, NONE, Bags

from ._recording import can_read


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
        variable = [flat(first_bags), rank_bags, flat(out_starts)]
    ids, offsets, weights = flat(indices), flat(offsets), None
    if indice_weights is not None and pooling_mode != NONE:
        weights = leading(indice_weights, ids.numel()).float()
    bags = Bags(ids, offsets, pooling_mode, weights, variable)
    if offsets.numel() == 0 or offsets.dtype not in INDEX_DTYPES or ids.dtype not in INDEX_DTYPES:
        return bags  # For the kernel to refuse.
    if not can_read(offsets):
        return _stretched(bags)
    ends = offsets[:: max(offsets.numel() - 1, 1)].tolist()
    first, last = ends[0], ends[-1]
    if last - first == ids.numel() or not 0 <= first <= last <= ids.numel():
        return bags
    if pooling_mode == NONE:  # The result has a row for each id, in a bag or not.
        return _stretched(bags)
    weights = None if weights is None else weights[first:last]
    return Bags(ids[first:last], offsets - first, pooling_mode, weights, variable)


def _stretched(bags: Bags) -> Bags:
    """Makes the ids before the first bag and after the last pruned members of those bags."""
    ids, offsets, pooling, weights, variable = bags
    count = ids.numel()
    if offsets.numel() == 1:
        return Bags(ids[:0], torch.zeros_like(offsets), pooling, None, variable)
    if offsets.device != ids.device:
        return bags
    first, last = offsets[:1], offsets[-1:]
    # An end that is out of order stays, for the kernel to refuse.
    start = first.masked_fill((first > 0) & (first <= offsets[1:2]), 0)
    end = last.masked_fill((last < count) & (last >= offsets[-2:-1]), count)
    stretched = torch.cat([start, offsets[1:-1], end])
    at = torch.arange(count, device=ids.device)
    is_outside = (at < first) | (at >= last)
    if weights is not None:
        if weights.shape != ids.shape:
            return bags
        weights = weights.masked_fill(is_outside, 0)
    if pooling == MEAN:  # Pruned ids count in a mean, so the others make up for them.
        growth = stretched.diff().float() / offsets.diff().clamp_min(1)
        factors = growth[:1].where(
            at < stretched[1:2], growth[-1:].where(at >= stretched[-2:-1], 1)
        )
        weights = factors if weights is None else weights * factors
    return Bags(ids.masked_fill(is_outside, -1), stretched, pooling, weights, variable)
