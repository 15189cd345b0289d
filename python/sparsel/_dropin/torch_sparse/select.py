"""One position of a SparseTensor."""

from sparsel._ops.tracing import fails

from . import _checks
from .narrow import narrow
from .tensor import SparseTensor, _check_sparse


def select(src: SparseTensor, dim: int, idx: int) -> SparseTensor:
    """Keeps position `idx` of `dim`. The dimension stays, with size 1."""
    _check_sparse("src", src)
    size, idx = src.size(dim), _checks.as_int("idx", idx)
    if fails(idx >= -size) or fails(idx < size):
        raise _checks.OutOfRangeError(f"idx must lie in [{-size}, {size}), got {idx}")
    return narrow(src, dim, idx, 1)
