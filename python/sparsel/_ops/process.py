"""Keeps the native kernels safe around a fork, and lets Ctrl-C stop them."""

import ctypes
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

_OMP_PAUSE_SOFT = 1
_PF_FORKNOEXEC = 0x40

_libraries: list[ctypes.PyDLL] = []
_openmp = ctypes.CDLL(torch._C.__file__)  # Also finds the symbols of what that has loaded.
_fork = threading.local()


def load_kernels(path: Path) -> None:
    torch.ops.load_library(str(path))
    library = ctypes.PyDLL(str(path))
    library.sparsel_watch_signals(
        ctypes.py_object(interruptible.__code__), ctypes.c_ulong(threading.main_thread().ident or 0)
    )
    if _may_have_lost_threads:
        library.sparsel_use_own_threads()
    _libraries.append(library)


def interruptible(kernel: Callable[..., Any], *args: Any) -> Any:
    """Calls a kernel that changes no argument. What a signal's handler raises meanwhile ends it."""
    try:
        return kernel(*args)
    except RuntimeError:
        for library in _libraries:
            library.sparsel_raise_interrupt()
        raise


def _is_forked() -> bool:
    try:
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
    except OSError:
        return False
    return bool(int(flags) & _PF_FORKNOEXEC)


def _end_threads() -> None:
    """A child would wait for GNU OpenMP's threads, which only its parent has.

    Our kernels may be all that started them, so this also keeps torch's own working in the child.
    """
    _fork.is_safe = (
        not _may_have_lost_threads
        and hasattr(_openmp, "omp_pause_resource")
        and _openmp.omp_pause_resource(_OMP_PAUSE_SOFT, _openmp.omp_get_initial_device()) == 0
    )


def _start_child() -> None:
    global _may_have_lost_threads
    if not _fork.is_safe:
        _may_have_lost_threads = True
        for library in _libraries:
            library.sparsel_use_own_threads()


_may_have_lost_threads = _is_forked()
os.register_at_fork(before=_end_threads, after_in_child=_start_child)
