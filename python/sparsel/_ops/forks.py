"""Keeps the native kernels' threads working around a fork."""

import ctypes
import os
import threading
from collections.abc import Callable
from pathlib import Path

import torch

_OMP_PAUSE_SOFT = 1
_PF_FORKNOEXEC = 0x40

_remedies: list[Callable[[], None]] = []
_openmp = ctypes.CDLL(torch._C.__file__)  # Also finds the symbols of what that has loaded.
_fork = threading.local()


def when_threads_are_lost(remedy: Callable[[], None]) -> None:
    """Calls `remedy` in each process in which torch's threads might be those of its parent."""
    _remedies.append(remedy)
    if _may_have_lost_threads:
        remedy()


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
        for remedy in _remedies:
            remedy()


_may_have_lost_threads = _is_forked()
os.register_at_fork(before=_end_threads, after_in_child=_start_child)
