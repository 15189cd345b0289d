"""`@declare`: the one way to define a private `torch.ops.sparsel` operator."""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from . import backends, routes
from .errors import Function, bad_argument, reported_as
from .native import calling
from .schemas import Signature, flattened

LIBRARY = torch.library.Library("sparsel", "DEF")


class Kernel(NamedTuple):
    """The functions take the arguments of the schema."""

    name: str
    family: str
    portable: Callable[..., Any]
    shapes: Callable[..., Any]
    load_triton: Callable[[], Callable[..., Any]]

    def without_native(self) -> Callable[..., Any]:
        return routes.routed(self.name, self.family, self.portable, self.load_triton)


KERNELS: dict[Callable[..., Any], Kernel] = {}
"""For each function that `declare` has returned, if a back end may have a kernel for it."""

_watchers: list[Callable[[str], None]] = []


def declare(
    shapes: Callable[..., Any] | None = None,
    *,
    writes: Collection[str] = (),
    on_host: bool = False,
    is_native: bool = True,
    keeps_memory: bool = False,
) -> Callable[[Function], Function]:
    """Turns a function into a call of the operator that has its name, less any final `_kernel`.

    The annotations are the schema. The body, made of ATen's operators and ours, runs on every
    device whose back end lacks a kernel of that name. The operator has no gradient.

    Args:
        shapes: gives empty results, from the parameters that it names. Without it, the operator is
            only what its body calls, gradients included. That hides the body from torch.compile.
        writes: the arguments that it changes.
        on_host: it has no body, but is run by the CPU's kernel, on copies if need be.
        is_native: False if no back end is meant to have a kernel.
        keeps_memory: it holds tensors between calls, which CUDA graphs must know.
    """

    def define(function: Function) -> Function:
        name, signature = function.__name__.removesuffix("_kernel"), Signature(function)
        tags = [torch.Tag.cudagraph_unsafe] if keeps_memory or backends.CUDA_MAY_WAIT else []
        LIBRARY.define(signature.schema(name, writes), tags=tags)
        operator = getattr(torch.ops.sparsel, name).default
        body = signature.taking_arguments(function)
        if shapes is None:
            LIBRARY.impl(name, body, "CompositeImplicitAutograd")
            return cast(Function, functools.wraps(function)(_composite(operator, function)))

        call = calling(operator, may_stop=not writes)
        family = function.__module__.removeprefix("sparsel._ops.").partition(".")[0]
        portable_body = _via_host(call) if on_host else body
        kernel = Kernel(
            name,
            family,
            portable_body,
            signature.taking_arguments(shapes),
            routes.triton_kernel(name, portable_body, signature),
        )
        names = list(signature.arguments)
        portable = guarded(name, kernel.without_native(), names) if is_native else body
        LIBRARY.impl(name, portable, "CompositeExplicitAutograd")
        torch.library.register_fake(operator, guarded(name, kernel.shapes, names), lib=LIBRARY)
        call = functools.wraps(function)(_grouped(call) if signature.has_groups else call)
        if is_native:
            backends.attach_kernels(operator._schema, family, on_host)
            KERNELS[call] = kernel
            for watcher in _watchers:
                watcher(name)
        return cast(Function, call)

    return define


def _grouped(call: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: call(*flattened(args))


def _composite(operator: Callable[..., Any], function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any) -> Any:
        # The detour through the dispatcher is a tenth of a small graph's time.
        if torch.compiler.is_compiling() or torch._C._is_tracing():
            return operator(*flattened(args))
        return function(*args)

    return call


def _via_host(call: Callable[..., Any]) -> Callable[..., Any]:
    def via_host(*args: Any) -> Any:
        device = next(leaf.device for leaf in tree_leaves(args) if isinstance(leaf, Tensor))
        results = call(*tree_map_only(Tensor, Tensor.cpu, args))
        return tree_map_only(Tensor, functools.partial(Tensor.to, device=device), results)

    return via_host


def for_each_kernel(watcher: Callable[[str], None]) -> None:
    """Calls `watcher(name)` for every one of KERNELS, also those that are declared later."""
    _watchers.append(watcher)
    for kernel in KERNELS.values():
        watcher(kernel.name)


def data_dependent_size() -> Any:
    return torch.library.get_ctx().new_dynamic_size()


def guarded(name: str, function: Callable[..., Any], names: Sequence[str]) -> Callable[..., Any]:
    """Refuses mixed devices and names the operator in errors, as the native kernels do."""

    def call(*args: Any) -> Any:
        tensors = [
            (argument, item)
            for argument, arg in zip(names, args, strict=False)
            for item in (arg if isinstance(arg, list) else [arg])
            if isinstance(item, Tensor)
        ]
        for argument, tensor in tensors:
            if tensor.layout != torch.strided:
                raise bad_argument(argument, f" must be dense, but has layout {tensor.layout}")
            if tensor.device != (device := tensors[0][1].device):
                raise bad_argument(
                    argument, f" is on {tensor.device}, but the first argument is on {device}"
                )
        return function(*args)

    return reported_as(name, call)
