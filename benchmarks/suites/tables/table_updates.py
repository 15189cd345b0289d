"""A lookup and its fused update, against FBGEMM and against torch.nn."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness.cases import Case, Contender, Group, against, on_sparsel
from benchmarks.harness.selection import Selection
from benchmarks.suites.tables.cases import case, workloads
from benchmarks.suites.tables.contenders import (
    FBGEMM,
    fbgemm_step,
    fused_module_step,
    torch_step,
    with_and_without,
)

_TORCH = "nn.EmbeddingBag"
_IN_BACKWARD = "update_in_backward"
_ROWWISE = Group("Lookup and update, row-wise Adagrad", (against(FBGEMM),))
_ELEMENTWISE = Group("Lookup and update, SGD and Adagrad", (against(FBGEMM),), "operations")
_MODULE = Group(
    "Lookup and update, Adagrad in sparsel.nn", (against(_TORCH), against(_IN_BACKWARD))
)
_TOLERANCE = 1e-3  # A popular row's gradient is a float32 sum of up to 15,000 terms.


def cases(selection: Selection) -> Iterator[Case]:
    for group, name, optimizer in (
        (_ROWWISE, "row-wise", "EXACT_ROWWISE_ADAGRAD"),
        (_ELEMENTWISE, "SGD", "EXACT_SGD"),
        (_ELEMENTWISE, "Adagrad", "EXACT_ADAGRAD"),
    ):
        for workload in workloads(selection):
            contenders = with_and_without(fbgemm_step, workload, "fp32", optimizer)
            yield case(group, name, workload, contenders, _TOLERANCE)
    for workload in workloads(selection):
        ours = on_sparsel(partial(fused_module_step, workload))
        theirs = Contender(_TORCH, partial(torch_step, workload))
        in_backward = Contender(_IN_BACKWARD, partial(fused_module_step, workload, True))
        yield case(_MODULE, "sparsel.nn", workload, [ours, theirs, in_backward], _TOLERANCE)
