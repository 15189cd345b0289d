"""A training step's time and memory with some tables, and with tables ten times as large."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness.cases import Case, Contender, Group, on_sparsel
from benchmarks.harness.selection import Selection
from benchmarks.inputs.workloads import Workload, even_model
from benchmarks.suites.tables.contenders import fused_module_step, torch_step

_GROUP = Group("Ten times the rows", (), "growth")


def cases(selection: Selection) -> Iterator[Case]:
    rows, batch = (10, 512) if selection.quick else (50_000, 2048)
    for size, factor in (("1x", 1), ("10x", 10)):
        workload = Workload(even_model(rows * factor, 64), batch, is_zipf=False)
        yield Case(
            _GROUP,
            f"Adagrad step, batch {batch:,}",
            even_model(rows, 64).name,
            (on_sparsel(partial(fused_module_step, workload)),),
            (Contender("nn.EmbeddingBag", partial(torch_step, workload)),),
            size,
            tolerance=1e-3,
            measures_memory=True,
        )
