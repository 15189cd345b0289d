"""Writes original.pt. Run it with a Python that has torch_sparse 0.6.18 itself."""

from pathlib import Path

import torch

import torch_sparse
from torch_sparse import SparseTensor

assert not hasattr(torch_sparse, "backend_name")
plain = SparseTensor.from_dense(torch.tensor([[1, 0, 2, 0], [0, 0, 0, 0], [3, 4, 0, 5]]).double())
rowptr, col, _ = plain.clone().csr()
matrices = {
    "plain": plain,
    "cached": plain.clone().fill_cache_(),
    "pattern": SparseTensor(rowptr=rowptr, col=col, is_sorted=True),
}
torch.save(matrices, Path(__file__).with_name("original.pt"))
