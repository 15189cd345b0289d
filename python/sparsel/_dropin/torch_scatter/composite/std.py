"""The standard deviation of the entries along `dim` that have the same index."""

from torch import Tensor

from sparsel._ops.segments import composites

from .._operators import public


@public
def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    """Divides by max(n - 1, 1) + 1e-6, or by n + 1e-6."""
    floats = src if src.is_floating_point() else src.float()
    return composites.std(floats, index, dim, out, dim_size, unbiased, 1e-6)
