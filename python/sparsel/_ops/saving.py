"""Keeps our operators out of scripted, traced and exported programs, which may load without us.

An operator's saved form is made of ATen's alone. It scripts, traces and exports, so no Python
branch or number in it may depend on a tensor's contents. `torch.func` and forward mode use it
too.
"""

import functools
from collections.abc import Callable
from typing import Any, cast

import torch

from .errors import Function

_MAKE_FX = torch._C._TorchDispatchModeKey.PROXY


def is_exporting() -> bool:
    """Torch 2.10 says so in any compiled code, though its flag is right. 2.16 has no flag."""
    return torch.compiler.is_exporting() and getattr(torch.compiler, "_is_exporting_flag", True)


def is_recorded() -> bool:
    """Whether what runs now becomes part of a traced or an exported program."""
    if torch.compiler.is_compiling():
        return is_exporting()
    return _is_traced()


def _is_traced() -> bool:
    if torch._C._len_torch_dispatch_stack() > 0 and torch._C._get_dispatch_mode(_MAKE_FX):
        # Torch 2.10 does not say that it is compiling while it looks into an operator.
        return is_exporting() or torch._guards.CompileContext.try_get() is None
    return torch._C._is_tracing()


def saved_as(saved_form: Callable[..., Any]) -> Callable[[Function], Function]:
    """Puts `saved_form` in the decorated function's place in a program that can be saved."""

    def decorate(native: Function) -> Function:
        @functools.wraps(native)
        def call(*args: Any) -> Any:
            if torch.compiler.is_compiling():
                return (saved_form if is_recorded() else native)(*args)
            return saved_form(*args) if _is_traced() else native(*args)

        call.__prepare_scriptable__ = lambda: saved_form  # type: ignore[attr-defined]
        return cast(Function, call)

    return decorate


def native_form(function: Function) -> Function:
    """What `saved_as` has decorated."""
    return cast(Function, function.__wrapped__)  # type: ignore[attr-defined]
