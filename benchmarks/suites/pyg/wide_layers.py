"""The same step at width 256, where the dense layers take most of what remains."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness.cases import Case, Group, against
from benchmarks.harness.selection import Selection
from benchmarks.suites.pyg import steps


def cases(selection: Selection) -> Iterator[Case]:
    peers = (steps.PYG,) if selection.quick else (steps.PYG, steps.DGL)
    group = Group("Width 256", tuple(map(against, peers)), "operations")
    names = steps.graph_names(selection, ["tolokers", "astro_ph"], "powerlaw-1M")
    for graph in selection.square_graphs(names):
        for layer in ("GCN",) if selection.quick else ("GCN", "GraphSAGE", "GIN", "GAT"):
            step = partial(steps.full_batch, layer, graph, (256,) * 3)
            yield steps.case(group, layer, graph.name, step)
