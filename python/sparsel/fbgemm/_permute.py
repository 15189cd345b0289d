"""Reorders bags of values."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from sparsel._ops.autograd import save, saved
from sparsel._ops.jagged import permute as jagged
from sparsel._ops.jagged.permute import Jagged
from sparsel._ops.reduce import widened

from ._autograd import autograd_kernel, below_autograd
from ._recording import can_read
from ._serving import Support, serve

_ops = torch.ops.fbgemm


def _added_back(grad: Tensor, shape: torch.Size, move: Callable[[Tensor], Tensor]) -> Tensor:
    """The gradient of `move` for an input of this shape. Its rows may repeat or be left out."""
    rows = shape[0] if grad.dim() > 1 else math.prod(shape)
    source, wide = move(torch.arange(rows, device=grad.device)), widened(grad)
    sums = wide.new_zeros([rows, *grad.shape[1:]])
    if grad.is_cuda:  # There index_add is atomic, so its sums would vary from run to run.
        sums = sums.index_put((source,), wide, accumulate=True)
    else:
        sums = sums.index_add(0, source, wide)
    return sums.to(grad.dtype).view(shape)


class _Permute2D(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, permute: Tensor, lengths: Tensor, values: Tensor, weights: Any, total: Any
    ) -> Jagged:
        out = below_autograd(_ops.permute_2D_sparse_data, permute, lengths, values, weights, total)
        save(ctx, permute.flatten(), lengths, out[0])
        ctx.shapes = values.shape, None if weights is None else weights.shape
        return out

    @staticmethod
    def backward(ctx: Any, _: None, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        tensors = saved(ctx)  # A checkpoint lets them be unpacked only once.
        values, weights = (
            None if grad is None or not needed else _permute_back(grad, shape, *tensors)
            for grad, shape, needed in zip(
                grads, ctx.shapes, ctx.needs_input_grad[2:], strict=False
            )
        )
        return None, None, values, weights, None


def _permute_back(
    grad: Tensor, shape: torch.Size, permute: Tensor, lengths: Tensor, permuted_lengths: Tensor
) -> Tensor:
    permute_2d = _ops.permute_2D_sparse_data.default
    is_plain = can_read(permute) and (grad.size(0),) == shape
    if is_plain and sorted(permute.tolist()) == list(range(lengths.size(0))):
        return permute_2d(_ops.invert_permute.default(permute), permuted_lengths, grad)[1]
    total = grad.size(0)
    return _added_back(grad, shape, lambda rows: permute_2d(permute, lengths, rows, None, total)[1])


class _SelectKeyed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, *rest: Any) -> tuple[Tensor, ...]:
        out = below_autograd(_ops.keyed_jagged_index_select_dim1, values, *rest)
        save(ctx, *rest[:3])
        ctx.batch_size, ctx.shape, ctx.total = rest[3], values.shape, out[0].size(0)
        ctx.mark_non_differentiable(*out[1:])
        return tuple(out)

    @staticmethod
    def backward(ctx: Any, grad: Tensor, *unused: Tensor) -> tuple[Tensor | None, ...]:
        arguments = *saved(ctx), ctx.batch_size, None, ctx.total

        def select(rows: Tensor) -> Tensor:
            return _ops.keyed_jagged_index_select_dim1.default(rows, *arguments)[0]

        return _added_back(grad, ctx.shape, select), *[None] * 6


_BAGS = "Tensor permute, Tensor lengths, Tensor values"
_OPTIONS = "Tensor? weights=None, SymInt? permuted_lengths_sum=None) -> (Tensor, Tensor, Tensor?)"

serve(
    f"permute_1D_sparse_data({_BAGS}, {_OPTIONS}",
    jagged.permute_1d,
    support=Support("any"),
)
serve(
    f"permute_2D_sparse_data({_BAGS}, {_OPTIONS}",
    jagged.permute_2d,
    autograd=autograd_kernel("permute_2D_sparse_data", _Permute2D.apply),
    support=Support("any", "values, weights"),
)
serve(
    f"permute_2D_sparse_data_input1D({_BAGS}, SymInt stride, {_OPTIONS}",
    jagged.permute_2d_flat,
    support=Support("any"),
)
serve(
    "keyed_jagged_index_select_dim1(Tensor values, Tensor lengths, Tensor offsets, Tensor indices,"
    " SymInt batch_size, Tensor? weights=None, SymInt? selected_lengths_sum=None) -> Tensor[]",
    jagged.keyed_select,
    autograd=autograd_kernel(
        "keyed_jagged_index_select_dim1", lambda *args: list(_SelectKeyed.apply(*args))
    ),
    support=Support("any", "values"),
)
serve(
    "invert_permute(Tensor permute) -> Tensor",
    jagged.invert_permute,
    support=Support("indices"),
)
