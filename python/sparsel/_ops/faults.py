"""Raises the fault that a GPU has recorded, where the program calls no operator that would.

Until then its updates are off, so a replayed graph would otherwise stop learning in silence.
"""

import atexit
import contextlib
import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from . import native
from .errors import REFUSALS, reported_as
from .library import declare


@declare(lambda: None)
def raise_fault(like: Tensor) -> None:
    """On the device of `like`. The portable path records none."""


def watch_library(library: Path, device_type: str) -> None:
    watch(functools.partial(_check, native.load(library), device_type), device_type)


def watch(check: Callable[[], None], device_type: str) -> None:
    atexit.register(_tell_last, reported_as("as the program ended", check), device_type)
    for graph_class in _graph_classes(device_type):
        before = reported_as(f"{graph_class.__name__}.replay", check)
        graph_class.replay = _after(before, graph_class.replay)


def _tell_last(check: Callable[[], None], device_type: str) -> None:
    module = torch.get_device_module(device_type)
    if getattr(module, "is_initialized", lambda: False)():
        with contextlib.suppress(RuntimeError):  # A failed device has been reported.
            module.synchronize()
    try:
        check()
    except REFUSALS as error:
        print(f"sparsel: {error}", file=sys.stderr)


def _graph_classes(device_type: str) -> list[Any]:
    module = torch.get_device_module(device_type)
    places = (module, f"{device_type.upper()}Graph"), (torch.accelerator, "Graph")
    return [getattr(*place) for place in places if hasattr(*place)]


def _check(library: Any, device_type: str) -> None:
    """Only reads the host's memory, unless there is a fault."""
    if (index := library.sparsel_gpu_device_with_fault()) >= 0:
        raise_fault(torch.empty(0, dtype=torch.int64, device=torch.device(device_type, index)))


def _after(check: Callable[[], None], replay: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(replay)
    def checked_replay(*args: Any, **kwargs: Any) -> Any:
        check()
        return replay(*args, **kwargs)

    return checked_replay
