"""Random walks."""

from torch import Tensor

from sparsel._torch import sampling
from sparsel._torch.renaming import reported_as

from . import _checks
from .tensor import SparseTensor, _check_square

_walk = reported_as("random_walk", sampling.random_walk, length="walk_length")


def random_walk(src: SparseTensor, start: Tensor, walk_length: int) -> Tensor:
    """Walks of shape [len(start), walk_length + 1]. One stays at a node without neighbours."""
    start = _checks.as_nodes("start", start, _check_square(src), src.device())
    length = _checks.as_size("walk_length", walk_length)
    return _walk(src.storage.rowptr(), src.storage._col, start, length)
