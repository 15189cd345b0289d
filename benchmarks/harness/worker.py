"""What runs inside a contender's process: the functions that `pool.Pool.call` sends there."""

import ctypes
import gc
import importlib
import os
import re
import statistics
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from importlib import metadata
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.harness.cases import Contender, Process, Work

# A longer call outlasts the refilling of caches and the waking of threads.
_WARM_UP_BELOW_SECONDS = 0.03

_prepared: dict[str, Work] = {}
_last_seconds: dict[str, float] = {}


class FirstCall(NamedTuple):
    finding: Any
    seconds: float
    peak_bytes: int | None


def serve(descriptor: int) -> None:
    # In a group of its own, a suspended worker is hung up by the kernel if its parent dies.
    os.setpgid(0, 0)
    warnings.filterwarnings("ignore", "Sparse (CSR|CSC|invariant)|`torch.jit")
    connection = Connection(descriptor)
    reply: tuple[Any, str | None]
    try:
        while True:
            function, arguments = connection.recv()
            try:
                reply = (function(*arguments), None)
            except Exception as error:
                first_line = str(error).strip().partition("\n")[0]
                reply = (None, f"{type(error).__name__}: {first_line}")
            connection.send(reply)
    except (EOFError, ConnectionError):
        return


def set_threads(threads: int) -> None:
    """TensorFlow keeps the number that it started with."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(threads)


def introduce(process: Process) -> dict[str, str]:
    """Makes sure that the process is the side it stands for, and describes it."""
    if process.has_tensorflow:
        return _introduce_tensorflow(process)

    import torch

    facts = {"torch": str(torch.__version__), "SciPy": metadata.version("scipy")}
    if process in (Process.PEERS, Process.THREADED_PEERS, Process.HUGE_PAGES):
        return facts
    if process is Process.SPARSEL_RUN:
        importlib.import_module("sparsel").install()

    import torch_sparse

    is_ours = hasattr(torch_sparse, "backend_name")
    if is_ours == process.is_original:
        whose = "sparsel's" if is_ours else "the original"
        raise ImportError(f"{sys.executable} imports {whose} torch_sparse")
    facts["torch_sparse"] = torch_sparse.__version__
    for found in metadata.distributions(name="torch_geometric"):
        facts["PyG"] = found.version
    if is_ours:
        facts["back end"] = torch_sparse.backend_name()
    if facts.get("back end") == "cpu":
        from sparsel import _native

        facts["instruction set"] = _native.instruction_set()
    return facts


def _introduce_tensorflow(process: Process) -> dict[str, str]:
    facts = {"TensorFlow": importlib.import_module("tensorflow").__version__}
    if process is Process.TENSORFLOW:
        plugin = importlib.import_module("sparsel_tensorflow._plugin")
        if plugin.disabled():
            raise ImportError("SPARSEL_DISABLE is set")
        facts["Keras"] = metadata.version("keras")
        facts["instruction set"] = plugin.instruction_set()
    elif process is Process.DEVICE_TENSORFLOW:
        importlib.import_module("sparsel_tensorflow").enable_device("host")
    elif process is Process.ZENTF:
        facts["zentf"] = metadata.version("zentf")
    return facts


def first_call(
    contender: Contender, inspect: Callable[[Any], Any], measures_memory: bool
) -> FirstCall:
    """Prepares a contender, calls it once, and has `inspect` look at the result."""
    if measures_memory:
        _repeat(contender.prepare(), 0)  # Modules and threads that load late are not its memory.
    work = _prepared[contender.name] = contender.prepare()
    arguments = _arguments(work)
    resident = _reset_peak_memory() if measures_memory else None
    start = time.perf_counter()
    result = work.call(*arguments)
    seconds = _last_seconds[contender.name] = _elapsed(work, start)
    peak = None if resident is None else _peak_memory() - resident
    return FirstCall(inspect(work.comparable(result)), seconds, peak)


def take_turn(name: str, seconds: float) -> float:
    """Warms a prepared contender up, then returns the median time of its calls in one turn."""
    if _last_seconds[name] < _WARM_UP_BELOW_SECONDS:
        _repeat(_prepared[name], seconds)
    _last_seconds[name] = statistics.median(_repeat(_prepared[name], seconds))
    return _last_seconds[name]


def profile(contender: Contender, seconds: float) -> tuple[float, dict[str, float]]:
    """The time of the median warm call, and the part of it in each of sparsel's kernels."""
    work, kernels = contender.prepare(), _kernel_seconds()
    _repeat(work, seconds)
    by_call = []

    def recorded_call(*arguments: Any) -> None:
        kernels.clear()
        work.call(*arguments)
        by_call.append(dict(kernels))

    times = _repeat(Work(recorded_call, work.fresh), seconds)
    median = statistics.median_low(times)
    return median, by_call[times.index(median)]


def release() -> None:
    _prepared.clear()
    _last_seconds.clear()


def _arguments(work: Work) -> tuple[Any, ...]:
    return (work.fresh(),) if work.fresh else ()


def _elapsed(work: Work, start: float) -> float:
    return work.seconds() if work.seconds else time.perf_counter() - start


def _repeat(work: Work, seconds: float) -> list[float]:
    """Calls at least once. Each time includes freeing the result."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    gc.disable()
    try:
        while not times or time.perf_counter() < deadline:
            arguments = _arguments(work)
            start = time.perf_counter()
            work.call(*arguments)
            times.append(_elapsed(work, start))
    finally:
        gc.enable()
    return times


@cache
def _kernel_seconds() -> dict[str, float]:
    """Starts the timing of kernels, and returns the running total for each."""
    from sparsel._ops import time_kernels

    totals: dict[str, float] = defaultdict(float)

    def record(operator: str, _backend: str, seconds: float) -> None:
        totals[operator] += seconds

    time_kernels(record)
    return totals


def _reset_peak_memory() -> int:
    # Freed memory that malloc still held would be reused unseen.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return _peak_memory()


def _peak_memory() -> int:
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024
