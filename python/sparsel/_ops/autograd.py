"""Decides when a call has to pay for autograd, and keeps tensors for the backward pass."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .fingerprint import can_fingerprint, fingerprint

_is_dynamo_compiling = torch.compiler.is_dynamo_compiling
_is_tracing = torch._C._is_tracing
_dispatch_modes = torch._C._len_torch_dispatch_stack
_has_transforms = torch._C._are_functorch_transforms_active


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


def has_values(tensor: Tensor) -> bool:
    """Whether Python may read this tensor: it is no stand-in, and nothing records the read."""
    return type(tensor) is Tensor and not (
        torch.compiler.is_compiling()
        or torch._C._is_tracing()
        or torch._C._len_torch_dispatch_stack() > 0
        or torch._C._are_functorch_transforms_active()
    )


def is_observed() -> bool:
    """Whether a compiler, a trace, a dispatch mode or a transform sees what runs now."""
    return (
        _is_dynamo_compiling()  # The other compilers come with a dispatch mode.
        or _is_tracing()
        or _dispatch_modes() > 0
        or _has_transforms()
        or forward_ad._current_level >= 0
    )


_hidden_from_dynamo = functools.cache(torch._disable_dynamo)


def uncompiled(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls `function`, whose frames torch.compile must leave alone even where it runs eagerly."""
    # Saying so imports Dynamo, which takes seconds, so wait until the program has.
    is_loaded = "torch._dynamo" in sys.modules
    return (_hidden_from_dynamo(function) if is_loaded else function)(*args, **kwargs)


def apply(function: Any, *args: Any) -> Any:
    """Runs an autograd Function, or only its `compute` when no input needs a gradient."""
    if needs_gradient(*args):
        return function.apply(*args)
    return function.compute(*args)


def save(ctx: Any, *tensors: Tensor | None) -> None:
    """`save_for_backward` that also takes a matrix which was built under `inference_mode`.

    Torch cannot tell if such a tensor is written to. So indices are hashed, and the rest copied.
    """
    ctx.hashed = {}
    ordinary = list(tensors)
    for at, tensor in enumerate(tensors):
        if tensor is not None and tensor.is_inference():
            if has_values(tensor) and can_fingerprint(tensor):
                ctx.hashed[at], ordinary[at] = (tensor, fingerprint(tensor)), None
            else:
                ordinary[at] = tensor.clone()
    ctx.save_for_backward(*ordinary)


def saved(ctx: Any) -> list[Any]:
    """What `save` was given. Checkpointing allows one call in each backward pass."""
    tensors = list(ctx.saved_tensors)
    for at, (tensor, hashed) in ctx.hashed.items():
        if fingerprint(tensor) != hashed:
            raise RuntimeError(
                "indices that were made in inference mode, and that a gradient needs, "
                "have been modified by an inplace operation"
            )
        tensors[at] = tensor
    return tensors


def release(ctx: Any, *names: str) -> None:
    """Lets go of these attributes when torch lets go of the saved tensors. A loss may be kept."""
    if not torch._C._autograd._get_current_graph_task_keep_graph():
        for name in names:
            setattr(ctx, name, None)


def skips_absent_gradient(backward: Callable[..., Any]) -> Callable[..., Any]:
    """For a Function with one result and `set_materialize_grads(False)`: None gives None."""

    @functools.wraps(backward)
    def call(ctx: Any, grad: Tensor | None) -> Any:
        return (None,) * len(ctx.needs_input_grad) if grad is None else backward(ctx, grad)

    return call
