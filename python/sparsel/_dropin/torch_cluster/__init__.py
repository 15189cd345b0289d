"""The interface of torch_cluster 1.6.3, served by sparsel's kernels."""

import torch as _torch

from . import typing  # noqa: F401
from .fps import fps
from .graclus import graclus_cluster
from .grid import grid_cluster
from .knn import knn, knn_graph
from .nearest import nearest
from .radius import radius, radius_graph
from .rw import random_walk
from .sampler import neighbor_sampler

__version__ = "1.6.3"
__all__ = [
    "__version__",
    "fps",
    "graclus_cluster",
    "grid_cluster",
    "knn",
    "knn_graph",
    "nearest",
    "neighbor_sampler",
    "radius",
    "radius_graph",
    "random_walk",
]

cuda_version = _torch.ops.torch_cluster.cuda_version()
