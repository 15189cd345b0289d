"""Peak memory of SpMM beside its peers."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.harness.cases import ORIGINAL, Case, Group, against
from benchmarks.harness.selection import Selection
from benchmarks.suites.graph.products import EMBEDDING_BAG, SCIPY, TORCH_MM, Product

_GROUP = Group(
    "Peak memory of SpMM",
    tuple(against(peer) for peer in (ORIGINAL, TORCH_MM, EMBEDDING_BAG, SCIPY)),
    "memory",
)


def cases(selection: Selection) -> Iterator[Case]:
    for graph in selection.graphs(["powerlaw-1M"]):
        for width in selection.chosen_widths or [64]:
            selection.note(
                f"On {graph.name} at width {width}, the output takes "
                f"{graph.rows * width * 4 / 1e6:.1f} MB, and a tensor of entries times width "
                f"would take {graph.entries * width * 4 / 1e6:.1f} MB."
            )
            for operation, product in {
                "sum": Product(graph, width),
                "max, no values": Product(graph, width, "max", has_value=False),
                "sum with gradients": Product(graph, width, gradients=True),
                "max with gradients": Product(graph, width, "max", gradients=True),
            }.items():
                case = product.case(_GROUP, operation)
                yield replace(case, measures_time=False, measures_memory=True)
