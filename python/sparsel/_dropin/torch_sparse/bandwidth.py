"""Orderings that bring entries close to the diagonal."""

import torch
from torch import Tensor

from . import _scipy
from .permute import permute
from .tensor import SparseTensor, _check_sparse, _check_square, to_scipy


def reverse_cuthill_mckee(
    src: SparseTensor, is_symmetric: bool | None = None
) -> tuple[SparseTensor, Tensor]:
    """The matrix in reverse Cuthill-McKee order, and that order. Needs SciPy.

    A matrix that is not symmetric goes through `to_symmetric()` first.
    """
    from scipy.sparse import csgraph

    _check_sparse("src", src)
    if not (src.is_symmetric() if is_symmetric is None else is_symmetric):
        src = src.to_symmetric()
    if _check_square(src) == 0:
        return src.copy(), src.storage.col().new_empty(0)
    pattern = to_scipy(src.set_value(None), "csr", torch.bool)
    order = csgraph.reverse_cuthill_mckee(pattern, symmetric_mode=True)
    perm = _scipy.to_tensor(order).to(src.device(), torch.int64)
    return permute(src, perm), perm
