"""Min and max of rows in segments, where the first winner gets the whole gradient."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..autograd import apply, is_transformed, save, saved
from ..checks import check_shape
from ..graph.gather import saved_reduce_runs
from ..graph.spmm_extreme import spmm_with_arg_kernel
from ..library import KERNELS, declare
from ..reduce import NAMES, widened
from ..saving import is_recorded
from ..schemas import Size
from .grouping import group_ids, saved_group_ids


def _shapes(table: Tensor, count: int) -> tuple[Tensor, Tensor]:
    out = table.new_empty(count, table.size(1))
    return out, torch.empty_like(out, dtype=torch.int64)


def _as_entries(order: Tensor, arg: Tensor) -> Tensor:
    return pad(order.long(), [0, 1], value=order.size(0))[arg]


@declare(_shapes)
def extremes_by_ids_kernel(
    ids: Tensor, table: Tensor, count: Size, reduce: int
) -> tuple[Tensor, Tensor]:
    check_shape("table", table, [ids.numel(), table.size(-1)])
    ptr, order = group_ids(ids, count)
    out, arg = spmm_with_arg_kernel(ptr, order, None, table, reduce)
    return out, _as_entries(order, arg)


@declare(lambda rowptr, table: _shapes(table, rowptr.size(0) - 1))
def extremes_by_pointers_kernel(
    rowptr: Tensor, table: Tensor, reduce: int
) -> tuple[Tensor, Tensor]:
    rows = torch.arange(table.size(0), device=table.device)
    return spmm_with_arg_kernel(rowptr, rows, None, table, reduce)


@declare(lambda grad, rows: grad.new_empty(rows, grad.size(1)))
def place_winners(arg: Tensor, grad: Tensor, rows: Size) -> Tensor:
    return grad.new_zeros(rows + 1, grad.size(1)).scatter(0, arg, grad)[:-1].clone()


def extremes_by_ids(ids: Tensor, table: Tensor, count: int, reduce: int) -> tuple[Tensor, Tensor]:
    """The extremes, and the row that gave each. An empty segment gives 0 and len(ids)."""
    if not is_transformed() and not is_recorded():
        return apply(_Extremes, ids, table, count, reduce)
    ptr, order = saved_group_ids(ids, count)
    out, arg = extremes_by_pointers(ptr, table.index_select(0, order), reduce)
    return out, _as_entries(order, arg)


def extremes_by_pointers(ptr: Tensor, table: Tensor, reduce: int) -> tuple[Tensor, Tensor]:
    if not is_transformed() and not is_recorded():
        return apply(_Extremes, ptr, table, None, reduce)
    return saved_reduce_runs(ptr, widened(table), NAMES[reduce], table.dtype)


class _Extremes(torch.autograd.Function):
    """Without a `count`, the index holds pointers."""

    @staticmethod
    def compute(
        index: Tensor, table: Tensor, count: int | None, reduce: int
    ) -> tuple[Tensor, Tensor]:
        if count is None:
            return extremes_by_pointers_kernel(index, table, reduce)
        return extremes_by_ids_kernel(index, table, count, reduce)

    @staticmethod
    def forward(
        ctx: Any, index: Tensor, table: Tensor, count: int | None, reduce: int
    ) -> tuple[Tensor, Tensor]:
        out, arg = _Extremes.compute(index, table, count, reduce)
        ctx.mark_non_differentiable(arg)
        ctx.set_materialize_grads(False)
        save(ctx, arg)
        ctx.rows = table.size(0)
        return out, arg

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, _: Tensor | None) -> tuple[Tensor | None, ...]:
        if grad is None:
            return (None,) * 4
        # ATen's operators have gradients themselves.
        place = KERNELS[place_winners].portable if torch.is_grad_enabled() else place_winners
        return None, place(saved(ctx)[0], grad, ctx.rows), None, None
