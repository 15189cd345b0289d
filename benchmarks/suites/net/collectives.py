"""All-reduce and all-to-all, from Python beside gloo and natively beside Open MPI."""

import itertools
import shutil
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from benchmarks.harness.cases import SPARSEL, Case, Contender, Group, Process, Work, against
from benchmarks.harness.selection import Selection
from benchmarks.suites.net import hosts, jobs

ORDER = 200
PAGE = "collectives"

_GLOO, _MPI = "gloo", "Open MPI"
_OPERATIONS = ("all_reduce", "all_to_all")
_SIZES = {
    "4 B": 4,
    "4 KiB": 4 << 10,
    "64 KiB": 64 << 10,
    "1 MiB": 1 << 20,
    "8 MiB": 8 << 20,
    "64 MiB": 64 << 20,
}
_GLOO_TARGETS = {"4 KiB": 5, "1 MiB": 4, "64 MiB": 2}
_SIZES_FOR_MORE_RANKS = ("4 KiB", "1 MiB", "64 MiB")

Start = Callable[[], jobs.Job]


def cases(selection: Selection) -> Iterator[Case]:
    if selection.quick:
        yield from _beside_gloo(_group("Two ranks", _GLOO), ["4 KiB"])
        return

    for size, target in _GLOO_TARGETS.items():
        yield from _beside_gloo(_group(f"One host, {size}", _GLOO, target), [size])
    others = [size for size in _SIZES if size not in _GLOO_TARGETS]
    yield from _beside_gloo(_group("One host, other sizes", _GLOO), others)
    for ranks in (3, 4):
        group = _group(f"One host, {ranks} ranks", _GLOO)
        yield from _beside_gloo(group, _SIZES_FOR_MORE_RANKS, ranks)

    places = {"one host": False}
    if obstacle := hosts.obstacle():
        selection.note(f"TCP is left out: {obstacle}.")
    else:
        places["two namespaces"] = True
        yield from _beside_gloo(_group("TCP between namespaces", _GLOO, 1.2), _SIZES, 2, True)
    for place, on_two_hosts in places.items():
        start = partial(jobs.in_python, 2, on_two_hosts)
        group = _group("A sharded DLRM step", _GLOO)
        yield _case(group, "DLRM step", place, "dlrm 0", start, start)

    if shutil.which("mpicxx") is None:
        selection.note("Open MPI is left out: sudo apt-get install libopenmpi-dev openmpi-bin.")
        return
    yield from _beside_mpi(_group("Native, below 1 MiB", _MPI), list(_SIZES)[:3])
    yield from _beside_mpi(_group("Native, from 1 MiB", _MPI, 1), list(_SIZES)[3:])
    for ranks in (3, 4):
        yield from _beside_mpi(_group(f"Native, {ranks} ranks", _MPI), _SIZES_FOR_MORE_RANKS, ranks)


def _group(title: str, peer: str, target: float | None = None) -> Group:
    return Group(title, (against(peer, target),), layout="list")


def _beside_gloo(
    group: Group, sizes: Iterable[str], ranks: int = 2, on_two_hosts: bool = False
) -> Iterator[Case]:
    start = partial(jobs.in_python, ranks, on_two_hosts)
    return _sweep(group, sizes, f"{ranks} ranks{', TCP' * on_two_hosts}", start, start)


def _beside_mpi(group: Group, sizes: Iterable[str], ranks: int = 2) -> Iterator[Case]:
    ours, theirs = partial(jobs.native, ranks), partial(jobs.open_mpi, ranks)
    return _sweep(group, sizes, f"{ranks} native ranks", ours, theirs)


def _sweep(
    group: Group, sizes: Iterable[str], setting: str, ours: Start, theirs: Start
) -> Iterator[Case]:
    for operation, size in itertools.product(_OPERATIONS, sizes):
        order = f"{operation} {_SIZES[size]}"
        yield _case(group, f"{operation} of {size}", setting, order, ours, theirs)


def _case(group: Group, name: str, setting: str, order: str, ours: Start, theirs: Start) -> Case:
    peer = group.comparisons[0].title
    contenders = (
        Contender(SPARSEL, partial(_work, ours, f"sparsel {order}"), process=Process.SPARSEL),
        Contender(peer, partial(_work, theirs, f"{peer.split()[-1]} {order}"), "", Process.SPARSEL),
    )
    reference = Contender("the ranks' own check", _all_right, process=Process.SPARSEL)
    return Case(group, name, setting, contenders, (reference,))


def _work(start: Start, order: str) -> Work:
    job = start()
    answers = [job.ask(order)]  # The first fills the buffers.

    def call() -> np.ndarray:
        answers[0] = job.ask(order)
        return np.array([float(answers[0][1])])

    return Work(call, seconds=lambda: answers[0][0])


def _all_right() -> Work:
    return Work(lambda: np.ones(1))
