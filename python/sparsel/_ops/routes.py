"""Sends a call that no native kernel serves to a Triton kernel, or else down the portable path."""

import functools
import os
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from sparsel import _triton
from sparsel._check import verdicts

from .schemas import Signature

IS_FORCED = os.environ.get("SPARSEL_BACKEND") == "triton"
_MAY_CHOOSE = not os.environ.get("SPARSEL_BACKEND")


def card_of(device: torch.device) -> verdicts.Card:
    """Raises ImportError or RuntimeError unless there is a Triton for this device."""
    import triton

    from sparsel._triton.targets import target_of

    name_of = getattr(torch.get_device_module(device), "get_device_name", lambda _: "unnamed")
    versions = f"Triton {triton.__version__}/torch {torch.__version__}"
    name = f"{name_of(device.index or 0)} ({target_of(device).name})"
    cann = [os.path.realpath(home)] if (home := os.environ.get("ASCEND_HOME_PATH")) else []
    return verdicts.Card(name, "/".join([versions, *cann, *verdicts.driver_versions()]))


@functools.cache
def triton_families(device: torch.device) -> frozenset[str]:
    """Those that a check on this kind of device found right, and faster than the portable path."""
    if device.type in ("cpu", "meta"):
        is_interpreted = IS_FORCED and os.environ.get("TRITON_INTERPRET") == "1"
        return frozenset(_triton.FAMILIES if is_interpreted and device.type == "cpu" else ())
    if not IS_FORCED and not (_MAY_CHOOSE and verdicts.knows(_triton.FOLDER)):
        return frozenset()
    try:
        card = card_of(device)
    except (ImportError, RuntimeError) as error:
        if IS_FORCED:
            raise ValueError(
                f"SPARSEL_BACKEND is 'triton', but {device} has none: {error}"
            ) from error
        return frozenset()
    return frozenset(_triton.FAMILIES if IS_FORCED else verdicts.passed_on(_triton.FOLDER, [card]))


def takes_triton(name: str, family: str, device: torch.device) -> bool:
    return name in _triton.KERNELS and family in triton_families(device)


def last_route() -> str:
    """Of the call that this thread has just made."""
    return "triton" if vars(_triton.last_call).pop("was_served", False) else "portable"


def usable_card(device: torch.device) -> verdicts.Card | None:
    try:
        return None if device.type == "cpu" else card_of(device)
    except (ImportError, RuntimeError):
        return None


def triton_kernel(name: str, portable: Callable[..., Any], signature: Signature) -> Any:
    """A function that imports it."""
    return functools.cache(lambda: _triton.kernel(name, portable, signature.taking_arguments))


def routed(name: str, family: str, portable: Callable[..., Any], load: Any) -> Callable[..., Any]:
    if name not in _triton.KERNELS:
        return portable

    def call(*args: Any) -> Any:
        first = next((each for each in tree_leaves(args) if isinstance(each, Tensor)), None)
        is_served = first is not None and family in triton_families(first.device)
        return (load() if is_served else portable)(*args)

    return call
