"""Reductions over stored entries."""

import torch
from torch import Tensor

from sparsel._ops.graph import ops
from sparsel._ops.tracing import fails

from . import _checks, _entries
from .tensor import SparseTensor, _check_sparse


def reduction(src: SparseTensor, dim: int | None = None, reduce: str = "sum") -> Tensor:
    """Reduces the stored entries along `dim`, or all of them, by sum (or add), mean, min or max.

    An empty row or column gives 0. Missing values count as ones.
    """
    _checks.check_choice("reduce", reduce, ["sum", "add", "mean", "min", "max"])
    return _reduce(src, dim, "sum" if reduce == "add" else reduce)


def _reduce(src: SparseTensor, dim: int | None, reduce: str) -> Tensor:
    _check_sparse("src", src)
    if dim is not None:
        dim = _checks.as_dim(dim, src.dim())
    value = src.storage._value
    if value is None:
        return _reduce_pattern(src, dim, reduce)
    if reduce == "sum" and not value.is_floating_point() and not value.is_complex():
        value = value.long()  # As torch.sum does, or the degrees of a boolean matrix would be 1.
    if dim is None:
        return _reduce_dense(value if value.dim() == 1 else value.flatten(), 0, reduce)
    if dim == 0:
        return _reduce_columns(src, value, reduce)
    if dim == 1:
        return ops.segment_reduce(src.storage._row_pointers(), None, value, reduce)
    return _reduce_dense(value, dim - 1, reduce)


def _reduce_pattern(src: SparseTensor, dim: int | None, reduce: str) -> Tensor:
    if dim is None:
        count = src.nnz() if reduce == "sum" else 1
        return torch.full([], count, dtype=torch.float32, device=src.device())
    counts = src.storage._col_counts() if dim == 0 else src.storage._row_counts()
    return counts.float() if reduce == "sum" else (counts > 0).float()


def _reduce_columns(src: SparseTensor, value: Tensor, reduce: str) -> Tensor:
    storage = src.storage
    n = storage._sparse_sizes[1]
    adds = reduce == "sum" or (reduce == "mean" and value.is_floating_point())
    if adds and value.dim() == 1 and value.is_cpu:
        # On the host this adds in entry order too, and it needs no transpose.
        wide = _entries.half_as_float(value)
        out = wide.new_zeros([n]).scatter_add_(0, storage._col, wide)
        if reduce == "mean":
            out = out / storage._col_counts().clamp(min=1)
        return out.to(value.dtype)
    order = storage._column_order()
    return ops.segment_reduce(storage._col_pointers(), order, value, reduce)


def _reduce_dense(value: Tensor, dim: int, reduce: str) -> Tensor:
    if reduce == "sum":
        return value.sum() if value.dim() == 1 else value.sum(dim)
    if reduce == "mean":
        if not value.is_floating_point() and not value.is_complex():
            raise _checks.ArgumentError(
                f"src must have floating-point values for this mean, got {value.dtype}"
            )
        return value.mean(dim)
    if fails(value.size(dim) > 0):
        raise _checks.ArgumentError(f"src must store a number to take the {reduce} of, got none")
    if value.dim() == 1:
        return value.min() if reduce == "min" else value.max()
    return value.min(dim)[0] if reduce == "min" else value.max(dim)[0]


def sum(src: SparseTensor, dim: int | None = None) -> Tensor:
    return _reduce(src, dim, "sum")


def mean(src: SparseTensor, dim: int | None = None) -> Tensor:
    return _reduce(src, dim, "mean")


def min(src: SparseTensor, dim: int | None = None) -> Tensor:
    return _reduce(src, dim, "min")


def max(src: SparseTensor, dim: int | None = None) -> Tensor:
    return _reduce(src, dim, "max")
