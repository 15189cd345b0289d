"""Times every kernel, for the profile."""

import functools
import time
import warnings
from collections.abc import Callable
from typing import Any

import torch

from .backends import backend_name, dispatch_key, explain
from .library import LIBRARY, for_each_kernel
from .routes import last_route

Recorder = Callable[[str, str, float], None]


def time_kernels(record: Recorder, note: Callable[[str], None] = lambda _: None) -> None:
    """Calls `record(operator, backend, seconds)` after every kernel call from now on."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if accelerator is not None and (choice := explain(accelerator.type)).unproven:
        note(
            f"The portable back end serves {accelerator.type}, as {choice.reason}: {choice.remedy}."
        )
    # A vendor's package may yet register its device.
    keys = {"CPU", "PrivateUse1", dispatch_key(accelerator.type if accelerator else "cpu")}
    for key in keys:
        for_each_kernel(functools.partial(_time_kernel, key, record))


def _time_kernel(key: str, record: Recorder, name: str) -> None:
    is_native = torch._C._dispatch_has_kernel_for_dispatch_key(f"sparsel::{name}", key)
    original = torch.library.get_kernel(f"sparsel::{name}", key)

    def timed(keys: Any, *args: Any) -> Any:
        is_private = key == "PrivateUse1"
        device_type = torch._C._get_privateuse1_backend_name() if is_private else key.lower()
        wait = torch.get_device_module(device_type).synchronize
        wait()
        start = time.perf_counter()
        result = original.call_boxed(keys, *args)
        wait()
        record(
            name,
            backend_name(device_type) if is_native else last_route(),
            time.perf_counter() - start,
        )
        return result

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Torch warns that a kernel is being replaced.
        LIBRARY.impl(name, timed, key, with_keyset=True, allow_override=True)
