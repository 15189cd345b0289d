"""Lookups in int8 and int4 tables, against FBGEMM as it comes and with its threads on."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.harness.cases import Case, Comparison, Group, Process, against
from benchmarks.harness.selection import Selection
from benchmarks.suites.tables.cases import case, workloads
from benchmarks.suites.tables.contenders import FBGEMM, fbgemm_serving, with_and_without

_THREADED = "FBGEMM, threaded"
_GROUP = Group(
    "Quantized lookup",
    (against(FBGEMM), Comparison("FBGEMM, threaded where that is faster", (FBGEMM, _THREADED))),
    "operations",
)


def cases(selection: Selection) -> Iterator[Case]:
    for precision in ("int8", "int4"):
        for workload in workloads(selection):
            ours, theirs = with_and_without(fbgemm_serving, workload, precision)
            threaded = replace(theirs, peer=_THREADED, process=Process.THREADED_PEERS)
            yield case(_GROUP, precision, workload, [ours, theirs, threaded], tolerance=2e-3)
