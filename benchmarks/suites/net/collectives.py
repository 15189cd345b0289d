"""All-reduce and all-to-all, from Python beside gloo and from C++ beside Open MPI."""

import itertools
import shutil
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from benchmarks.harness.cases import Case, Contender, Group, Process, Work, against, on_sparsel
from benchmarks.harness.selection import Selection
from benchmarks.suites.net import hosts, jobs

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
_SIZES_FOR_MORE_RANKS = ("4 KiB", "1 MiB", "64 MiB")

Start = Callable[[], jobs.Job]


def cases(selection: Selection) -> Iterator[Case]:
    two_ranks = Group("2 ranks on one host", (against(_GLOO),), "list")
    yield from _beside_gloo(two_ranks, ["4 KiB"] if selection.quick else _SIZES)
    if selection.quick:
        return
    for ranks in (3, 4):
        group = _group(f"{ranks} ranks on one host", _GLOO)
        yield from _beside_gloo(group, _SIZES_FOR_MORE_RANKS, ranks)

    places = {"one host": False}
    if obstacle := hosts.obstacle():
        selection.note(f"TCP is left out: {obstacle}.")
    else:
        places["two namespaces"] = True
        yield from _beside_gloo(_group("2 ranks over TCP", _GLOO), _SIZES, 2, True)
    for place, on_two_hosts in places.items():
        start = partial(jobs.in_python, 2, on_two_hosts)
        group = Group("Sharded training", (against(_GLOO),), "list")
        yield _case(group, "DLRM step", place, "dlrm 0", start, start)

    if shutil.which("mpicxx") is None:
        selection.note("Open MPI is left out: sudo apt-get install libopenmpi-dev openmpi-bin.")
        return
    yield from _beside_mpi(_group("C++, 2 ranks, below 1 MiB", _MPI), list(_SIZES)[:3])
    yield from _beside_mpi(_group("C++, 2 ranks, from 1 MiB", _MPI), list(_SIZES)[3:])
    for ranks in (3, 4):
        yield from _beside_mpi(_group(f"C++, {ranks} ranks", _MPI), _SIZES_FOR_MORE_RANKS, ranks)


def _group(title: str, peer: str) -> Group:
    return Group(title, (against(peer),))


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
        on_sparsel(partial(_work, ours, f"sparsel {order}")),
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
