"""Keeps our operators out of scripted, traced and exported programs, which may load without us."""

import functools
from collections.abc import Callable
from typing import Any, cast

import torch

from .library import Function
from .process import interruptible

_MAKE_FX = torch._C._TorchDispatchModeKey.PROXY


def is_recorded() -> bool:
    """Whether what runs now becomes part of a traced or an exported program."""
    if torch.compiler.is_compiling():
        return torch.compiler._is_exporting_flag
    return _is_traced()


def _is_traced() -> bool:
    if torch._C._len_torch_dispatch_stack() > 0 and torch._C._get_dispatch_mode(_MAKE_FX):
        return True
    return torch._C._is_tracing()


def saved_as(plain: Callable[..., Any]) -> Callable[[Function], Function]:
    """Puts `plain` in the decorated function's place in a program that can be saved."""

    def decorate(native: Function) -> Function:
        @functools.wraps(native)
        def call(*args: Any) -> Any:
            if torch.compiler.is_compiling():
                return (plain if is_recorded() else native)(*args)
            return plain(*args) if _is_traced() else interruptible(native, *args)

        call.__prepare_scriptable__ = lambda: plain  # type: ignore[attr-defined]
        return cast(Function, call)

    return decorate
