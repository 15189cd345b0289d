"""Lookups in float32 and float16 tables, against FBGEMM."""

from collections.abc import Iterator

from benchmarks.harness import bandwidth
from benchmarks.harness.cases import Case, Group, against
from benchmarks.harness.selection import Selection
from benchmarks.suites.tables.cases import case, workloads
from benchmarks.suites.tables.contenders import FBGEMM, fbgemm_lookup, with_and_without

_GROUP = Group("Lookup, float32 and float16", (against(FBGEMM), bandwidth.AGAINST_READ))


def cases(selection: Selection) -> Iterator[Case]:
    for precision, element_bytes in (("fp32", 4), ("fp16", 2)):
        for workload in workloads(selection):
            model = workload.model
            result_bytes = workload.batch * len(model.rows) * model.width * 4
            moved = workload.lookups * (model.width * element_bytes + 8) + result_bytes
            contenders = with_and_without(fbgemm_lookup, workload, precision)
            yield case(_GROUP, precision, workload, [*contenders, bandwidth.read(moved)])
