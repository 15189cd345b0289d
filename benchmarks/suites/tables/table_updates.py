"""A lookup and its fused update, against FBGEMM and against torch.nn."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness.cases import SPARSEL, Case, Contender, Group, Process, against
from benchmarks.harness.selection import Selection
from benchmarks.inputs.workloads import workloads
from benchmarks.suites.tables.contenders import (
    FBGEMM,
    fbgemm_step,
    fused_module_step,
    torch_step,
    with_and_without,
)

ORDER = 101
PAGE = "tables"

_TORCH = "nn.EmbeddingBag"
_ROWWISE = Group("Forward and update, row-wise Adagrad", (against(FBGEMM, 1.3),))
_ELEMENTWISE = Group("Forward and update, SGD and Adagrad", (against(FBGEMM, 3),))
_MODULE = Group("Forward and update, Adagrad in sparsel.nn", (against(_TORCH, 12),))
_TOLERANCE = 1e-3  # A popular row's gradient is a float32 sum of up to 15,000 terms.


def cases(selection: Selection) -> Iterator[Case]:
    for group, name, optimizer in (
        (_ROWWISE, "row-wise", "EXACT_ROWWISE_ADAGRAD"),
        (_ELEMENTWISE, "SGD", "EXACT_SGD"),
        (_ELEMENTWISE, "Adagrad", "EXACT_ADAGRAD"),
    ):
        for workload in workloads(selection):
            contenders = with_and_without(fbgemm_step, workload, "fp32", optimizer)
            yield workload.case(group, name, contenders, _TOLERANCE)
    for workload in workloads(selection):
        ours = Contender(SPARSEL, partial(fused_module_step, workload), process=Process.SPARSEL)
        theirs = Contender(_TORCH, partial(torch_step, workload))
        yield workload.case(_MODULE, "sparsel.nn", [ours, theirs], _TOLERANCE)
