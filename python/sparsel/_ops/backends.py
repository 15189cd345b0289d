"""Loads the native kernels, and tells which back end serves a device."""

import os
import platform
from pathlib import Path
from typing import NamedTuple, cast

import torch

from sparsel import _native
from sparsel._check import verdicts

from . import native, routes

_SETTINGS = ("cpu", "gpu", "gpu-emulator", "portable", "triton")
_FORCED = os.environ.get("SPARSEL_BACKEND", "")


class Choice(NamedTuple):
    """The back end that serves a type of device, and why."""

    backend: str
    reason: str
    remedy: str | None = None
    """How to get native kernels, if they could be had."""
    library: Path | None = None
    unproven: tuple[str, ...] = ()
    """The families that are left to `portable`, as they have yet to pass on these cards."""


class _Toolchain(NamedTuple):
    """What a vendor's build of torch needs of ours."""

    device_type: str
    vendor: str
    name: str


def _toolchain() -> _Toolchain | None:
    if hasattr(torch, "musa"):
        return _Toolchain("musa", "musa", "musa")
    if torch.version.hip is not None:
        return _Toolchain("cuda", "hip", "hip" + torch.version.hip.partition(".")[0])
    return None if torch.version.cuda is None else _Toolchain("cuda", "cuda", "cuda")


def _loaded(backend: str, reason: str, name: str) -> Choice:
    library = _native.library_path(name)
    native.load(library)
    return Choice(backend, reason, library=library)


def _forced_without_library() -> Choice:
    backend = "triton" if _FORCED == "triton" else "portable"
    return Choice(backend, f"SPARSEL_BACKEND is {_FORCED!r}", "unset SPARSEL_BACKEND")


def _load_for_cpu() -> Choice:
    if _FORCED == "portable" or routes.triton_families(torch.device("cpu")):
        return _forced_without_library()
    _native.instruction_set()  # A bad SPARSEL_ISA should fail here, not at the first kernel.
    return _load_emulator() if _FORCED == "gpu-emulator" else _load_cpu_kernels()


def _load_cpu_kernels() -> Choice:
    return _loaded("cpu", "the CPU kernels are always built", "sparsel_torch")


def _load_emulator() -> Choice:
    if not _native.library_path("sparsel_torch_emulator").exists():
        raise ValueError(
            "SPARSEL_BACKEND is 'gpu-emulator', but the emulator is only in a checkout that "
            "`make build` has built with libboost-context-dev installed"
        )
    return _loaded("gpu-emulator", "SPARSEL_BACKEND is 'gpu-emulator'", "sparsel_torch_emulator")


def _load_for_gpu(toolchain: _Toolchain) -> Choice:
    """Runs no kernel, so it works without a card, and a process can still fork."""
    if _FORCED not in ("", "gpu"):
        return _forced_without_library()
    choice = _load_gpu_kernels(toolchain)
    return choice if _FORCED or choice.library is None else _only_proven(choice, toolchain.vendor)


def _load_gpu_kernels(toolchain: _Toolchain) -> Choice:
    name = f"sparsel_torch_{toolchain.name}"
    remedy = f"reinstall sparsel from source with SPARSEL_GPU={toolchain.vendor}"
    if toolchain.vendor == "cuda" and platform.machine() == "x86_64":
        remedy += ", or from the wheel that `make wheels ARGS=--cuda` writes"
    if not _native.library_path(name).exists():
        return Choice("portable", f"sparsel was built without {toolchain.name} kernels", remedy)
    try:
        return _loaded("gpu", f"sparsel was built with {toolchain.name} kernels", name)
    except OSError as error:
        reason = f"the {toolchain.name} kernels did not load: {error}"
        return Choice("portable", reason, remedy)


def _only_proven(choice: Choice, vendor: str) -> Choice:
    passed = verdicts.passed(cast(Path, choice.library), vendor)
    unproven = tuple(family for family in verdicts.FAMILIES if family not in passed)
    if not unproven:
        return choice
    which = f"{', '.join(unproven)} kernels" if passed else "kernels"
    reason = f"its {which} for {vendor} have not passed on this card and driver"
    remedy = "run `sparsel check`"
    return Choice("gpu" if passed else "portable", reason, remedy, choice.library, unproven)


