"""Adds /SPARSEL:0 to TensorFlow's devices."""

import atexit
import ctypes
import importlib.metadata
import operator
import os
from typing import Literal

from tensorflow.python.eager import context
from tensorflow.python.framework import load_library

from sparsel_tensorflow import _defaults, _plugin

_MODULES = {
    "gpu": "libsparsel_tensorflow_gpu.so",
    "gpu-emulator": "libsparsel_tensorflow_emulator.so",
}

_enabled_with: tuple[str, int | None] | None = None


def enable_device(
    runtime: Literal["host", "gpu"] | None = None, *, memory_limit: int | None = None
) -> None:
    """Register /SPARSEL:0, where TensorFlow then places all that has a kernel there.

    It must come before TensorFlow's first operation. `runtime` is "gpu" by default if this package
    was built with GPU kernels, and otherwise "host". `memory_limit` is in bytes.
    """
    global _enabled_with
    if runtime not in ("host", "gpu", None):
        raise ValueError(f"runtime must be 'host' or 'gpu', but is {runtime!r}")
    if memory_limit is not None and operator.index(memory_limit) <= 0:
        raise ValueError(f"memory_limit must be a positive number of bytes, but is {memory_limit}")
    if _plugin.disabled():
        return
    if _enabled_with is not None:
        if runtime not in (None, _enabled_with[0]) or memory_limit not in (None, _enabled_with[1]):
            raise RuntimeError(
                f"the device is already enabled, with runtime={_enabled_with[0]!r} and "
                f"memory_limit={_enabled_with[1]}, which cannot change"
            )
        return
    if context.context()._initialized:
        raise RuntimeError(
            "enable_device() comes too late: TensorFlow fixed its devices when it ran its first "
            "operation. Call it before making any tensor, variable or Keras layer."
        )

    chosen = runtime or _default_runtime()
    _make_device(chosen, memory_limit)
    _enabled_with = (chosen, memory_limit)
    atexit.register(_plugin.library.sparsel_tensorflow_wait_for_device)
    _show_to_tensorflow()
    _defaults.adapt_to_device()


def is_enabled() -> bool:
    return _enabled_with is not None


def _default_runtime() -> str:
    backend = os.environ.get("SPARSEL_BACKEND")
    if backend in _MODULES:
        return backend
    has_kernels = (_plugin.DIRECTORY / _MODULES["gpu"]).exists()
    return "gpu" if has_kernels and backend != "cpu" else "host"


def _make_device(runtime: str, memory_limit: int | None) -> None:
    make = _plugin.library.sparsel_tensorflow_make_device
    make.restype = ctypes.c_char_p
    on_host = runtime == "host"
    failure = make(
        None if on_host else _gpu_module(runtime).sparsel_tensorflow_make_gpu_runtime,
        ctypes.c_int64(-1 if memory_limit is None else min(memory_limit, 2**63 - 1)),
        ctypes.c_int64(int(os.environ.get("_SPARSEL_STREAM_DELAYS", -1))),  # A seed, for tests.
        *(_host_products() if on_host else (None, None)),
    )
    if failure:
        raise RuntimeError(
            f"the device cannot start: {failure.decode()}. enable_device('host') needs no GPU."
        )


def _gpu_module(runtime: str) -> ctypes.CDLL:
    path = _plugin.DIRECTORY / _MODULES[runtime]
    if not path.exists():
        raise RuntimeError(
            f"this build of sparsel_tensorflow has no {runtime} kernels: set SPARSEL_GPU to cuda, "
            f"hip or musa, and {_plugin.REBUILD}"
        )
    return ctypes.CDLL(str(path))


def _host_products() -> tuple[object, object]:
    # Importing the package would make SciPy, too, use this copy and its one thread.
    try:
        package = importlib.metadata.distribution("scipy-openblas32")
    except importlib.metadata.PackageNotFoundError as error:
        raise ImportError(
            "the device's host runtime needs a BLAS: pip install scipy-openblas32"
        ) from error
    blas = ctypes.CDLL(str(package.locate_file("scipy_openblas32/lib/libscipy_openblas.so")))
    blas.scipy_openblas_set_num_threads(1)  # Products are split among TensorFlow's threads.
    return blas.scipy_cblas_sgemm, blas.scipy_cblas_dgemm


def _show_to_tensorflow() -> None:
    """TensorFlow lists its devices anew, and forgets what the program has said of the others."""
    state = context.context()
    hidden = set(state.list_physical_devices()) - set(state.get_visible_devices())
    growth = dict(state._memory_growth_map)
    load_library.load_pluggable_device_library(
        str(_plugin.DIRECTORY / "libsparsel_tensorflow_device.so")
    )
    state._visible_device_list = [each for each in state._visible_device_list if each not in hidden]
    state._memory_growth_map.update(growth)
