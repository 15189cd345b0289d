"""The peak memory of a training step on an edge_index, and its growth with the edges."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from benchmarks.harness.cases import Case, Group, against
from benchmarks.harness.selection import Selection
from benchmarks.suites.pyg import steps

_MEMORY = Group("Peak memory of a step", (against(steps.PYG),), "memory")
_GROWTH = Group("A step on ten times the edges", (), "growth")
_LAYERS = ("GCN", "GraphSAGE", "GIN", "Own layer", "GAT", "GATv2", "Transformer")


def cases(selection: Selection) -> Iterator[Case]:
    widths = ((*selection.chosen_widths, 64)[0],) * 3
    default = steps.graph_names(selection, ["tolokers"], "powerlaw-1M")[:1]
    for graph in selection.square_graphs(default):
        for layer in _LAYERS[:1] if selection.quick else _LAYERS:
            case = steps.case(
                _MEMORY, layer, graph.name, partial(steps.full_batch, layer, graph, widths)
            )
            yield replace(case, measures_time=False, measures_memory=True)
    for name, size, graph in selection.growing_graphs(["powerlaw-400k"]):
        for layer in ("GCN", "GAT"):
            case = steps.case(_GROWTH, layer, name, partial(steps.full_batch, layer, graph, widths))
            yield replace(case, variant=size, measures_memory=True)
