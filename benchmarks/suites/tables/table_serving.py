"""Lookups in int8 and int4 tables, against FBGEMM as it comes and with its threads on."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.harness.cases import Case, Comparison, Group, Process, against
from benchmarks.harness.selection import Selection
from benchmarks.inputs.workloads import workloads
from benchmarks.suites.tables.contenders import FBGEMM, fbgemm_serving, with_and_without

ORDER = 102
PAGE = "tables"

_THREADED = "FBGEMM, threaded"
_GROUP = Group(
    "Serving", (against(FBGEMM, 1.7), Comparison("FBGEMM at its best", (FBGEMM, _THREADED), 1))
)


def cases(selection: Selection) -> Iterator[Case]:
    for precision in ("int8", "int4"):
        for workload in workloads(selection):
            ours, theirs = with_and_without(fbgemm_serving, workload, precision)
            threaded = replace(theirs, peer=_THREADED, process=Process.THREADED_PEERS)
            yield workload.case(_GROUP, precision, [ours, theirs, threaded], tolerance=2e-3)
