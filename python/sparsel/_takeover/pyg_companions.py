"""What PyG does around its calls of pyg-lib: batch vectors, self-loops and `HeteroLinear`."""

import math
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from sparsel._ops.errors import reported_as
from sparsel._ops.neighbors.clouds import batch_pointers, check_batch
from sparsel._ops.neighbors.search import find_neighbors
from sparsel._ops.segments.products import segment_matmul

from . import Unrecognised, companions
from .declining import declined
from .naming import rebind, stand_ins_for, standing_in
from .pyg_calls import is_compiling, plain_ids, why_not_for, why_not_now

_LAYERS_THAT_SEARCH = ("edge_conv", "gravnet_conv", "x_conv")


def take_over(module: ModuleType) -> None:
    if "pyg_lib" not in companions.LOADED:
        return
    linear = getattr(module, "HeteroLinear", None)
    if linear is None or not hasattr(linear, "forward_naive"):
        raise Unrecognised
    if hasattr(module.pool, "_batch_to_ptr"):  # Before 2.8, PyG calls torch_cluster's functions.
        searches: list[Callable[..., Any]] = [_fps, _knn_graph, _radius_graph]
        by_name = {"_batch_to_ptr": _batch_to_ptr} | {each.__name__[1:]: each for each in searches}
        rebind(
            stand_ins_for({f"torch_geometric.nn.pool:{name}": by_name[name] for name in by_name})
        )
        for name in _LAYERS_THAT_SEARCH:
            layer: Any = sys.modules[f"torch_geometric.nn.conv.{name}"]
            layer.index2ptr = standing_in(layer.index2ptr, _batch_to_ptr)
    linear.forward_naive = standing_in(linear.forward_naive, _multiply_by_type)


def _multiply_by_type(
    original: Callable[..., Tensor], layer: Any, x: Tensor, type_ptr: Tensor
) -> Tensor:
    why = why_not_for(x) or why_not_for(layer.weight) or why_not_now()
    if why is None and (is_compiling() or torch.is_autocast_enabled(x.device.type)):
        why = "it is compiled, or under autocast"
    if why is None and (
        x.dim() != 2 or (x.dtype, x.size(1)) != (layer.weight.dtype, layer.weight.size(1))
    ):
        why = "the rows do not suit the weights"
    if why is not None:
        return declined(why, original, layer, x, type_ptr)
    return _segment_matmul(plain_ids(type_ptr), x, layer.weight)


_segment_matmul = reported_as("HeteroLinear", segment_matmul, ptr="the pointers of type_vec")
_pointers = reported_as("index2ptr", batch_pointers, ind="batch")


def _serves(tensor: Tensor) -> bool:
    return companions.LOADED["pyg_lib"].serves(tensor) and not torch.jit.is_tracing()


def _batch_to_ptr(
    original: Callable[..., Tensor | None], batch: Tensor | None, batch_size: int | None = None
) -> Tensor | None:
    """PyG's own turns a batch that is out of order into other clouds."""
    if batch is None or not _serves(batch):
        return original(batch, batch_size)
    return _pointers(plain_ids(batch), batch_size)


def _fps(
    original: Callable[..., Tensor],
    x: Tensor,
    batch: Tensor | None = None,
    ratio: float = 0.5,
    random_start: bool = True,
    batch_size: int | None = None,
) -> Tensor:
    """PyG's own leaves out the points after a batch that is too short."""
    if batch is not None:
        check_batch("fps", "batch", batch, x)
    return original(x, batch, ratio, random_start, batch_size)


def _graph(
    name: str, x: Tensor, batch: Tensor | None, batch_size: int | None, *search: Any
) -> Tensor:
    def build() -> Tensor:
        ptr = None if batch is None else batch_pointers(plain_ids(batch), batch_size)
        return find_neighbors(x, x, ptr, ptr, *search)

    return reported_as(name, build, **_ARGUMENT_NAMES)()


_ARGUMENT_NAMES = {"ind": "batch", "ptr_x": "the pointers of batch", "radius": "r"}
_FLOWS = ("source_to_target", "target_to_source")


def _knn_graph(
    original: Callable[..., Tensor],
    x: Tensor,
    k: int,
    batch: Tensor | None = None,
    loop: bool = False,
    flow: str = "source_to_target",
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """PyG's own leaves k + 1 to a point that has many duplicates."""
    if flow not in _FLOWS or not _serves(x):
        return original(x, k, batch, loop, flow, cosine, num_workers, batch_size)
    return _graph(
        "knn_graph", x, batch, batch_size, k, math.inf, cosine, not loop, flow == _FLOWS[0]
    )


def _radius_graph(
    original: Callable[..., Tensor],
    x: Tensor,
    r: float,
    batch: Tensor | None = None,
    loop: bool = False,
    max_num_neighbors: int = 32,
    flow: str = "source_to_target",
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    if flow not in _FLOWS or not _serves(x):
        return original(x, r, batch, loop, max_num_neighbors, flow, num_workers, batch_size)
    search = max_num_neighbors, r, False, not loop, flow == _FLOWS[0]
    return _graph("radius_graph", x, batch, batch_size, *search)
