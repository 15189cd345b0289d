"""The workloads that the suites on tables share, and how one becomes a case."""

from collections.abc import Iterator

from benchmarks.harness.cases import Case, Contender, Group
from benchmarks.harness.selection import Selection
from benchmarks.inputs.workloads import UNEVEN_MODEL, Workload, even_model

_BATCHES = (64, 1024, 8192)


def workloads(selection: Selection) -> Iterator[Workload]:
    """Model by model, as a worker keeps one module."""
    if selection.quick:
        yield Workload(even_model(100, 16), 512, is_zipf=True)
        return
    for width in selection.chosen_widths or (64, 16, 256):
        models = [even_model(500_000 * 64 // max(width, 64), width)]
        if width == 64:
            models.append(UNEVEN_MODEL)
        for model in models:
            for batch in _BATCHES if width == 64 else _BATCHES[1:2]:
                yield from (Workload(model, batch, is_zipf) for is_zipf in (False, True))


def case(
    group: Group, operation: str, work: Workload, sides: list[Contender], tolerance: float = 1e-4
) -> Case:
    """The first peer is also the reference."""
    return Case(group, operation, work.model.name, (*sides,), (sides[1],), work.ids, tolerance)
