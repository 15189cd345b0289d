"""An index/value pair times a dense tensor."""

import torch
from torch import Tensor

from sparsel._ops.graph import ops
from sparsel._ops.saving import saved_as
from sparsel._ops.tracing import fails, known

from . import _checks, _entries, _pairs
from ._checks import ArgumentError


def spmm(index: Tensor, value: Tensor, m: int, n: int, matrix: Tensor) -> Tensor:
    """Multiplies an m x n pair, in any order, by `matrix` [..., n, K]. Dtypes are promoted.

    `value` may have batch dimensions before its entries.
    """
    _checks.check_dense("value", value)
    _checks.check_dense("matrix", matrix)
    if matrix.dim() < 2 or fails(matrix.size(-2) == n):
        raise ArgumentError(
            f"matrix must have shape [..., {n}, K] to multiply a matrix of shape [{m}, {n}], "
            f"got {list(matrix.shape)}"
        )
    _checks.check_device("matrix", matrix, value.device)
    dtype = torch.promote_types(value.dtype, matrix.dtype)
    value, matrix = value.to(dtype), matrix.to(dtype)
    if value.dim() <= 1 and known(value.numel() == 1):
        value = value.expand(_checks.split_index("index", index)[1].numel())

    if value.dim() == 1 and value.is_cpu and matrix.dim() == 2 and known(matrix.size(1) == 1):
        return _spmv(index, value, m, n, matrix.flatten()).unsqueeze(1)
    if value.dim() <= 1 and not value.is_complex() and dtype != torch.bool:
        return _spmm_by_rows(index, value, m, n, matrix)
    return _spmm_by_messages(index, value, m, n, matrix)


def _spmv(index: Tensor, value: Tensor, m: int, n: int, vector: Tensor) -> Tensor:
    """For a single column, sorting the entries would cost more than the product."""
    row, col, sizes, _ = _pairs.unpack(index, value, m, n)
    terms = _entries.half_as_float(vector).index_select(0, col) * value
    return terms.new_zeros([sizes[0]]).scatter_add_(0, row, terms).to(vector.dtype)


def _spmm_by_messages(index: Tensor, value: Tensor, m: int, n: int, matrix: Tensor) -> Tensor:
    """Also serves complex and boolean numbers, and batches of values."""
    row, col, _, _ = _pairs.unpack(index, value.movedim(-1, 0) if value.dim() > 0 else value, m, n)
    messages = _entries.half_as_float(matrix).index_select(-2, col) * value.unsqueeze(-1)
    shape = list(messages.shape)
    shape[-2] = m
    return messages.new_zeros(shape).index_add_(-2, row, messages).to(matrix.dtype)


def _saved_spmm(index: Tensor, value: Tensor, m: int, n: int, matrix: Tensor) -> Tensor:
    """torch's sparse product is faster than messages, but its values' gradient may be dense."""
    if torch.jit.is_scripting():  # A trace or an export could not tell what is trained later.
        is_learned = torch.is_grad_enabled() and value.requires_grad
        if matrix.dim() == 2 and matrix.is_floating_point() and matrix.is_cpu and not is_learned:
            row, col, sizes, _ = _pairs.unpack(index, value, m, n)
            numbers = _entries.half_as_float(value)
            sparse = torch.sparse_coo_tensor(torch.stack([row, col]), numbers, list(sizes))
            return torch.mm(sparse, _entries.half_as_float(matrix)).to(matrix.dtype)
    return _spmm_by_messages(index, value, m, n, matrix)


@saved_as(_saved_spmm)
def _spmm_by_rows(index: Tensor, value: Tensor, m: int, n: int, matrix: Tensor) -> Tensor:
    row, col, sorted_value = _pairs.sorted_entries(index, value, m, n)
    return ops.spmm(ops.ind2ptr(row, _checks.as_size("m", m)), col, sorted_value, matrix, "sum")
