"""Sparse times dense with min or max, where the winning entry gets the whole gradient."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..autograd import save, saved
from ..backends import is_native
from ..checks import INDEX_DTYPES, check_ids, check_pointers
from ..library import KERNELS, declare
from ..reduce import MAX, MIN, widened
from ..schemas import Size
from ..segments.cache import grouped_ids
from .convert import rows_of
from .gather import check_product, entry_chunks, product_shape, rounds, weighted_rows


def _shapes(rowptr: Tensor, mat: Tensor) -> tuple[Tensor, Tensor]:
    shape = product_shape(mat, rowptr.numel() - 1)
    return mat.new_empty(shape), mat.new_empty(shape, dtype=torch.int64)


@declare(_shapes)
def spmm_with_arg_kernel(
    rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: int
) -> tuple[Tensor, Tensor]:
    shape = product_shape(mat, rowptr.numel() - 1)
    if reduce not in (MIN, MAX):
        raise ValueError(f"reduce must be min or max, but is {reduce}")
    check_product(rowptr, col, value, mat)
    entries = col.numel()
    row, wide = rows_of(rowptr, entries), widened(mat)
    best, arg = wide.new_zeros(shape), row.new_full(shape, entries)
    for chunk in entry_chunks(col, mat):
        products = weighted_rows(col, value, wide, chunk)
        if mat.is_floating_point():
            products = widened(products.to(mat.dtype))  # Ties are those of the rounded products.
        rows, new, new_arg = _winners(rowptr, row[chunk], products, chunk.start, reduce)
        old, old_arg = best.index_select(-2, rows), arg.index_select(-2, rows)
        wins = (old_arg == entries) | _beats(new, old, reduce)
        best.index_copy_(-2, rows, new.where(wins, old))
        arg.index_copy_(-2, rows, new_arg.where(wins, old_arg))
    return best.to(mat.dtype), arg


def _winners(
    rowptr: Tensor, row: Tensor, products: Tensor, start: int, reduce: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The rows that the entries from `start` on lie in, their best products and those positions."""
    position = torch.arange(start, start + row.numel(), device=row.device)
    arg = position.unsqueeze(-1).expand_as(products)
    rows, meetings = rounds(rowptr, row, start)
    for left, right in meetings:
        earlier, later = products.index_select(-2, left), products.index_select(-2, right)
        wins = _beats(later, earlier, reduce)
        products = later.where(wins, earlier)
        arg = arg.index_select(-2, right).where(wins, arg.index_select(-2, left))
    return rows, products, arg


def _beats(later: Tensor, earlier: Tensor, reduce: int) -> Tensor:
    """NaN beats any number, and a tie goes to the earlier."""
    holds = earlier <= later if reduce == MIN else earlier >= later
    return ~(holds | earlier.isnan())


# The `arg` of an empty row is one past the last entry. It leads to a spare element, soon dropped.


@declare(lambda col, grad: grad.new_empty(col.numel()))
def extreme_value_grad(col: Tensor, arg: Tensor, grad: Tensor, mat: Tensor) -> Tensor:
    winners = pad(mat, (0, 0, 0, 1)).gather(-2, pad(col, (0, 1), value=mat.size(-2))[arg])
    out = grad.new_zeros(col.numel() + 1)
    return out.index_add(0, arg.flatten(), (winners * grad).flatten())[:-1]


@declare(lambda grad, n: grad.new_empty(product_shape(grad, n)))
def extreme_mat_grad(
    col: Tensor, value: Tensor | None, arg: Tensor, grad: Tensor, n: Size
) -> Tensor:
    if value is not None:
        grad = grad * pad(value, (0, 1))[arg]
    out = grad.new_zeros(product_shape(grad, n + 1))
    out = out.scatter_add(-2, pad(col, (0, 1), value=n)[arg], grad)
    return out[..., :n, :].clone(memory_format=torch.contiguous_format)


@declare(lambda colptr, grad: grad.new_empty(product_shape(grad, colptr.numel() - 1)))
def extreme_mat_grad_by_column(
    colptr: Tensor, order: Tensor, value: Tensor | None, arg: Tensor, grad: Tensor
) -> Tensor:
    check_pointers("colptr", colptr, order.numel(), INDEX_DTYPES)
    check_ids("order", order, order.numel(), INDEX_DTYPES)
    col = arg.new_zeros(order.numel()).index_copy_(0, order.long(), rows_of(colptr, order.numel()))
    return extreme_mat_grad(col, value, arg, grad, colptr.numel() - 1)


@declare(lambda grad, n: grad.new_empty(product_shape(grad, n)), is_native=False, keeps_memory=True)
def extreme_mat_grad_kept(
    col: Tensor, value: Tensor | None, arg: Tensor, grad: Tensor, n: Size
) -> Tensor:
    """One operator, so that compiled graphs use the kept columns too."""
    if max(n, col.numel()) >= 2**31:
        return extreme_mat_grad(col, value, arg, grad, n)
    return extreme_mat_grad_by_column(*grouped_ids(col, n), value, arg, grad)


class Extreme(torch.autograd.Function):
    compute = staticmethod(spmm_with_arg_kernel)

    @staticmethod
    def forward(
        ctx: Any, rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: int
    ) -> tuple[Tensor, Tensor]:
        out, arg = Extreme.compute(rowptr, col, value, mat, reduce)
        ctx.mark_non_differentiable(arg)
        ctx.set_materialize_grads(False)  # Or autograd fills a gradient of zeros for `arg`.
        save(ctx, col, value, mat if ctx.needs_input_grad[2] else None, arg)
        ctx.n = mat.size(-2)
        return out, arg

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, _: Tensor | None) -> tuple[Tensor | None, ...]:
        if grad is None:
            return (None,) * 5
        col, value, mat, arg = saved(ctx)
        for_value, for_mat = extreme_value_grad, extreme_mat_grad
        if torch.is_grad_enabled():  # ATen's operators have gradients themselves.
            for_value, for_mat = KERNELS[for_value].portable, KERNELS[for_mat].portable
        elif is_native("extreme_mat_grad_by_column", grad):
            for_mat = extreme_mat_grad_kept
        col, wide_grad = col.long(), widened(grad)
        grad_value = grad_mat = None
        if ctx.needs_input_grad[2]:
            grad_value = for_value(col, arg, wide_grad, widened(mat))
            grad_value = grad_value.to(grad.dtype)
        if ctx.needs_input_grad[3]:
            wide_value = None if value is None else widened(value)
            grad_mat = for_mat(col, wide_value, arg, wide_grad, ctx.n)
            grad_mat = grad_mat.to(grad.dtype)
        return None, None, grad_value, grad_mat, None
