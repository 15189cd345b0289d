"""Reorders bags of values."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from sparsel._ops.autograd import save, saved
from sparsel._ops.jagged import permute as portable
from sparsel._ops.jagged.forms import bag_weights
from sparsel._ops.jagged.permute import Bags
from sparsel._ops.library import data_dependent_size
from sparsel._ops.reduce import widened

from ._autograd import autograd_kernel, below_autograd
from ._recording import can_read
from ._serving import Support, serve_natively

_ops = torch.ops.fbgemm


def _bag_shapes(lengths: Tensor, values: Tensor, weights: Tensor | None, total: Any) -> Bags:
    total = data_dependent_size() if total is None else total
    new_weights = None if weights is None else weights.new_empty([total, *weights.shape[1:]])
    return lengths, values.new_empty(total), new_weights


def _permuted_shapes(lengths: Tensor, values: Tensor, weights: Tensor | None, total: Any) -> Bags:
    return _bag_shapes(lengths, values, bag_weights(weights, values), total)


def _shapes_1d(permute: Tensor, lengths: Tensor, *rest: Any) -> Bags:
    return _permuted_shapes(lengths.new_empty(permute.numel()), *rest)


def _shapes_2d(permute: Tensor, lengths: Tensor, *rest: Any) -> Bags:
    return _permuted_shapes(lengths.new_empty([permute.numel(), lengths.size(1)]), *rest)


def _shapes_flat(permute: Tensor, lengths: Tensor, values: Tensor, stride: int, *rest: Any) -> Bags:
    return _permuted_shapes(lengths.new_empty(permute.numel() * stride), values, *rest)


def _shapes_keyed(
    values: Tensor, lengths: Tensor, offsets: Tensor, indices: Tensor, batch_size: int, *rest: Any
) -> list[Tensor]:
    bags = lengths.numel() // torch.sym_max(batch_size, 1) * indices.numel()
    lengths, values, weights = _bag_shapes(lengths.new_empty(bags), values, *rest)
    return [values, lengths] + ([] if weights is None else [weights])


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
    ) -> Bags:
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

serve_natively(
    f"permute_1D_sparse_data({_BAGS}, {_OPTIONS}",
    portable.permute_1d,
    fake=_shapes_1d,
    support=Support("any"),
)
serve_natively(
    f"permute_2D_sparse_data({_BAGS}, {_OPTIONS}",
    portable.permute_2d,
    fake=_shapes_2d,
    autograd=autograd_kernel("permute_2D_sparse_data", _Permute2D.apply),
    support=Support("any", "values, weights"),
)
serve_natively(
    f"permute_2D_sparse_data_input1D({_BAGS}, SymInt stride, {_OPTIONS}",
    portable.permute_2d_flat,
    fake=_shapes_flat,
    support=Support("any"),
)
serve_natively(
    "keyed_jagged_index_select_dim1(Tensor values, Tensor lengths, Tensor offsets, Tensor indices,"
    " SymInt batch_size, Tensor? weights=None, SymInt? selected_lengths_sum=None) -> Tensor[]",
    portable.keyed_select,
    fake=_shapes_keyed,
    autograd=autograd_kernel(
        "keyed_jagged_index_select_dim1", lambda *args: list(_SelectKeyed.apply(*args))
    ),
    support=Support("any", "values"),
)
serve_natively(
    "invert_permute(Tensor permute) -> Tensor",
    portable.invert_permute,
    fake=lambda permute: permute.new_empty(permute.shape),
    support=Support("indices"),
)
