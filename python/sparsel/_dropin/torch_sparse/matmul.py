"""Products of a SparseTensor with a dense tensor or another SparseTensor."""

# ruff: noqa: F811

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from sparsel._ops.autograd import is_observed
from sparsel._ops.graph import ops
from sparsel._ops.graph.spmm import spmm_at_once
from sparsel._ops.tracing import fails

from . import _checks, _entries, _saved
from ._checks import ArgumentError
from ._loans import is_lent
from .tensor import SparseTensor, _check_sparse

if TYPE_CHECKING:
    from typing import overload
else:
    from torch.jit import _overload as overload

_PLAIN = (Tensor, torch.nn.Parameter)


def _check_scalar_values(name: str, matrix: SparseTensor) -> None:
    _check_sparse(name, matrix)
    value = matrix.storage._value
    if value is not None and value.dim() != 1:
        raise ArgumentError(f"{name} must hold one number per entry, got shape {matrix.sizes()}")


def _check_dense_product(src: SparseTensor, other: Tensor) -> None:
    _check_scalar_values("src", src)
    _checks.check_dense("other", other)
    n = src.storage._sparse_sizes[1]
    if other.dim() < 2 or fails(other.size(-2) == n):
        raise ArgumentError(
            f"other must have shape [..., {n}, K] to multiply src of shape {src.sizes()}, "
            f"got {list(other.shape)}"
        )
    if other.dtype == torch.bool or other.is_complex():
        raise ArgumentError(f"other must have a real or integer dtype, got {other.dtype}")
    _checks.check_device("other", other, src.storage._col.device)


def _product_at_once(src: SparseTensor, other: Tensor, reduce: str) -> Tensor | None:
    """Spares the usual call the frames of the checks that it passes. None for any other."""
    if is_observed() or type(src) is not SparseTensor or type(other) not in _PLAIN:
        return None
    storage, shape = src.storage, other.shape
    row, rowptr = storage._row, storage._rowptr
    if rowptr is None or type(reduce) is not str or (row is not None and is_lent(row)):
        return None
    if len(shape) < 2 or shape[-2] != storage._sparse_sizes[1]:
        return None
    return spmm_at_once(rowptr, storage._col, storage._value, other, reduce)


def spmm(src: SparseTensor, other: Tensor, reduce: str = "sum") -> Tensor:
    """Reduces `value * other[..., col, :]` over each row, by sum (or add), mean, min or max.

    [M, N] with [..., N, K] gives [..., M, K] in the dtype of `other`, or for integers in the
    promoted one. Empty rows give 0.
    """
    if not torch.jit.is_scripting():
        out = _product_at_once(src, other, reduce)
        if out is not None:
            return out
    _check_dense_product(src, other)
    _checks.check_choice("reduce", reduce, ["sum", "add", "mean", "min", "max"])
    storage = src.storage
    return _saved.product(
        storage._pointers_to_read(True), storage._col, storage._value, other, reduce
    )


def spmm_sum(src: SparseTensor, other: Tensor) -> Tensor:
    return spmm(src, other, "sum")


def spmm_add(src: SparseTensor, other: Tensor) -> Tensor:
    return spmm(src, other, "sum")


def spmm_mean(src: SparseTensor, other: Tensor) -> Tensor:
    return spmm(src, other, "mean")


def _spmm_with_arg(src: SparseTensor, other: Tensor, reduce: str) -> tuple[Tensor, Tensor]:
    _check_dense_product(src, other)
    rowptr, col, value = src._csr()
    return _saved.product_with_arg(rowptr, col, value, other, reduce)


def spmm_min(src: SparseTensor, other: Tensor) -> tuple[Tensor, Tensor]:
    """The minima and the position of the first entry that gave each; nnz for an empty row."""
    return _spmm_with_arg(src, other, "min")


def spmm_max(src: SparseTensor, other: Tensor) -> tuple[Tensor, Tensor]:
    """The maxima and the position of the first entry that gave each; nnz for an empty row."""
    return _spmm_with_arg(src, other, "max")


def spspmm_sum(src: SparseTensor, other: SparseTensor) -> SparseTensor:
    """The product of two sparse matrices. It has values if either has; zeros are kept."""
    _check_scalar_values("src", src)
    _check_scalar_values("other", other)
    m, inner = src.sparse_sizes()
    other_rows, n = other.sparse_sizes()
    if fails(other_rows == inner):
        raise ArgumentError(
            f"other must have {inner} rows to multiply src of shape {src.sizes()}, "
            f"got shape {other.sizes()}"
        )
    _checks.check_device("other", other.storage._col, src.device())

    a, b = src.storage, other.storage
    if a._is_vast() or b._is_vast():
        row, col, value = _entries.product(src._coo(), other._coo(), m, inner, n)
        return src._derive(row, None, col, value, (m, n))
    rowptr, col, value = ops.spspmm(
        a._row_pointers(), a._col, a._value, b._row_pointers(), b._col, b._value, n
    )
    return src._derive(None, rowptr, col, value, (m, n))


def spspmm_add(src: SparseTensor, other: SparseTensor) -> SparseTensor:
    return spspmm_sum(src, other)


def spspmm(src: SparseTensor, other: SparseTensor, reduce: str = "sum") -> SparseTensor:
    """The product of two sparse matrices. Only sum (or add) is supported."""
    if reduce in ["mean", "min", "max"]:
        raise NotImplementedError(f"reduce must be 'sum' for two sparse matrices, got '{reduce}'")
    _checks.check_choice("reduce", reduce, ["sum", "add"])
    return spspmm_sum(src, other)


@overload
def matmul(src: SparseTensor, other: Tensor, reduce: str = "sum") -> Tensor:
    pass


@overload
def matmul(src: SparseTensor, other: SparseTensor, reduce: str = "sum") -> SparseTensor:
    pass


def matmul(
    src: SparseTensor, other: Tensor | SparseTensor, reduce: str = "sum"
) -> Tensor | SparseTensor:
    """`spmm` for a dense `other`, `spspmm` for a sparse one."""
    if isinstance(other, SparseTensor):
        return spspmm(src, other, reduce)
    else:
        return spmm(src, other, reduce)
