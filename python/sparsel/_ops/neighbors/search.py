"""The nearest points, within a radius or not. include/sparsel/neighbors.h has the contract."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..checks import check_dtype, check_shape, check_size, first_true
from ..chunks import chunks
from ..errors import bad_argument
from ..graph.convert import rows_of
from ..library import data_dependent_size, declare
from ..schemas import Size
from ..tracing import fails
from .clouds import CheckedClouds, as_points, measured_in


@declare(lambda x: x.new_empty(2, data_dependent_size(), dtype=torch.int64))
def find_neighbors_kernel(
    x: Tensor,
    ptr_x: Tensor | None,
    y: Tensor,
    ptr_y: Tensor | None,
    k: Size,
    radius: float,
    skips_same_index: bool,
    flips: bool,
) -> Tensor:
    known, asked = CheckedClouds.of("x", x, ptr_x), CheckedClouds.of("y", y, ptr_y)
    check_dtype("y", y, (x.dtype,))
    check_shape("y", y, [y.size(0), x.size(1)])
    check_size("k", k)
    if not radius >= 0:
        raise bad_argument("radius", " must be a number that is not negative")
    dtype = measured_in(x.dtype, max(known.largest, asked.largest))
    x, y = x.to(dtype), y.to(dtype)
    cloud = rows_of(asked.ptr, y.size(0))
    ptr = pad(known.ptr, [0, asked.ptr.size(0)], value=x.size(0))
    firsts, ends = ptr[cloud], ptr[cloud + 1]
    longest = int(pad(ends - firsts, [0, 1]).max())
    pairs = [cloud.new_empty(2, 0)]
    for chunk in chunks(0, y.size(0) if longest > 0 and radius > 0 else 0, longest * x.size(1)):
        queries = torch.arange(chunk.start, chunk.stop, device=x.device).unsqueeze(1)
        ids = firsts[chunk, None] + torch.arange(longest, device=x.device)
        differences = x[ids.clamp(max=x.size(0) - 1)] - y[chunk, None]
        distances = (differences * differences).sum(2)
        is_inside = (distances < radius * radius) | (distances == 0)
        is_wanted = is_inside & (ids < ends[chunk, None])
        if skips_same_index:
            is_wanted &= ids != queries
        distances, order = distances.masked_fill(~is_wanted, math.inf).sort(stable=True)
        row, rank = (distances[:, :k] < math.inf).nonzero().unbind(1)
        found = [row + chunk.start, ids[row, order[row, rank]]]
        pairs.append(torch.stack(found[::-1] if flips else found))
    return torch.cat(pairs, 1)


def _directions(points: Tensor, axis: int) -> Tensor:
    """Unit vectors. One of length 0 points along a new axis, so its cosine with all others is 0."""
    highest = points.abs().amax(1, keepdim=True)
    is_zero = highest == 0
    scaled = points / highest.masked_fill(is_zero, 1)
    lengths = (scaled * scaled).sum(1, keepdim=True).sqrt().masked_fill(is_zero, 1)
    return torch.cat([scaled / lengths, pad(is_zero.to(points.dtype), [axis, 1 - axis])], 1)


def find_neighbors(
    x: Tensor,
    y: Tensor,
    ptr_x: Tensor | None,
    ptr_y: Tensor | None,
    k: int,
    radius: float = math.inf,
    cosine: bool = False,
    skips_same_index: bool = False,
    flips: bool = False,
) -> Tensor:
    """Takes points of any dtype, and pointers of either type on any device."""
    x, y = as_points(x) * 2 if x is y else as_points(x, y)
    if cosine:
        x, y = _directions(x, 0), _directions(y, 1)
    if ptr_x is ptr_y:
        ptr_x = ptr_y = _beside(x, ptr_x)
    return find_neighbors_kernel(
        x, _beside(x, ptr_x), y, _beside(x, ptr_y), k, float(radius), skips_same_index, flips
    )


def _beside(points: Tensor, ptr: Tensor | None) -> Tensor | None:
    return None if ptr is None else ptr.to(points.device, torch.int64)


@declare(lambda y: y.new_empty(y.size(0), dtype=torch.int64), is_native=False)
def nearest_points(x: Tensor, ptr_x: Tensor | None, y: Tensor, ptr_y: Tensor | None) -> Tensor:
    """For each of `y`, the nearest of `x`."""
    queries, found = find_neighbors(x, y, ptr_x, ptr_y, 1)
    if found.size(0) < y.size(0):
        is_skipped = pad(queries, [0, 1], value=-1) != torch.arange(len(found) + 1, device=x.device)
        raise bad_argument(
            "y", f"[{first_true(is_skipped)}] is in a cloud that the other side lacks"
        )
    return found.clone()


def _paired(ptr_x: Tensor | None, ptr_y: Tensor | None) -> Tensor | None:
    """The originals ignore `ptr_y` without `ptr_x`, so that all of `x` and `y` meet."""
    if ptr_x is not None and ptr_y is None and fails(ptr_x.numel() <= 2):
        raise ValueError("several clouds in x need a batch for y too")
    return None if ptr_x is None else ptr_y


def nearest(x: Tensor, y: Tensor, ptr_x: Tensor | None, ptr_y: Tensor | None) -> Tensor:
    """The raw operator of torch_cluster and pyg-lib, as the next two are. It asks the other way."""
    return nearest_points(y.detach(), _paired(ptr_x, ptr_y), x.detach(), ptr_x)


def knn(
    x: Tensor,
    y: Tensor,
    ptr_x: Tensor | None,
    ptr_y: Tensor | None,
    k: int,
    cosine: bool,
    _workers: int,
) -> Tensor:
    return find_neighbors(x, y, ptr_x, _paired(ptr_x, ptr_y), k, cosine=cosine)


def radius(
    x: Tensor,
    y: Tensor,
    ptr_x: Tensor | None,
    ptr_y: Tensor | None,
    r: float,
    most: int,
    _workers: int,
    skips_same_index: bool = False,
) -> Tensor:
    return find_neighbors(
        x, y, ptr_x, _paired(ptr_x, ptr_y), most, r, skips_same_index=skips_same_index
    )


# What those call the arguments of our operators.
SWAPPED_NAMES = {"x": "y", "y": "x", "ptr_x": "ptr_y", "ptr_y": "ptr_x"}
RADIUS_NAMES = {"radius": "r", "k": "max_num_neighbors"}
