"""Loads the library into TensorFlow, after ruling out whatever would abort the process."""

import ctypes
import functools
import os
import sys
import warnings
from pathlib import Path
from types import ModuleType
from typing import Any

DIRECTORY = Path(__file__).parent / "lib"
_PATH = str(DIRECTORY / "libsparsel_tensorflow.so")
REBUILD = (
    "build sparsel-tensorflow again from its source, with "
    "`pip install --force-reinstall --no-cache-dir`"
)

try:
    import tensorflow as tf
    from tensorflow.python.client import pywrap_tf_session
    from tensorflow.python.eager import context
    from tensorflow.python.grappler import tf_optimizer
except ImportError as error:
    raise ImportError(
        f"sparsel_tensorflow needs TensorFlow ({error}): pip install 'tensorflow-cpu==2.22.*'"
    ) from error


def _load() -> ModuleType:
    try:
        built_for = (DIRECTORY / "tensorflow_version.txt").read_text().strip()
    except FileNotFoundError as error:
        raise ImportError(
            f"sparsel_tensorflow has no library in {DIRECTORY}: run `make build-tensorflow` in a "
            f"checkout, or {REBUILD}"
        ) from error
    if built_for != tf.__version__:
        raise ImportError(
            f"sparsel_tensorflow was built for TensorFlow {built_for}, but this is "
            f"{tf.__version__}: install TensorFlow {built_for}, or {REBUILD}"
        )
    try:
        module: ModuleType = tf.load_op_library(_PATH)
    except tf.errors.OpError as error:
        raise ImportError(
            f"sparsel_tensorflow does not load into this build of TensorFlow {tf.__version__} "
            f"({error.message}): {REBUILD}"
        ) from error
    return module


ops = _load()
library = ctypes.CDLL(_PATH)
library.sparsel_instruction_set.restype = ctypes.c_char_p
library.sparsel_tensorflow_start.restype = ctypes.c_bool
library.sparsel_tensorflow_has_cpu_optimizer.restype = ctypes.c_bool
library.sparsel_tensorflow_optimizes_cpu.restype = ctypes.c_bool


def disabled() -> bool:
    setting = os.environ.get("SPARSEL_DISABLE") or "0"
    if setting in ("0", "1", "tensorflow"):
        return setting != "0"
    try:  # Only `sparsel` knows the other takeovers' names, and it need not be installed.
        from sparsel._takeover.settings import disabled as is_named
    except ImportError:
        print(f"sparsel_tensorflow is off, as SPARSEL_DISABLE is {setting!r}", file=sys.stderr)
        return True
    return is_named("tensorflow")


def instruction_set() -> str | None:
    """None if SPARSEL_ISA names one that cannot run."""
    name: bytes | None = library.sparsel_instruction_set()
    return name.decode() if name else None


def take_counts() -> dict[tuple[str, str], tuple[int, float]]:
    """Calls and seconds since the last time, by operator and by why TensorFlow's kernel served it.

    The reason is empty where ours did. Counting starts with the first call.
    """
    counts = {}

    @ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_int64, ctypes.c_double)
    def report(op: bytes, why: bytes, calls: int, seconds: float) -> None:
        counts[op.decode(), why.decode()] = (calls, seconds)

    library.sparsel_tensorflow_take_counts(report)
    return counts


def renew_kernels() -> list[str]:
    """Has what has already run choose its kernels and be optimized again, on its next call.

    Returns the functions that stay as they are, as their kernels hold state.
    """
    capsule = context.context()._context_handle
    if capsule is None:
        return []
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    kept: set[str] = set()
    report = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(lambda name: kept.add(name.decode()))
    handle = ctypes.c_void_p(pointer_of(capsule, b"TFE_Context"))
    library.sparsel_tensorflow_renew_kernels(handle, report)
    return sorted(kept)


def switch_on() -> None:
    """Override the stock kernels and start rewriting graphs. Calling it again does nothing."""
    if disabled() or not library.sparsel_tensorflow_start():
        return
    if library.sparsel_tensorflow_has_cpu_optimizer():
        warnings.warn(
            "sparsel_tensorflow runs its kernels but rewrites no graphs, because TensorFlow allows "
            "one graph optimizer for the CPU and another plugin (such as zentf) has its own: "
            "uninstall that plugin, or remove it from site-packages/tensorflow-plugins",
            stacklevel=2,
        )
    else:
        # TensorFlow's Python wrapper of this would also forget which devices the user has hidden.
        pywrap_tf_session.TF_LoadPluggableDeviceLibrary(_PATH)
        pywrap_tf_session.TF_LoadPluggableDeviceLibrary = _GuardedLoader()
    _spare_exported_graphs()
    renew_kernels()


def _spare_exported_graphs() -> None:
    """Freezing and converting hand the optimized graph to the program, which may save it."""
    optimize = tf_optimizer.OptimizeGraph

    @functools.wraps(optimize)
    def optimize_graph(*arguments: Any, **keywords: Any) -> Any:
        library.sparsel_tensorflow_set_exporting(True)
        try:
            return optimize(*arguments, **keywords)
        finally:
            library.sparsel_tensorflow_set_exporting(False)

    tf_optimizer.OptimizeGraph = optimize_graph


class _GuardedLoader:
    """Loads plugins as TensorFlow does, but raises where a second CPU optimizer would abort."""

    def __init__(self) -> None:
        self._load = pywrap_tf_session.TF_LoadPluggableDeviceLibrary

    def __call__(self, path: str) -> object:
        if library.sparsel_tensorflow_optimizes_cpu(os.fsencode(path)):
            raise RuntimeError(
                f"{path} holds a graph optimizer for the CPU, but TensorFlow allows only one and "
                "sparsel_tensorflow has registered its own. Load that plugin before importing "
                "sparsel_tensorflow, which then leaves graphs to it."
            )
        return self._load(path)
