"""Renumbering the nodes of a graph."""

from torch import Tensor

from . import _checks
from .index_select import _pick
from .tensor import SparseTensor, _check_square


def permute(src: SparseTensor, perm: Tensor) -> SparseTensor:
    """`src[perm, perm]` of a square matrix."""
    size = _check_square(src)
    perm = _checks.as_positions("perm", perm, size, src.device())
    return _pick(_pick(src, 0, perm), 1, perm)
