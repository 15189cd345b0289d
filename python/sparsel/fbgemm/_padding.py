"""Converts between jagged and padded tensors. Each direction is the other's gradient."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from sparsel._ops.autograd import save, saved
from sparsel._ops.jagged import padding

from ._autograd import autograd_kernel, below_autograd
from ._serving import Support, has_autograd, serve

_ops = torch.ops.fbgemm


class _ToPadded(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, operator: Any, values: Tensor, offsets: list[Tensor], *rest: Any
    ) -> Tensor:
        save(ctx, *offsets)
        ctx.shape = values.shape
        return below_autograd(operator, values, offsets, *rest)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        rows = _ops.jagged_to_padded_dense_backward(grad, saved(ctx), ctx.shape[0])
        return None, rows.view(ctx.shape), None, None, None


class _ToJagged(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, operator: Any, dense: Tensor, offsets: list[Tensor], total: Any
    ) -> Tensor:
        save(ctx, *offsets)
        ctx.max_lengths = dense.shape[1 : len(offsets) + 1]
        return below_autograd(operator, dense, offsets, total)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        padded = _ops.jagged_to_padded_dense_forward(grad, saved(ctx), ctx.max_lengths)
        return None, padded, None, None


# FBGEMM's own gradients, in C++, call these operators again, and cost less than ours in Python.
_HAS_GRADIENTS = has_autograd("jagged_to_padded_dense_forward")


def _autograd(name: str, function: Any) -> Callable[..., Tensor] | None:
    if _HAS_GRADIENTS:
        return None
    return autograd_kernel(name, lambda *args: function.apply(getattr(_ops, name), *args))


def _vector_to_dense(values: Tensor, offsets: Tensor, length: int, padding_value: int) -> Tensor:
    if values.dim() != 1:
        shape = list(values.shape)
        raise RuntimeError(f"jagged_1d_to_dense: values must be 1-D, but has shape {shape}")
    return _ops.jagged_to_padded_dense_forward(values, [offsets], [length], padding_value)


_PADDING = "Tensor values, Tensor[] offsets, SymInt[] max_lengths, float padding_value=0."
_UNPADDING = "Tensor dense, Tensor[] x_offsets, SymInt? total_L=None"

serve(
    f"jagged_to_padded_dense_forward({_PADDING}) -> Tensor",
    padding.to_padded,
    autograd=_autograd("jagged_to_padded_dense_forward", _ToPadded),
    support=Support("any", "values"),
)
serve(
    "jagged_to_padded_dense_backward(Tensor grad_output, Tensor[] offsets, SymInt total_L)"
    " -> Tensor",
    padding.padding_gradient,
    autograd=_autograd("jagged_to_padded_dense_backward", _ToJagged),
    support=Support("any"),
)
serve(
    f"dense_to_jagged_forward({_UNPADDING}) -> Tensor",
    padding.to_jagged_rows,
    autograd=_autograd("dense_to_jagged_forward", _ToJagged),
    support=Support("any", "dense"),
    error=ValueError,
)

serve(
    f"jagged_to_padded_dense({_PADDING}) -> Tensor",
    lambda *args: _ops.jagged_to_padded_dense_forward(*args),
    support=Support("any", "values"),
)
serve(
    "jagged_1d_to_dense(Tensor values, Tensor offsets, SymInt max_sequence_length,"
    " int padding_value) -> Tensor",
    _vector_to_dense,
    support=Support("any", "values"),
)
serve(
    "jagged_2d_to_dense(Tensor values, Tensor offsets, SymInt max_sequence_length) -> Tensor",
    lambda values, offsets, length: _ops.jagged_to_padded_dense_forward(
        values, [offsets], [length]
    ),
    support=Support("any", "values"),
)
serve(
    f"dense_to_jagged({_UNPADDING}) -> (Tensor, Tensor[])",
    lambda dense, offsets, total: (_ops.dense_to_jagged_forward(dense, offsets, total), offsets),
    support=Support("any", "dense"),
)
