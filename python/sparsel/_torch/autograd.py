"""Decides when a call has to pay for autograd."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad


def needs_gradient(*tensors: Tensor | None) -> bool:
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor is not None and tensor.requires_grad:
                return True
    return in_forward_mode()


def is_eager() -> bool:
    return not torch.compiler.is_compiling() and not torch._C._is_tracing()


def in_forward_mode() -> bool:
    # Tangents show in no flag of a tensor. Skipping autograd here would drop them in silence.
    return forward_ad._current_level >= 0


def apply(function: Any, *args: Any) -> Any:
    """Runs an autograd Function, or only its `compute` when no input needs a gradient."""
    if needs_gradient(*[arg for arg in args if isinstance(arg, Tensor)]):
        return function.apply(*args)
    return function.compute(*args)
