"""Random walks."""

import torch
from torch import Tensor

from sparsel._ops.errors import reported_as
from sparsel._ops.sampling import sampling
from sparsel._ops.saving import saved_as

from . import _checks
from .tensor import SparseTensor, _check_square


def _saved_walk(rowptr: Tensor, col: Tensor, start: Tensor, length: int) -> Tensor:
    return torch.ops.torch_sparse.random_walk(rowptr, col, start, length)


_walk = saved_as(_saved_walk)(
    reported_as("random_walk", sampling.random_walk, length="walk_length")
)


def random_walk(src: SparseTensor, start: Tensor, walk_length: int) -> Tensor:
    """Walks of shape [len(start), walk_length + 1]. One stays at a node without neighbours."""
    start = _checks.as_nodes("start", start, _check_square(src), src.device())
    length = _checks.as_size("walk_length", walk_length)
    return _walk(src.storage._pointers_to_read(False), src.storage._col, start, length)
