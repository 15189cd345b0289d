"""Orderings that bring entries close to the diagonal."""

from torch import Tensor

from sparsel._ops.sampling import bandwidth

from .permute import permute
from .tensor import SparseTensor, _check_square


def reverse_cuthill_mckee(
    src: SparseTensor, is_symmetric: bool | None = None
) -> tuple[SparseTensor, Tensor]:
    """The matrix in reverse Cuthill-McKee order, and that order.

    A square matrix that is not symmetric goes through `to_symmetric()` first.
    """
    _check_square(src)
    if not (src.is_symmetric() if is_symmetric is None else is_symmetric):
        src = src.to_symmetric()
    perm = bandwidth.reverse_cuthill_mckee(src.storage._row_pointers(), src.storage._col)
    return permute(src, perm), perm
