"""Gradients for operators that are served natively below autograd."""

from collections.abc import Callable
from typing import Any

import torch


def below_autograd(operator: Any, *args: Any) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return operator.default(*args)


def autograd_kernel(name: str, with_gradient: Callable[..., Any]) -> Callable[..., Any]:
    """Calls `with_gradient` only if an argument needs one, and else the device's kernel."""

    def kernel(*args: Any) -> Any:
        if torch.is_grad_enabled() and torch._C._any_requires_grad(*args):
            return with_gradient(*args)
        return below_autograd(getattr(torch.ops.fbgemm, name), *args)

    return kernel
