"""Branches on tensor contents that also work while torch.compile traces.

A size or count read from a tensor has no value during tracing, so a plain `if` on it fails. The
`is_scripting()` tests stand alone because only then does TorchScript skip what they guard.
"""

import torch


def known(condition: bool) -> bool:
    """Whether `condition` is known to hold. Use it to choose a shortcut, never for a check."""
    if not torch.jit.is_scripting():
        if torch.compiler.is_compiling():
            return torch.fx.experimental.symbolic_shapes.guard_or_false(condition)
    return condition


def fails(requirement: bool) -> bool:
    """Whether `requirement` is broken. One that tracing cannot decide becomes a run-time check."""
    if not torch.jit.is_scripting():
        if torch.compiler.is_compiling():
            if not torch.fx.experimental.symbolic_shapes.guard_or_true(requirement):
                return True
            torch._check(requirement)
            return False
    return not requirement
