"""torch.ops.torch_cluster, with the original's schemas."""

import functools
from collections.abc import Callable
from typing import Any

from sparsel._ops.neighbors import farthest, grid, search
from sparsel._ops.sampling import clustering
from sparsel._takeover.companions import Companion, numbered

companion = Companion("torch_cluster", "torch_cluster")
public = companion.public


def _define(name: str, arguments: str, kernel: Callable[..., Any], **names: str) -> None:
    results = "Tensor Tensor" if name == "random_walk" else "Tensor"
    companion.define(numbered(name, f"Tensor Tensor {arguments}", results), kernel, **names)


_define("knn", "Tensor? Tensor? int bool int", search.knn)
_define("radius", "Tensor? Tensor? float int int", search.radius, **search.RADIUS_NAMES)
_define("nearest", "Tensor Tensor", search.nearest, **search.SWAPPED_NAMES)
_define("fps", "Tensor bool", farthest.farthest_points, x="src")
_define("grid", "Tensor? Tensor?", grid.grid_cells)
_define("graclus", "Tensor?", clustering.match_nodes)
_define("neighbor_sampler", "int float", clustering.sample_entries, rows="start", ratio="size")
_define(
    "random_walk",
    "Tensor int float float",
    functools.partial(clustering.biased_walk, with_edges=True),
    length="walk_length",
)