def _load() -> dict[str, Choice]:
    if _FORCED not in ("", *_SETTINGS):
        raise ValueError(f"SPARSEL_BACKEND is {_FORCED!r}, but must be one of {_SETTINGS}")
    choices = {"cpu": _load_for_cpu()}
    why_not = "torch was built without CUDA, ROCm and MUSA"
    if toolchain := _toolchain():
        choices[toolchain.device_type] = _load_for_gpu(toolchain)
        why_not = choices[toolchain.device_type].reason
    if _FORCED == "gpu" and not any(choice.backend == "gpu" for choice in choices.values()):
        raise ValueError(f"SPARSEL_BACKEND is 'gpu', but {why_not}")
    return choices


_CHOICES = _load()
_ELSEWHERE = Choice("portable", "sparsel has no native kernels for this device")
CUDA_MAY_WAIT = "cuda" in _CHOICES and (
    _CHOICES["cuda"].backend != "gpu" or bool(_CHOICES["cuda"].unproven)
)
"""The portable path waits for the card, so torch.compile must leave it out of CUDA graphs."""
_FAMILY_OF_KERNEL: dict[str, str] = {}
_NATIVE: set[tuple[str, str]] = set()


def explain(device_type: str) -> Choice:
    elsewhere = _forced_without_library() if _FORCED == "triton" else _ELSEWHERE
    return _CHOICES.get(device_type, elsewhere)


def load_candidate(device_type: str, is_emulated: bool) -> Choice:
    """The kernels that could serve a device, whether or not they do."""
    if device_type == "cpu":
        return _load_emulator() if is_emulated else _load_cpu_kernels()
    toolchain = _toolchain()
    if toolchain is None or toolchain.device_type != device_type:
        return _ELSEWHERE
    return _load_gpu_kernels(toolchain)


def gpu_libraries() -> dict[str, Path]:
    """Those in use, by the type of device."""
    return {
        kind: each.library
        for kind, each in _CHOICES.items()
        if each.library and each.backend.startswith("gpu")
    }


def backend_name(device: torch.device | str = "cpu") -> str:
    """The back end that serves tensors on `device`: one of SPARSEL_BACKEND's values."""
    return explain(torch.device(device).type).backend


def dispatch_key(device_type: str) -> str:
    is_private = device_type == torch._C._get_privateuse1_backend_name()
    return "PrivateUse1" if is_private else device_type.upper()


def _serves(choice: Choice, kernel: str | None) -> bool:
    if choice.library is None or choice.backend == "portable":
        return False
    if kernel is None:
        return True
    is_proven = _FAMILY_OF_KERNEL.get(kernel) not in choice.unproven
    return is_proven and native.has_kernel(choice.library, kernel)


def native_libraries(kernel: str | None = None) -> dict[str, Path]:
    """The library of each dispatch key that has one in use, and in it `kernel`, if given."""
    return {
        dispatch_key(kind): cast(Path, each.library)
        for kind, each in _CHOICES.items()
        if _serves(each, kernel)
    }


def is_native(kernel: str, tensor: torch.Tensor) -> bool:
    """Or in Triton."""
    if (kernel, tensor.device.type) in _NATIVE:
        return True
    return routes.takes_triton(kernel, _FAMILY_OF_KERNEL[kernel], tensor.device)


def may_displace(key: str) -> bool:
    """Whether our kernels should replace those that another library has under this key.

    No GPU kernel has been timed beside those, so they do only if SPARSEL_BACKEND asks.
    """
    return key == "CPU" or (_FORCED == "gpu" and key in native_libraries())


def attach_kernels(schema: torch.FunctionSchema, family: str, on_host: bool) -> None:
    """Gives one of our operators each kernel that a back end has. Other devices get `portable`."""
    name = schema.name.removeprefix("sparsel::")
    _FAMILY_OF_KERNEL[name] = family
    _NATIVE.update((name, kind) for kind, each in _CHOICES.items() if _serves(each, name))
    libraries = native_libraries(name)
    if on_host:
        libraries.setdefault("CPU", _native.library_path("sparsel_torch"))
    for key, library in libraries.items():
        native.register(library, name, schema, key)
