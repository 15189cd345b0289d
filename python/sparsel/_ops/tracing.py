"""Branches on tensor contents that also work while torch.compile traces.

A size or count read from a tensor has no value during tracing, so a plain `if` on it fails. The
`is_scripting()` tests stand alone because only then does TorchScript skip what they guard.
"""

from typing import cast

import torch
from torch import Tensor

from .saving import is_recorded


def known(condition: bool) -> bool:
    """Whether `condition` is known to hold. Use it to choose a shortcut, never for a check."""
    if not torch.jit.is_scripting():
        if torch.compiler.is_compiling():
            return torch.fx.experimental.symbolic_shapes.guard_or_false(condition)
    return condition


def known_of_contents(condition: bool) -> bool:
    """`known`, for what depends on ids or values. A trace would keep it for all inputs."""
    if not torch.jit.is_scripting():
        if is_recorded():
            return False
    return known(condition)


def number(scalar: Tensor) -> int:
    """An element of an index tensor, in the form in which tracers and compilers follow it."""
    if not torch.jit.is_scripting():
        return cast(int, scalar if torch.jit.is_tracing() else scalar.item())
    return int(scalar)


def fails(requirement: bool) -> bool:
    """Whether `requirement` is broken. One that tracing cannot decide becomes a run-time check."""
    if not torch.jit.is_scripting():
        if torch.compiler.is_compiling():
            if not torch.fx.experimental.symbolic_shapes.guard_or_true(requirement):
                return True
            torch._check(requirement)
            return False
    return not requirement
