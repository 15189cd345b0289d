"""Tensors that are equal in every process, whatever its version of torch."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from benchmarks.inputs import arrays
from benchmarks.inputs.graphs import Graph

INDEX_TYPES = ("int64", "int32")


class Csr(NamedTuple):
    rowptr: Tensor
    col: Tensor
    value: Tensor
    shape: tuple[int, int]

    @staticmethod
    def from_pattern(pattern: sp.csr_array) -> "Csr":
        rowptr = torch.tensor(pattern.indptr, dtype=torch.int64)
        col = torch.tensor(pattern.indices, dtype=torch.int64)
        rows, columns = map(int, pattern.shape)
        return Csr(rowptr, col, uniform(pattern.nnz), (rows, columns))

    def row(self) -> Tensor:
        return torch.repeat_interleave(self.rowptr.diff())

    def cast(self, dtype: str = "float32", index: str = "int64") -> "Csr":
        rowptr, col = cast(self.rowptr, index), cast(self.col, index)
        return Csr(rowptr, col, cast(self.value, dtype), self.shape)

    def to_torch(self) -> Tensor:
        return torch.sparse_csr_tensor(self.rowptr, self.col, self.value, self.shape)

    def to_scipy(self) -> sp.csr_array:
        return sp.csr_array((self.value.numpy(), self.col.numpy(), self.rowptr.numpy()), self.shape)

    def to_sparse_tensor(self, has_value: bool = True) -> Any:
        """A SparseTensor of this process's `torch_sparse`, with no cached permutation."""
        from torch_sparse import SparseTensor

        value = self.value if has_value else None
        return SparseTensor(self.row(), self.rowptr, self.col, value, self.shape, is_sorted=True)


def cast(tensor: Tensor, dtype: str) -> Tensor:
    return tensor.to(getattr(torch, dtype))


def uniform(*shape: int, seed: int = 0) -> Tensor:
    # NumPy's memory lies on huge pages, where an ordinary tensor's does not.
    return torch.from_numpy(arrays.uniform(*shape, seed=seed)).clone()


def offsets(lengths: Tensor) -> Tensor:
    return torch.nn.functional.pad(lengths.flatten().cumsum(0), (1, 0))


def permutation(length: int) -> Tensor:
    return torch.tensor(np.random.default_rng(0).permutation(length))


@lru_cache(maxsize=1)
def matrix(graph: Graph) -> Csr:
    return Csr.from_pattern(graph.pattern())


@lru_cache(maxsize=2)
def features(rows: int, width: int, seed: int = 1) -> Tensor:
    return uniform(rows, width, seed=seed)


def tolerance(dtype: str) -> float:
    """Room for another order of summation, or for two roundings of a half type."""
    return max(1e-4, 2 * torch.finfo(getattr(torch, dtype)).eps)
