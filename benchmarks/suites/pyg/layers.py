"""A whole training step of two unchanged PyG layers on a plain edge_index."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from benchmarks.harness.cases import Case, Contender, Group, Process, against, on_sparsel
from benchmarks.harness.selection import Selection
from benchmarks.suites.pyg import steps
from benchmarks.suites.pyg.steps import COMPILED, DGL, HUGE_PAGES, PYG

_SUMS = ("GCN", "GraphSAGE", "GIN", "Own layer")
_ATTENTION = ("GAT", "GATv2", "Transformer")
_OTHERS = ("GraphSAGE with max", "GINE", "RGCN", "EdgeConv", "PNA")
_EAGER = "sparsel in eager mode"
# A row of the table, its layers and their peers.
_ROWS = (
    ("Sums and means", _SUMS, (PYG, HUGE_PAGES, COMPILED, DGL)),
    ("Attention", _ATTENTION, (PYG, HUGE_PAGES, DGL)),
    ("Other layers", _OTHERS, (PYG,)),
)


def cases(selection: Selection) -> Iterator[Case]:
    names = steps.graph_names(selection, ["tolokers", "astro_ph"], "powerlaw-1M")
    graphs = list(selection.square_graphs(names))
    for width in selection.chosen_widths or [64]:
        for title, layers, peers in _ROWS:
            wanted = peers[:1] if selection.quick else peers
            group = Group(f"{title}, width {width}", tuple(map(against, wanted)), "operations")
            for layer, graph in ((layer, graph) for layer in layers for graph in graphs):
                step = partial(steps.full_batch, layer, graph, (width,) * 3)
                yield steps.case(group, layer, graph.name, step, measures_kernels=True)

    group = Group("sparsel under torch.compile", (against(_EAGER),), "operations")
    for graph in [] if selection.quick else graphs[:1]:
        for layer in (*_SUMS, *_ATTENTION):
            step = partial(steps.full_batch, layer, graph, (64,) * 3)
            eager = Contender(_EAGER, step, process=Process.SPARSEL)
            contenders = on_sparsel(partial(step, compiles=True)), eager
            checked = steps.case(replace(group, comparisons=()), layer, graph.name, step)
            yield replace(checked, group=group, contenders=contenders)
