"""Lets a replacement pass for the function that it replaces, in help() and in pickles."""

from collections.abc import Callable
from typing import Any


def named_as(original: Callable[..., Any], ours: Callable[..., Any]) -> Callable[..., Any]:
    """Not functools.wraps: TorchScript would follow __wrapped__ and compile the original alone."""
    for attribute in ("__module__", "__qualname__", "__doc__"):
        setattr(ours, attribute, getattr(original, attribute))
    return ours
