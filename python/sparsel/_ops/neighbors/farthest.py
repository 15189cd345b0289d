"""Farthest point sampling. include/sparsel/neighbors.h has the contract."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..checks import check_ids, check_pointers, check_vector, first_true
from ..errors import Refusal, bad_argument
from ..graph.convert import rows_of
from ..library import data_dependent_size, declare
from ..sampling.shares import share_of
from .clouds import CheckedClouds, as_points, measured_in


def _some_ids(x: Tensor) -> Tensor:
    return x.new_empty(data_dependent_size(), dtype=torch.int64)


@declare(_some_ids)
def farthest_points_kernel(
    x: Tensor, ptr_x: Tensor | None, counts: Tensor, starts: Tensor
) -> Tensor:
    x, ptr, largest = CheckedClouds.of("x", x, ptr_x)
    x, sizes = x.to(measured_in(x.dtype, largest)), ptr[1:] - ptr[:-1]
    check_vector("counts", counts, length=sizes.size(0))
    check_vector("starts", starts, length=sizes.size(0))
    check_ids("counts", counts, 2**31 - 1)
    if (at := first_true((counts > 0) & ((starts < 0) | (starts >= sizes)))) is not None:
        problem = f"[{at}] is {int(starts[at])}, outside [0, {int(sizes[at])})"
        raise Refusal(IndexError, "starts", problem).error()
    longest, most = (int(pad(each, [0, 1]).max()) for each in (sizes, counts))
    # All clouds step together, as the rows of a matrix. A place that is taken or unused holds -1.
    cloud = rows_of(ptr, x.size(0))
    places = cloud * longest + torch.arange(x.size(0), device=x.device) - ptr[cloud]
    covered = x.new_full([sizes.size(0) * longest], -1).index_fill_(0, places, math.inf)
    picks, picked = counts.new_empty(sizes.size(0), most), starts.masked_fill(counts == 0, 0)
    row_starts = torch.arange(sizes.size(0), device=x.device) * longest
    for step in range(most):
        picks[:, step] = picked + ptr[:-1]
        differences = x - x[picks[cloud, step]]
        distances, before = (differences * differences).sum(1), covered[places]
        covered.index_copy_(0, places, distances.where(distances < before, before))
        covered.index_fill_(0, row_starts + picked, -1)
        picked = covered.view(-1, longest).max(1)[1]
    return picks[torch.arange(most, device=x.device) < counts.unsqueeze(1)]


def farthest_points(x: Tensor, ptr: Tensor, ratio: Tensor, random_start: bool) -> Tensor:
    """That share of each cloud, rounded up. `ratio` has one number, or one for each cloud."""
    (points,) = as_points(x.flatten(1) if x.dim() > 2 else x)
    draw = torch.rand if random_start else torch.zeros
    places = draw(ptr.numel(), dtype=torch.float64, device="cpu")
    return farthest_share(points, ptr, ratio.detach(), places)


@declare(_some_ids, is_native=False)
def farthest_share(x: Tensor, ptr: Tensor, ratio: Tensor, places: Tensor) -> Tensor:
    """The pointers may leave out points at either end."""
    ptr = ptr.to("cpu", torch.int64)
    first, last = (int(ptr[0]), int(ptr[-1])) if ptr.dim() == 1 and len(ptr) > 0 else (0, 0)
    if 0 <= first <= last <= x.size(0):
        x, ptr = x[first:last], ptr - first
    check_pointers("ptr", ptr, x.size(0))
    sizes = ptr.diff()
    if ratio.numel() not in (1, len(sizes)):
        raise bad_argument("ratio", f" has {ratio.numel()} numbers for {len(sizes)} clouds")
    arguments = ptr, share_of(sizes, ratio.cpu().flatten()), (places[1:] * sizes).long()
    return farthest_points_kernel(x, *(each.to(x.device) for each in arguments)) + first
