"""Loads the native kernels, and tells which back end serves a device."""

import functools
import os
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from sparsel import _native

from .library import LIBRARY, for_each_kernel

Recorder = Callable[[str, str, float], None]


def _load() -> dict[str, str]:
    """Returns the native back end of each device type that has one."""
    forced = os.environ.get("SPARSEL_BACKEND", "")
    if forced not in ("", "cpu", "gpu", "gpu-emulator", "portable"):
        raise ValueError(
            f"SPARSEL_BACKEND is {forced!r}, but must be 'cpu', 'gpu', 'gpu-emulator' or 'portable'"
        )
    if forced == "gpu-emulator":
        torch.ops.load_library(str(_native.library_path("sparsel_torch_emulator")))
        return {"cpu": "gpu-emulator"}
    if forced == "portable":
        return {}
    _native.instruction_set()  # A bad SPARSEL_ISA should fail here, not at the first kernel.
    torch.ops.load_library(str(_native.library_path("sparsel_torch")))

    # Loading touches no driver, so it works without a card, and a process can still fork.
    cuda_library = _native.library_path("sparsel_torch_cuda")
    if forced != "cpu" and torch.version.cuda is not None and cuda_library.exists():
        torch.ops.load_library(str(cuda_library))
        return {"cpu": "cpu", "cuda": "gpu"}
    if forced == "gpu":
        lacking = "torch" if torch.version.cuda is None else "sparsel"
        raise ValueError(f"SPARSEL_BACKEND is 'gpu', but {lacking} was built without CUDA")
    return {"cpu": "cpu"}


_NATIVE_BACKENDS = _load()


def backend_name(device: torch.device | str = "cpu") -> str:
    """The back end that serves tensors on `device`: "cpu", "gpu" or "portable"."""
    return _NATIVE_BACKENDS.get(torch.device(device).type, "portable")


def native_library(device_type: str) -> Path | None:
    """The loaded library whose kernels serve this type of device, if any."""
    names = {"cpu": "", "gpu": f"_{device_type}", "gpu-emulator": "_emulator"}
    backend = _NATIVE_BACKENDS.get(device_type)
    return _native.library_path(f"sparsel_torch{names[backend]}") if backend else None


def may_displace(device_type: str) -> bool:
    """Whether our kernels for this type of device should replace another library's.

    GPU kernels have yet to prove themselves on a card, so they do only if SPARSEL_BACKEND asks.
    """
    return device_type == "cpu" or (
        os.environ.get("SPARSEL_BACKEND") == "gpu" and device_type in _NATIVE_BACKENDS
    )


def time_kernels(record: Recorder) -> None:
    """Calls `record(operator, backend, seconds)` after every kernel call from now on."""
    for device_type in ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]:
        for_each_kernel(functools.partial(_time_kernel, device_type, record))


def _time_kernel(device_type: str, record: Recorder, name: str) -> None:
    key = device_type.upper()
    is_native = torch._C._dispatch_has_kernel_for_dispatch_key(f"sparsel::{name}", key)
    backend = backend_name(device_type) if is_native else "portable"
    original = torch.library.get_kernel(f"sparsel::{name}", key)
    wait = torch.get_device_module(device_type).synchronize

    def timed(keys: Any, *args: Any) -> Any:
        wait()
        start = time.perf_counter()
        result = original.call_boxed(keys, *args)
        wait()
        record(name, backend, time.perf_counter() - start)
        return result

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Torch warns that a kernel is being replaced.
        LIBRARY.impl(name, timed, key, with_keyset=True, allow_override=True)
