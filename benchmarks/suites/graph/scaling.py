"""sparsel's time and peak memory on a generated graph, and on one ten times the size."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.harness.cases import Case, Group
from benchmarks.harness.selection import Selection
from benchmarks.suites.graph import structure
from benchmarks.suites.graph.products import Product

_GROUP = Group("Ten times the entries", (), "growth")


def cases(selection: Selection) -> Iterator[Case]:
    for name, size, graph in selection.growing_graphs(["powerlaw-1M", "powerlaw-4M", "mesh-1M"]):
        found = [structure.case(_GROUP, task, graph) for task in ("coalesce", "transpose")]
        for width in selection.chosen_widths or [32]:
            found += [
                Product(graph, width).case(_GROUP, f"sum, width {width}"),
                Product(graph, width, gradients=True).case(
                    _GROUP, f"sum with gradients, width {width}"
                ),
            ]
        for case in found:
            ours = case.contenders[:1]
            yield replace(case, data=name, variant=size, contenders=ours, measures_memory=True)
