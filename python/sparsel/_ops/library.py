"""Defines the private `torch.ops.sparsel` operators. C++ only implements them."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])

LIBRARY = torch.library.Library("sparsel", "DEF")
KERNEL_NAMES: list[str] = []
_kernel_watchers: list[Callable[[str], None]] = []


def kernel(schema: str, portable: Callable[..., Any]) -> Callable[[Function], Function]:
    """Defines an operator without gradients. Decorates the function that gives its shapes.

    `portable` serves every device for which no native kernel is registered.
    """

    def define(shapes: Function) -> Function:
        name = LIBRARY.define(schema)
        names = [each.name for each in torch._C.parse_schema(schema).arguments]
        LIBRARY.impl(name, guarded(name, portable, names), "CompositeExplicitAutograd")
        torch.library.register_fake(f"sparsel::{name}", guarded(name, shapes, names), lib=LIBRARY)
        KERNEL_NAMES.append(name)
        for watcher in _kernel_watchers:
            watcher(name)
        return shapes

    return define


def for_each_kernel(watcher: Callable[[str], None]) -> None:
    """Calls `watcher(name)` for every kernel, also those that a front end defines later."""
    _kernel_watchers.append(watcher)
    for name in KERNEL_NAMES:
        watcher(name)


def differentiable(schema: str) -> Callable[[Function], Function]:
    """Makes an operator of a function that applies autograd, so that TorchScript can call it."""

    def define(function: Function) -> Function:
        LIBRARY.impl(LIBRARY.define(schema), function, "CompositeImplicitAutograd")
        return function

    return define


def data_dependent_size() -> Any:
    return torch.library.get_ctx().new_dynamic_size()


def guarded(
    name: str, function: Callable[..., Any], parameters: Sequence[str] = ()
) -> Callable[..., Any]:
    """Refuses mixed devices and names the operator in errors, as the native kernels do."""
    parameters = parameters or list(inspect.signature(function).parameters)

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        try:
            tensors = [
                (parameter, item)
                for parameter, arg in zip(parameters, args, strict=False)
                for item in (arg if isinstance(arg, list) else [arg])
                if isinstance(item, Tensor)
            ]
            first_name, first = tensors[0]
            for parameter, tensor in tensors:
                if tensor.layout != torch.strided:
                    raise ValueError(f"{parameter} must be dense, but has layout {tensor.layout}")
                if tensor.device != first.device:
                    raise ValueError(
                        f"{parameter} is on {tensor.device}, but {first_name} is on {first.device}"
                    )
            return function(*args)
        except (IndexError, ValueError) as error:
            raise type(error)(f"{name}: {error}") from None

    return call
