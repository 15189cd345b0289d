"""A lookup whose backward pass gives the tables a gradient, or updates them instead."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ..autograd import save, saved
from . import ops
from .arguments import Bags, Tables


class Backward(NamedTuple):
    """What the backward pass does besides differentiating."""

    # Called with the float32 gradient of the result. What it returns is the tables' gradient.
    update: Callable[[Tables, Bags, Tensor], Tensor | None] | None = None
    max_gradient: float | None = None
    # One flag for each feature: whether its sample weights get a gradient other than 0.
    weighted_features: Tensor | None = None
    # Whether an absent gradient counts as zeros, as it does in FBGEMM, or ends the pass.
    fills_absent_gradient: bool = False


def lookup(
    trained: Tensor, tables: Tables, bags: Bags, size: int, result_format: int, backward: Backward
) -> Tensor:
    """`trained` is the tables' weights or, with an update, any tensor that stands in for them."""
    weights = bags.sample_weights
    if torch.is_grad_enabled() and (
        trained.requires_grad or (weights is not None and weights.requires_grad)
    ):
        return _Lookup.apply(trained, weights, (tables, bags, size, result_format, backward))
    return ops.lookup(tables, bags, size, result_format)


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, trained: Tensor, sample_weights: Tensor | None, call: Any) -> Tensor:
        tables, bags, size, result_format, backward = call
        # Only the sample weights' gradient needs the rows as they are now. Otherwise it is no fault
        # if another lookup's update changes them first.
        rows = tables.weights if ctx.needs_input_grad[1] else None
        flags = backward.weighted_features
        save(ctx, rows, *tables[1:], bags.ids, bags.offsets, sample_weights, flags, *bags.variable)
        ctx.set_materialize_grads(backward.fills_absent_gradient)
        ctx.call = tables.weights, bags.pooling, backward
        return ops.lookup(tables, bags, size, result_format)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        if grad is None:
            return None, None, None
        weights, pooling, backward = ctx.call
        rows, starts, columns, first_rows, *rest = saved(ctx)
        ids, offsets, sample_weights, flags, *variable = rest
        # A hook may unpack a copy of the rows, so an update must not go to them.
        tables = Tables(weights, starts, columns, first_rows)
        bags = Bags(ids, offsets, pooling, sample_weights, variable)
        grad = grad.float().contiguous()
        if backward.max_gradient is not None:
            grad = grad.clamp(-backward.max_gradient, backward.max_gradient)

        for_tables = for_weights = None
        if ctx.needs_input_grad[1]:  # First, as it needs the rows that the lookup read.
            for_weights = ops.lookup_weights_grad(tables._replace(weights=rows), bags, grad)
            if flags is not None:
                for_weights.masked_fill_(_for_each_id(flags == 0, bags), 0)
        if ctx.needs_input_grad[0] and backward.update:
            for_tables = backward.update(tables, bags, grad)
        elif ctx.needs_input_grad[0]:
            for_tables = ops.lookup_tables_grad(tables, bags, grad)
        return for_tables, for_weights, None


def _for_each_id(flags: Tensor, bags: Bags) -> Tensor:
    """Bad offsets, which a GPU reports only later, lead outside no tensor here."""
    features, count = flags.numel(), bags.offsets.numel() - 1
    if bags.variable:
        first_bags = bags.variable[0][1:-1].clamp(0, count)
    else:
        first_bags = torch.arange(1, features, device=flags.device) * (count // features)
    entries = torch.arange(bags.ids.numel(), device=flags.device)
    return flags[torch.searchsorted(bags.offsets[first_bags].long(), entries, right=True)]
