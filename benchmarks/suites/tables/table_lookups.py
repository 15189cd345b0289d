"""Lookups in float32 and float16 tables, against FBGEMM."""

from collections.abc import Iterator

from benchmarks.harness import bandwidth
from benchmarks.harness.cases import Case, Group, against
from benchmarks.harness.selection import Selection
from benchmarks.inputs.workloads import workloads
from benchmarks.suites.tables.contenders import FBGEMM, fbgemm_lookup, with_and_without

ORDER = 100
PAGE = "tables"

_GROUP = Group("Forward", (against(FBGEMM, 1.1), against(bandwidth.READ)))


def cases(selection: Selection) -> Iterator[Case]:
    for precision, element_bytes in (("fp32", 4), ("fp16", 2)):
        for workload in workloads(selection):
            model = workload.model
            result_bytes = workload.batch * len(model.rows) * model.width * 4
            moved = workload.lookups * (model.width * element_bytes + 8) + result_bytes
            contenders = with_and_without(fbgemm_lookup, workload, precision)
            yield workload.case(_GROUP, precision, [*contenders, bandwidth.read(moved)])
