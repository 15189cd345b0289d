"""Conversions between index/value pairs and the sparse types of torch and SciPy."""

from typing import Any

import torch
from torch import Tensor

from . import _checks, _pairs, _scipy


def _as_ids(index: Tensor) -> Tensor:
    """Torch and SciPy also take whole numbers in floating point, as np.loadtxt gives them."""
    is_float = isinstance(index, Tensor) and index.is_floating_point()
    return index.long() if is_float and bool((index == index.long()).all()) else index


def to_torch_sparse(index: Tensor, value: Tensor, m: int, n: int) -> Tensor:
    """An m x n torch COO tensor."""
    index, value = _as_ids(index), torch.as_tensor(value)
    _, _, sizes, _ = _pairs.unpack(index, value, m, n)
    return torch.sparse_coo_tensor(index, value, (*sizes, *value.shape[1:]), check_invariants=False)


def from_torch_sparse(A: Tensor) -> tuple[Tensor, Tensor]:
    """The index and value of a torch COO tensor, with duplicates added up."""
    _checks.check_layout("A", A, torch.sparse_coo)
    coalesced = A.coalesce()
    return coalesced.indices(), coalesced.values()


def to_scipy(index: Tensor, value: Tensor, m: int, n: int) -> Any:
    """An m x n SciPy COO matrix."""
    row, col, sizes, _ = _pairs.unpack(_as_ids(index), value, m, n)
    return _scipy.build("coo", row, col, value, sizes)


def from_scipy(A: Any) -> tuple[Tensor, Tensor]:
    """The index and value of a SciPy sparse matrix, in the order that it stores them."""
    _scipy.check_matrix("A", A)
    coo = A.tocoo()
    index = torch.empty(2, coo.nnz, dtype=torch.int64, device="cpu")
    index.numpy()[0], index.numpy()[1] = coo.row, coo.col
    return index, _scipy.to_tensor(coo.data)
