"""Softmax over the entries along `dim` that have the same index."""

from torch import Tensor

from sparsel._ops.segments import composites

from .._operators import public


@public
def scatter_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None
) -> Tensor:
    return composites.softmax(src, index, dim, dim_size)


@public
def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> Tensor:
    return composites.log_softmax(src, index, dim, dim_size, eps)
