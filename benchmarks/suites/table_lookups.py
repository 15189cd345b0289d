"""Lookups in float32 and float16 tables, against FBGEMM."""

from collections.abc import Iterator

from benchmarks import bandwidth
from benchmarks.cases import Case, Group, against
from benchmarks.embeddings.contenders import FBGEMM, fbgemm_lookup, with_and_without
from benchmarks.embeddings.workloads import workloads
from benchmarks.selection import Selection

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
