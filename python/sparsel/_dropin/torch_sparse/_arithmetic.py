"""What addition, subtraction, multiplication and division share.

An operation is "add", "sub", "rsub" (the operand minus the value), "mul" or "div". Scalars and
dense operands touch stored entries only.
"""

import numbers
from typing import Any

import torch
from torch import Tensor

from sparsel._ops.graph import ops
from sparsel._ops.tracing import fails, known

from . import _checks, _entries
from ._checks import ArgumentError
from .storage import get_layout
from .tensor import SparseTensor, _check_sparse


def combine(
    src: SparseTensor, other: Tensor | SparseTensor | int | float, operation: str, in_place: bool
) -> SparseTensor:
    """Applies `operation` to a matrix and a scalar, a dense row or column, or another matrix."""
    _check_sparse("src", src)
    if isinstance(other, Tensor):
        return _update(src, _spread(src, other), operation, in_place)
    elif isinstance(other, SparseTensor):
        return _combine_sparse(src, other, operation, in_place)
    elif isinstance(other, int):
        return _update(src, torch.tensor(other), operation, in_place)
    elif isinstance(other, float):
        return _update(src, _as_scalar(src, other), operation, in_place)
    else:
        return _update(src, _unusual_scalar(src, other), operation, in_place)


def combine_entries(
    src: SparseTensor, other: Tensor, layout: str | None, operation: str, in_place: bool
) -> SparseTensor:
    """Applies `operation` to the values and a tensor in the order that `layout` names."""
    _check_sparse("src", src)
    if not torch.jit.is_scripting():
        own = src.storage._value
        if own is not None and layout == "coo" and _is_like_floats(other, own):
            if not in_place:
                return src._with_value(_apply(own, other, operation))
            _apply_in_place(own, other, operation)
            return src
    if not isinstance(other, Tensor):
        return combine(src, other, operation, in_place)
    _checks.check_dense("other", other)
    by_column = get_layout(layout) == "csc"
    if other.dim() == 0:
        return _update(src, other, operation, in_place)

    _checks.check_device("other", other, src.device())
    value = src.storage._value
    if value is not None and other.dim() > value.dim():
        raise ArgumentError(
            f"other must broadcast to shape {list(value.shape)}, got {list(other.shape)}"
        )
    if value is None or (other.dim() == value.dim() and not known(other.size(0) == 1)):
        _checks.check_length("other", other, src.nnz())
        if by_column:
            other = other.index_select(0, src.storage._row_order())
    return _update(src, other, operation, in_place)


def _is_like_floats(other: Tensor, value: Tensor) -> bool:
    """Whether both are vectors that need no check, broadcast or cast."""
    is_vector = value.ndim == 1 and _checks.is_plain_vector(other, value.size(0), value.device)
    return is_vector and other.dtype is value.dtype and value.dtype.is_floating_point


def _as_scalar(src: SparseTensor, number: float) -> Tensor:
    """A tensor that promotes as the Python number would, without losing its digits."""
    value = src.storage._value
    if value is None or value.is_floating_point() or value.is_complex():
        return torch.tensor(number, dtype=torch.float64)
    return torch.tensor(number)


@torch.jit.unused
def _unusual_scalar(src: SparseTensor, number: Any) -> Tensor:
    """NumPy's scalars and complex numbers."""
    if isinstance(number, numbers.Integral):
        return torch.tensor(int(number))
    if isinstance(number, numbers.Real):
        return _as_scalar(src, float(number))
    if isinstance(number, numbers.Complex):
        return torch.tensor(number, dtype=torch.promote_types(src.dtype(), torch.complex64))
    raise _checks.ArgumentTypeError(
        "other must be a number, a tensor or a SparseTensor, got " + type(number).__name__
    )


def _spread(src: SparseTensor, other: Tensor) -> Tensor:
    """One operand per entry from an [M, 1, ...] or [1, N, ...] tensor. Scalars pass through."""
    _checks.check_dense("other", other)
    if other.dim() == 0:
        return other
    _checks.check_device("other", other, src.device())
    m, n = src.sparse_sizes()
    shape = list(other.shape)
    by_row = len(shape) > 1 and known(shape[1] == 1)
    if by_row and known(shape[0] == 1) and not known(m == 1):
        by_row = False
    if (
        len(shape) < 2
        or fails(shape[0] == (m if by_row else 1))
        or fails(shape[1] == (1 if by_row else n))
    ):
        raise ArgumentError(f"other must have shape [{m}, 1, ...] or [1, {n}, ...], got {shape}")

    line = other.squeeze(1 if by_row else 0)
    value = src.storage._value
    if value is not None:
        fits = line.dim() <= value.dim()
        for back in range(1, min(line.dim(), value.dim())):
            size, wanted = line.size(-back), value.size(-back)
            fits = fits and (size == wanted or size == 1 or wanted == 1)
        if not fits:
            raise ArgumentError(f"other must broadcast with shape {src.sizes()}, got {shape}")
        for _ in range(value.dim() - line.dim()):
            line = line.unsqueeze(1)
    return _entries.gather(line, src.storage._rows() if by_row else src.storage._col)


