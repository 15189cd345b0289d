"""The counters behind `sparsel run --profile`, and the table that ends the run.

Each process maps one small file per table row. The counts therefore survive however a worker
ends, and the first process adds them all up when it exits. TensorFlow's graph optimizer appends
what it did to one more file.
"""

import atexit
import functools
import json
import mmap
import os
import shutil
import struct
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from sparsel import _imports

_VARIABLE = "_SPARSEL_PROFILE"  # "<id of the reporting process>:<directory of counters>"
_REWRITES_VARIABLE = "_SPARSEL_REWRITE_REPORT"
_REWRITES = "rewrites.tsv"  # rewrite, node, why it held back
_COUNTERS = struct.Struct("dd")  # calls, seconds
_reporter, _, _directory = os.environ.get(_VARIABLE, "").partition(":")

_Row = tuple[str, str, str]  # operator, served by, why


def request() -> None:
    """Profile the program that this process is about to become."""
    directory = tempfile.mkdtemp(prefix="sparsel-profile-")
    os.environ[_VARIABLE] = f"{os.getpid()}:{directory}"
    os.environ[_REWRITES_VARIABLE] = os.path.join(directory, _REWRITES)


def start() -> None:
    """Start counting in this process, if the run is profiled."""
    if _directory:
        os.register_at_fork(after_in_child=_counters.cache_clear)
        _imports.when_imported("sparsel._ops", lambda module: module.time_kernels(count_kernel))
        atexit.register(_report)


def is_on() -> bool:
    return bool(_directory)


def count_original(operator: str, why: str, seconds: float) -> None:
    _count((operator, "original", why), seconds)


def note(text: str) -> None:
    """Print `text` once under the table."""
    _count(("", "", text), 0.0)


def count_kernel(operator: str, backend: str, seconds: float) -> None:
    _count((operator, "sparsel", f"{backend} back end"), seconds)


def count_calls(operator: str, served_by: str, why: str, calls: int, seconds: float) -> None:
    _count((operator, served_by, why), seconds, calls)


def _count(row: _Row, seconds: float, calls: int = 1) -> None:
    if _directory:
        counters = _counters(row)
        counters[0] += calls
        counters[1] += seconds


@functools.cache
def _counters(row: _Row) -> "memoryview[float]":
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
    totals: defaultdict[_Row, list[float]] = defaultdict(lambda: [0.0, 0.0])
    rewrites: list[str] = []
    for path in Path(_directory).iterdir():
        if path.name == _REWRITES:
            rewrites = _format_rewrites(path.read_text(errors="replace").splitlines())
        elif content := path.read_bytes():  # Empty if its process died while creating it.
            calls, seconds = _COUNTERS.unpack_from(content)
            total = totals[tuple(json.loads(content[_COUNTERS.size :]))]
            total[0] += calls
            total[1] += seconds
    shutil.rmtree(_directory, ignore_errors=True)
    print("\nsparsel profile", *_format(totals), *rewrites, sep="\n", file=sys.stderr)


def _format(totals: dict[_Row, list[float]]) -> list[str]:
    notes = sorted(why for operator, _, why in totals if not operator)
    rows = sorted((row for row in totals if row[0]), key=lambda row: -totals[row][1])
    if not rows:
        return [
            "No call reached sparsel. `sparsel info` lists what it takes over. PyG layers need a "
            "SparseTensor or a CSR tensor in place of edge_index.",
            *notes,
        ]
    width = max(len("operator"), *(len(operator) for operator, _, _ in rows))
    lines = [f"{'operator':<{width}}  {'calls':>9}  {'time (ms)':>11}  served by  why"]
    for operator, server, why in rows:
        calls, seconds = totals[operator, server, why]
        lines.append(f"{operator:<{width}}  {calls:9.0f}  {seconds * 1e3:11.1f}  {server:9}  {why}")
    return lines + notes


def _format_rewrites(records: list[str]) -> list[str]:
    """TensorFlow optimizes each graph twice, and may trace it again, so a node counts only once."""
    nodes: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for fields in (record.split("\t") for record in records):
        if len(fields) == 3:  # Otherwise its process died while writing.
            nodes[fields[0], fields[2]].add(fields[1])
    width = max(len(name) for name in ["rewrite", *(rewrite for rewrite, _ in nodes)])
    lines = ["", f"{'rewrite':<{width}}  {'nodes':>5}  outcome"]
    for (rewrite, why_not), names in sorted(nodes.items()):
        outcome = f"left alone: {why_not}" if why_not else "rewritten"
        where = min(names) + (", ..." if len(names) > 1 else "")
        lines.append(f"{rewrite:<{width}}  {len(names):5}  {outcome} (at {where})")
    return lines
