"""What `knn` and `radius` share. A saved program has the raw operators in its place."""

import math

import torch
from torch import Tensor

from sparsel._ops.autograd import has_values
from sparsel._ops.errors import reported_as
from sparsel._ops.neighbors.clouds import batch_pointers, check_batch
from sparsel._ops.neighbors.search import RADIUS_NAMES, find_neighbors
from sparsel._ops.saving import saved_as
from sparsel._ops.tracing import fails


def flips(flow: str) -> bool:
    if flow not in ["source_to_target", "target_to_source"]:
        raise ValueError(f"flow must be 'source_to_target' or 'target_to_source', but is '{flow}'")
    return flow == "source_to_target"


def saved_pointers(
    name: str, points: Tensor, batch: Tensor | None, batch_size: int | None
) -> Tensor:
    if batch is None:
        return torch.arange(2, device=points.device) * points.size(0)
    return batch_pointers(batch, batch_size)


@saved_as(saved_pointers)
def pointers(name: str, points: Tensor, batch: Tensor | None, batch_size: int | None) -> Tensor:
    """`name` is that of `batch`, after that of the function and a colon."""
    function, _, argument = name.partition(":")
    if batch is not None:
        check_batch(function, argument, batch, points)
    return reported_as(function, saved_pointers, ind=argument)(name, points, batch, batch_size)


def _saved_search(
    x: Tensor,
    y: Tensor,
    batch_x: Tensor | None,
    batch_y: Tensor | None,
    batch_size: int | None,
    k: int,
    r: float | None,
    cosine: bool,
    loop: bool,
    flipped: bool,
) -> Tensor:
    x = x.unsqueeze(1) if x.dim() == 1 else x
    y = y.unsqueeze(1) if y.dim() == 1 else y
    ptr_x = saved_pointers("", x, batch_x, batch_size)
    ptr_y = saved_pointers("", y, batch_y, batch_size)
    # The original needs as many pointers on both sides.
    missing = ptr_x.size(0) - ptr_y.size(0)
    ptr_x = torch.cat([ptr_x, ptr_x[-1:].expand(max(-missing, 0))])
    ptr_y = torch.cat([ptr_y, ptr_y[-1:].expand(max(missing, 0))])
    x, y, most = x.contiguous(), y.contiguous(), k + int(not loop)
    if r is None:
        pairs = torch.ops.torch_cluster.knn(x, y, ptr_x, ptr_y, most, cosine, 1)
    else:
        pairs = torch.ops.torch_cluster.radius(x, y, ptr_x, ptr_y, r, most, 1)
    if not loop:
        pairs = pairs.index_select(1, (pairs[0] != pairs[1]).nonzero().flatten())
        ranks = torch.ones_like(pairs[0]).cumsum(0) - torch.searchsorted(pairs[0], pairs[0])
        pairs = pairs.index_select(1, (ranks <= k).nonzero().flatten())
    return pairs.flip(0) if flipped else pairs


@saved_as(_saved_search)
def search(
    x: Tensor,
    y: Tensor,
    batch_x: Tensor | None,
    batch_y: Tensor | None,
    batch_size: int | None,
    k: int,
    r: float | None,
    cosine: bool,
    loop: bool,
    flipped: bool,
) -> Tensor:
    """Without `r`, the `k` nearest."""
    name = "knn" if r is None else "radius"
    if has_values(x) and (x.numel() == 0 or y.numel() == 0):
        return x.new_empty(2, 0, dtype=torch.int64)
    if x is y and batch_x is batch_y:
        ptr_x = ptr_y = pointers(f"{name}:batch", x, batch_x, batch_size)
    else:
        ptr_x = pointers(f"{name}:batch_x", x, batch_x, batch_size)
        ptr_y = pointers(f"{name}:batch_y", y, batch_y, batch_size)
    if (batch_x is None) != (batch_y is None) and fails(ptr_x.size(0) + ptr_y.size(0) == 4):
        raise ValueError(f"{name}: several clouds need both batch_x and batch_y")
    names = {} if r is None else RADIUS_NAMES
    return reported_as(name, find_neighbors, **names)(
        x, y, ptr_x, ptr_y, k, math.inf if r is None else r, cosine, not loop, flipped
    )