def _update(src: SparseTensor, operand: Tensor, operation: str, in_place: bool) -> SparseTensor:
    """Applies `operation` to the values and an operand in their order."""
    value = src.storage._value
    if value is None:
        if operand.dim() == 0:
            result = _apply(src._value_or_ones(torch.float32), operand, operation)
        elif operation == "mul":
            result = operand
        else:
            result = _apply(torch.tensor(1), operand, operation)
    else:
        if operand.dim() > 0:
            _checks.check_broadcast("other", operand, list(value.shape), may_grow=not in_place)
            if operand.is_complex() and not value.is_complex():
                raise ArgumentError(f"other must be real, as the values are, got {operand.dtype}")
            if operation != "div" or value.is_floating_point():
                operand = operand.to(_entries.holding(value, operand))
        if in_place:
            _apply_in_place(value, operand, operation)
            return src
        result = _apply(value, operand, operation)
    if not in_place:
        return src._with_value(result.contiguous())
    src.storage._value = result.contiguous()
    return src


def _apply(value: Tensor, operand: Tensor, operation: str) -> Tensor:
    if operation == "mul":
        return value * operand
    if operation == "add":
        return value + operand
    if operation == "div":
        return value / operand
    return value - operand if operation == "sub" else operand - value


def _apply_in_place(value: Tensor, operand: Tensor, operation: str) -> None:
    if not value.is_floating_point() or operand.is_complex():
        trial = _apply(value.new_ones([1]), operand.new_ones([]), operation)
        _check_keeps_dtype(value.dtype, trial.dtype)
    if operation == "mul":
        value.mul_(operand)
    elif operation == "add":
        value.add_(operand)
    elif operation == "sub":
        value.sub_(operand)
    else:
        value.div_(operand)


def _check_keeps_dtype(dtype: torch.dtype, result: torch.dtype) -> None:
    if result != dtype and not torch.can_cast(result, dtype):
        raise ArgumentError(f"other must leave a result that fits {dtype} in place, got {result}")


def _combine_sparse(
    src: SparseTensor, other: SparseTensor, operation: str, in_place: bool
) -> SparseTensor:
    """The result is as large as the larger operand in each dimension."""
    _checks.check_device("other", other.storage._col, src.device())
    (src_m, src_n), (other_m, other_n) = src.sparse_sizes(), other.sparse_sizes()
    sizes = (max(src_m, other_m), max(src_n, other_n))
    if operation == "mul":
        row, col, value = _multiply_entries(src, other, sizes)
    elif operation == "add":
        row, col, value = _entries.added("other", src._coo(), other._coo(), sizes)
    elif operation == "sub":
        left, right = src._value_or_ones(), other._value_or_ones()
        right = -right.to(torch.promote_types(left.dtype, right.dtype))
        row, col, value = _entries.added(
            "other", src._with_value(left)._coo(), other._with_value(right)._coo(), sizes
        )
    else:
        raise _checks.ArgumentTypeError("other must be a number or a tensor, got SparseTensor")

    if not in_place:
        return src._derive(row, None, col, value, sizes)
    if value is not None and src.has_value():
        _check_keeps_dtype(src.dtype(), value.dtype)
        value = value.to(src.dtype())
    src.storage = src._derive(row, None, col, value, sizes).storage
    return src


def _factor_values(name: str, factor: SparseTensor) -> Tensor:
    value = factor.storage._value
    if value is None:
        raise ArgumentError(f"{name} must have values for an elementwise product, got none")
    if fails(factor.is_coalesced()):
        raise ArgumentError(f"{name} must be coalesced for an elementwise product, got duplicates")
    return value


def _multiply_entries(
    src: SparseTensor, other: SparseTensor, sizes: tuple[int, int]
) -> tuple[Tensor, Tensor, Tensor | None]:
    left, right = _factor_values("src", src), _factor_values("other", other)
    _checks.check_same_features("other", right, left)
    row = torch.cat([src.storage._rows(), other.storage._rows()])
    col = torch.cat([src.storage._col, other.storage._col])
    row, col, pointer, order = ops.group_coo(row, col, sizes[0], sizes[1])

    # A place that both fill is a group of two, with the entry of src first.
    shared = (pointer[1:] - pointer[:-1] == 2).nonzero().flatten()
    first = pointer.index_select(0, shared)
    left = left.index_select(0, order.index_select(0, first))
    right = right.index_select(0, order.index_select(0, first + 1) - src.nnz())
    return row.index_select(0, shared), col.index_select(0, shared), left * right
