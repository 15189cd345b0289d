"""Sparse times sparse.

Both gradients are products sampled at the entries of a factor, and so are the gradients of those.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import plain
from ..autograd import apply, save, saved, skips_absent_gradient
from ..library import data_dependent_size, differentiable, kernel
from ..portable import spspmm as portable
from ..process import interruptible
from ..reduce import widened
from ..saving import saved_as
from .transpose import transpose


@saved_as(plain.spspmm)
def spspmm(
    rowptr_a: Tensor,
    col_a: Tensor,
    value_a: Tensor | None,
    rowptr_b: Tensor,
    col_b: Tensor,
    value_b: Tensor | None,
    n: int,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """A @ B, where B has n columns. The result is sorted, and keeps zeros that come of cancelling.

    Values are 1-D. Missing ones count as 1, and the product of two patterns is a pattern.
    """
    rowptr, col, value = torch.ops.sparsel.spspmm_autograd(
        rowptr_a, col_a, value_a, rowptr_b, col_b, value_b, n
    )
    if value_a is None and value_b is None:
        return rowptr, col, None
    return rowptr, col, value


_FACTORS = (
    "Tensor rowptr_a, Tensor col_a, Tensor? value_a, Tensor rowptr_b, Tensor col_b, Tensor? value_b"
)


@differentiable(f"spspmm_autograd({_FACTORS}, SymInt n) -> (Tensor, Tensor, Tensor)")
def _spspmm(
    rowptr_a: Tensor,
    col_a: Tensor,
    value_a: Tensor | None,
    rowptr_b: Tensor,
    col_b: Tensor,
    value_b: Tensor | None,
    n: int,
) -> tuple[Tensor, Tensor, Tensor]:
    dtypes = [value.dtype for value in (value_a, value_b) if value is not None]
    if not dtypes:
        return _Product.compute(rowptr_a, col_a, None, rowptr_b, col_b, None, n)
    dtype = torch.promote_types(dtypes[0], dtypes[-1])

    def factor(col: Tensor, value: Tensor | None) -> Tensor:
        return widened(torch.ones_like(col, dtype=dtype) if value is None else value.to(dtype))

    def product(left: Tensor, right: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return apply(_Product, rowptr_a, col_a, left, rowptr_b, col_b, right, n)

    a, b = factor(col_a, value_a), factor(col_b, value_b)
    if dtype.is_complex:
        rowptr, col, real = product(a.real, b.real)
        imag = product(a.real, b.imag)[2] + product(a.imag, b.real)[2]
        return rowptr, col, torch.complex(real - product(a.imag, b.imag)[2], imag)
    rowptr, col, value = product(a, b)
    return rowptr, col, value.to(dtype)


class _Csr(NamedTuple):
    rowptr: Tensor
    col: Tensor
    value: Tensor

    @property
    def rows(self) -> int:
        return self.rowptr.numel() - 1

    def transposed(self, columns: int) -> "_Csr":
        colptr, row, value = transpose(*self, columns)
        assert value is not None
        return _Csr(colptr, row, value)


def _sample(at: _Csr, a: _Csr, b: _Csr, n: int) -> Tensor:
    """A @ B.T at the entries of `at`, where A and B have n columns."""
    return apply(_SampledProduct, at.rowptr, at.col, *a, *b, n)


def _sample_transposed(at: _Csr, a: _Csr, b: _Csr, n: int) -> Tensor:
    """A.T @ B at the entries of `at`, where B has n columns."""
    return _sample(at, a.transposed(at.rows), b.transposed(n), a.rows)


class _Product(torch.autograd.Function):
    @staticmethod
    def compute(*args: Any) -> tuple[Tensor, Tensor, Tensor]:
        return torch.ops.sparsel.spspmm.default(*args)

    @staticmethod
    def forward(ctx: Any, *args: Any) -> tuple[Tensor, Tensor, Tensor]:
        rowptr, col, value = _Product.compute(*args)
        ctx.mark_non_differentiable(rowptr, col)
        ctx.set_materialize_grads(False)
        save(ctx, *args[:6], rowptr, col)
        ctx.n = args[6]
        return rowptr, col, value

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Tensor | None, ...]:
        if grads[2] is None:
            return (None,) * 7
        kept = saved(ctx)
        a, b, grad = _Csr(*kept[:3]), _Csr(*kept[3:6]), _Csr(kept[6], kept[7], grads[2])
        grad_a = _sample(a, grad, b, ctx.n) if ctx.needs_input_grad[2] else None
        grad_b = _sample_transposed(b, a, grad, ctx.n) if ctx.needs_input_grad[5] else None
        return None, None, grad_a, None, None, grad_b, None


class _SampledProduct(torch.autograd.Function):
    @staticmethod
    def compute(*args: Any) -> Tensor:
        return interruptible(torch.ops.sparsel.spspmm_sampled.default, *args)

    @staticmethod
    def forward(ctx: Any, *args: Any) -> Tensor:
        save(ctx, *args[:8])
        ctx.set_materialize_grads(False)
        ctx.n = args[8]
        return _SampledProduct.compute(*args)

    @staticmethod
    @skips_absent_gradient
    def backward(ctx: Any, grad_value: Tensor) -> tuple[Tensor | None, ...]:
        kept = saved(ctx)
        grad, a, b = _Csr(kept[0], kept[1], grad_value), _Csr(*kept[2:5]), _Csr(*kept[5:])
        grad_a = _sample(a, grad, b.transposed(ctx.n), b.rows) if ctx.needs_input_grad[4] else None
        grad_b = _sample_transposed(b, grad, a, ctx.n) if ctx.needs_input_grad[7] else None
        return None, None, None, None, grad_a, None, None, grad_b, None


@kernel(f"spspmm({_FACTORS}, SymInt n) -> (Tensor, Tensor, Tensor)", portable.spspmm)
def _product_shapes(
    rowptr_a: Tensor,
    col_a: Tensor,
    value_a: Tensor | None,
    rowptr_b: Tensor,
    col_b: Tensor,
    value_b: Tensor | None,
    n: int,
) -> tuple[Tensor, ...]:
    entries = data_dependent_size()
    value = col_a.new_empty(0) if value_a is None else value_a.new_empty(entries)
    return rowptr_a.new_empty(rowptr_a.numel()), col_a.new_empty(entries), value


@kernel(
    f"spspmm_sampled(Tensor rowptr, Tensor col, {_FACTORS.replace('?', '')}, SymInt n) -> Tensor",
    portable.spspmm_sampled,
)
def _sampled_shapes(
    rowptr: Tensor, col: Tensor, rowptr_a: Tensor, col_a: Tensor, value_a: Tensor, *rest: Any
) -> Tensor:
    return value_a.new_empty(col.numel())
