"""Lets a replacement pass for the function that it replaces, in help() and in pickles."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from types import FunctionType, ModuleType
from typing import Any

from . import Unrecognised


def named_as(original: Callable[..., Any], ours: Callable[..., Any]) -> Callable[..., Any]:
    """Not functools.wraps: TorchScript would follow __wrapped__ and compile the original alone."""
    for attribute in ("__module__", "__qualname__", "__doc__"):
        setattr(ours, attribute, getattr(original, attribute))
    return ours


def standing_in(original: Any, ours: Callable[..., Any]) -> Any:
    """Calls `ours(original, ...)`. TorchScript finds the original's source and globals in it.

    Its code is its own, as torch.compile keeps what it has compiled there, and has its name.
    """

    def stand_in(*args: Any, **kwargs: Any) -> Any:
        return ours(original, *args, **kwargs)

    code = stand_in.__code__.replace(co_name=original.__name__)
    globals_ = inspect.unwrap(original).__globals__
    function = FunctionType(code, globals_, closure=stand_in.__closure__)
    return functools.update_wrapper(function, original)


def stand_ins_for(replacements: Mapping[str, Callable[..., Any]]) -> dict[Any, Any]:
    """For each "module:function", which must take what its replacement takes after `original`."""
    found = {}
    for name, ours in replacements.items():
        module, _, function = name.partition(":")
        original = getattr(sys.modules.get(module), function, None)
        if not isinstance(original, FunctionType) or _form(original) != _form(ours)[1:]:
            raise Unrecognised
        found[original] = standing_in(original, ours)
    return found


def _form(function: Callable[..., Any]) -> list[tuple[str, Any]]:
    return [(each.name, each.default) for each in inspect.signature(function).parameters.values()]


def rebind(stand_ins: Mapping[Any, Any]) -> None:
    """In every module that has imported one of the originals, under whatever name."""
    for module in list(sys.modules.values()):
        # A subclass may load itself on the first look.
        names = vars(module) if type(module) is ModuleType else {}
        for name, value in list(names.items()):
            if type(value) is FunctionType and value in stand_ins:
                names[name] = stand_ins[value]
