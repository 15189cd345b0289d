"""Leaves padding out of a mean. The kernels count id -1, as FBGEMM's do, so weights undo that."""

import torch
from torch import Tensor

from sparsel._ops.autograd import is_eager
from sparsel._ops.checks import INDEX_DTYPES
from sparsel._ops.library import declare


def weights_for_mean(ids: Tensor, offsets: Tensor, weights: Tensor | None) -> Tensor | None:
    is_sound = offsets.device == ids.device and all(
        each.dim() == 1 and each.dtype in INDEX_DTYPES for each in (ids, offsets)
    )
    if not is_sound or (is_eager() and _is_known_unpadded(ids)):  # The kernel names any fault.
        return weights
    factors = mean_factors(ids, offsets)
    return factors if weights is None else weights * factors


def _is_known_unpadded(ids: Tensor) -> bool:
    """Never waits for a device."""
    return type(ids) is Tensor and ids.is_cpu and (ids.numel() == 0 or int(ids.min()) >= 0)


@declare(lambda ids: ids.new_empty(ids.shape, dtype=torch.float32), is_native=False)
def mean_factors(ids: Tensor, offsets: Tensor) -> Tensor:
    """For each id, its bag's length over the bag's ids that do not pad. Offsets may be bad.

    An operator, so that a compiled or traced graph too looks for padding before it pays for it.
    """
    count = ids.numel()
    if offsets.numel() < 2 or _is_known_unpadded(ids):
        return ids.new_ones(count, dtype=torch.float32)
    ends = offsets.long().clamp(0, count)
    present_before = torch.cat([ends.new_zeros(1), (ids >= 0).cumsum(0)])
    factors = ends.diff().float() / present_before[ends].diff().clamp_min(1)
    starts = ends[1:-1]
    bags = ends.new_zeros(count + 1).index_add_(0, starts, torch.ones_like(starts)).cumsum(0)
    return factors.index_select(0, bags[:count])
