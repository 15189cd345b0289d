"""log(sum(exp(src))) over the entries along `dim` that have the same index."""

from torch import Tensor

from sparsel._ops.segments import composites

from .._operators import public


@public
def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    """An empty slot gives 0. What `out` holds is one more term."""
    return composites.logsumexp(src, index, dim, out, dim_size, eps, True)
