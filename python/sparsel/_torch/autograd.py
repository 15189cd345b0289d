"""Decides when a call has to pay for autograd, and keeps tensors for the backward pass."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad


def needs_gradient(*args: Any) -> bool:
    if torch.is_grad_enabled():
        for arg in args:
            if getattr(arg, "requires_grad", False):
                return True
    return is_transformed()


def is_transformed() -> bool:
    """Under `torch.func` or in forward mode, where `requires_grad` does not tell of gradients."""
    return forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()


def is_eager() -> bool:
    return not torch.compiler.is_compiling() and not torch.jit.is_tracing()


def may_need_gradient_later() -> bool:
    """Whether a choice made now on `requires_grad` could be wrong, or be replayed when it is."""
    return is_transformed() or torch.jit.is_tracing() or torch.compiler.is_exporting()


def apply(function: Any, *args: Any) -> Any:
    """Runs an autograd Function, or only its `compute` when no input needs a gradient."""
    if needs_gradient(*args):
        return function.apply(*args)
    return function.compute(*args)


def save(ctx: Any, *tensors: Tensor | None) -> None:
    """`save_for_backward` that also takes a matrix which was built under `inference_mode`."""
    ctx.constants = [t if t is not None and t.is_inference() else None for t in tensors]
    ctx.save_for_backward(*[t if c is None else None for t, c in zip(tensors, ctx.constants)])


def saved(ctx: Any) -> list[Any]:
    return [t if c is None else c for t, c in zip(ctx.saved_tensors, ctx.constants)]
