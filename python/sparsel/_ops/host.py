"""Defines operators that run on the host, whatever the back end and the device."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from sparsel import _native

from .library import Function, kernel
from .process import load_kernels

load_kernels(_native.library_path("sparsel_torch_host"))


def host_kernel(schema: str) -> Callable[[Function], Function]:
    """As `kernel`. Tensors of another device are copied to the host, and the results back."""
    name = schema.partition("(")[0]

    def define(shapes: Function) -> Function:
        @functools.wraps(shapes)
        def by_way_of_the_host(*args: Any) -> Any:
            device = next(leaf.device for leaf in tree_leaves(args) if isinstance(leaf, Tensor))
            try:
                results = getattr(torch.ops.sparsel, name)(*tree_map_only(Tensor, Tensor.cpu, args))
            except (IndexError, ValueError) as error:  # `kernel` will name the operator again.
                raise type(error)(str(error).removeprefix(f"{name}: ")) from None
            return tree_map_only(Tensor, lambda result: result.to(device), results)

        return kernel(schema, by_way_of_the_host)(shapes)

    return define
