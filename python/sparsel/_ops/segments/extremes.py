"""Min and max of rows that name their segment, where the first winner gets the whole gradient."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..autograd import apply, is_transformed, save, saved
from ..checks import check_shape
from ..graph.gather import saved_reduce_runs
from ..graph.spmm_extreme import extreme_mat_grad, spmm_with_arg_kernel
from ..library import declare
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


def extremes_by_ids(ids: Tensor, table: Tensor, count: int, reduce: int) -> tuple[Tensor, Tensor]:
    """The extremes, and the row that gave each. An empty segment gives 0 and len(ids)."""
    if not is_transformed() and not is_recorded():
        return apply(_Extremes, ids, table, count, reduce)
    ptr, order = saved_group_ids(ids, count)
    rows = widened(table.index_select(0, order))
    out, arg = saved_reduce_runs(ptr, rows, NAMES[reduce], table.dtype)
    return out, _as_entries(order, arg)


class _Extremes(torch.autograd.Function):
    compute = staticmethod(extremes_by_ids_kernel)

    @staticmethod
    def forward(
        ctx: Any, ids: Tensor, table: Tensor, count: int, reduce: int
    ) -> tuple[Tensor, Tensor]:
        out, arg = extremes_by_ids_kernel(ids, table, count, reduce)
        ctx.mark_non_differentiable(arg)
        ctx.set_materialize_grads(False)
        save(ctx, arg)
        ctx.rows = table.size(0)
        return out, arg

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, _: Tensor | None) -> tuple[Tensor | None, ...]:
        if grad is None:
            return (None,) * 4
        (arg,) = saved(ctx)
        if torch.is_grad_enabled() or grad.element_size() < 4:
            spread = grad.new_zeros(ctx.rows + 1, grad.size(1)).scatter(0, arg, grad)[:-1]
        else:
            rows = torch.arange(ctx.rows, device=arg.device)
            spread = extreme_mat_grad(rows, None, arg, grad, ctx.rows)
        return None, spread, None, None
