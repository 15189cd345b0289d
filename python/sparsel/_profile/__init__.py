"""The counters behind `sparsel run --profile`, and the table that ends the run.

Each process maps one small file per table row. The counts therefore survive however a worker
ends, and the first process adds them all up when it exits. TensorFlow's graph optimizer appends
what it did to one more file.
"""

import atexit
import contextlib
import functools
import json
import mmap
import os
import shutil
import struct
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from sparsel import _imports

from . import callers, report
from .report import Row

_VARIABLE = "_SPARSEL_PROFILE"  # "<id of the reporting process>:<directory of counters>"
_REWRITES_VARIABLE = "_SPARSEL_REWRITE_REPORT"
_REWRITES = "rewrites.tsv"  # rewrite, node, why it held back
_COUNTERS = struct.Struct("dd")  # calls, seconds
_reporter, _, _directory = os.environ.get(_VARIABLE, "").partition(":")

# Its two counters are the times of a process's first and last call.
_CLOCK = Row("", "clock", "")
_started = 0.0


class _Thread(threading.local):
    counted = 0.0
    is_writing = False
    leaving: Row | None = None


_thread = _Thread()


def request() -> None:
    """Profile the program that this process is about to become."""
    directory = tempfile.mkdtemp(prefix="sparsel-profile-")
    os.environ[_VARIABLE] = f"{os.getpid()}:{directory}"
    os.environ[_REWRITES_VARIABLE] = os.path.join(directory, _REWRITES)


def start() -> None:
    """Start counting in this process, if the run is profiled."""
    if _directory:
        _start_clock()
        os.register_at_fork(after_in_child=_start_clock)
        _imports.when_imported(
            "sparsel._ops", lambda module: module.time_kernels(count_kernel, note)
        )
        atexit.register(_report)


def _start_clock() -> None:
    global _started
    _started = time.perf_counter()
    _counters.cache_clear()


def is_on() -> bool:
    return bool(_directory)


def note(text: str) -> None:
    """Print `text` once under the table."""
    if _directory:
        _counters(Row("", "", text))


def count_kernel(kernel: str, backend: str, seconds: float) -> None:
    if _directory and not _thread.is_writing:
        name, frame = callers.operation(kernel)
        count(Row(name, "sparsel", f"{backend} back end"), seconds, callers.is_first_sight(frame))


def count_original(operation: str, why: str, seconds: float) -> None:
    if _directory:
        count(Row(operation, "original", why, callers.users_line()), seconds)


@contextlib.contextmanager
def left_to_original(why: str, with_kernels: bool = False) -> Iterator[Row]:
    """Counts the time inside, less what other rows have counted. It may take our kernels' too."""
    row = Row(callers.operation()[0], "original", why, callers.users_line())
    was_writing, _thread.is_writing = _thread.is_writing, with_kernels
    outer, _thread.leaving = _thread.leaving, row
    counted, start = _thread.counted, time.perf_counter()
    try:
        yield row
    finally:
        _thread.is_writing, _thread.leaving = was_writing, outer
        seconds = max(time.perf_counter() - start - (_thread.counted - counted), 0.0)
        count(row, seconds, row != outer)  # Torch's `mm` comes back as an `addmm`.


def count_calls(operation: str, served_by: str, why: str, calls: int, seconds: float) -> None:
    """For calls that were counted elsewhere, at times that are not known."""
    if _directory:
        _counters(_CLOCK)[0] = 1e-9
        count(Row(operation, served_by, why), seconds, calls)


def count(row: Row, seconds: float, calls: int = 1) -> None:
    if not _directory:
        return
    counters, clock = _counters(row), _counters(_CLOCK)
    counters[0] += calls
    counters[1] += seconds
    _thread.counted += seconds
    clock[1] = time.perf_counter() - _started
    clock[0] = clock[0] or max(clock[1] - seconds, 1e-9)


@functools.cache
def _counters(row: Row) -> "memoryview[float]":
    try:
        with tempfile.NamedTemporaryFile(dir=_directory, delete=False) as file:
            file.write(bytes(_COUNTERS.size) + json.dumps(row).encode())
            file.flush()
            return memoryview(mmap.mmap(file.fileno(), _COUNTERS.size)).cast("d")
    except FileNotFoundError:  # This process has outlived the one that reports.
        return memoryview(bytearray(_COUNTERS.size)).cast("d")


def _report() -> None:
    if str(os.getpid()) != _reporter:
        return
    if (clock := _counters(_CLOCK))[0]:
        clock[1] = time.perf_counter() - _started
    totals: defaultdict[Row, list[float]] = defaultdict(lambda: [0.0, 0.0])
    rewrites: list[str] = []
    processes = 0
    for path in Path(_directory).iterdir():
        if path.name == _REWRITES:
            rewrites = report.rewrite_lines(path.read_text(errors="replace").splitlines())
        elif content := path.read_bytes():  # Empty if its process died while creating it.
            calls, seconds = _COUNTERS.unpack_from(content)
            row = Row(*json.loads(content[_COUNTERS.size :]))
            totals[row][0] += calls
            totals[row][1] += seconds
            processes += row == _CLOCK and calls > 0
    shutil.rmtree(_directory, ignore_errors=True)
    starting, seconds = totals.pop(_CLOCK, (0.0, 0.0))
    spent = report.Spent(seconds or time.perf_counter() - _started, starting, processes)
    print("\nsparsel profile", *report.lines(totals, spent), *rewrites, sep="\n", file=sys.stderr)
