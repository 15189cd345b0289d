"""Neighbour sampling, walks, subgraphs and an epoch of NeighborLoader, on one thread and on all."""

from collections.abc import Callable, Iterator
from functools import partial

from benchmarks import samplers
from benchmarks.cases import ORIGINAL, Case, Contender, Group, Process, Work, against, both_sides
from benchmarks.graphs import Graph, enlarged
from benchmarks.selection import Selection

ORDER = 100
PAGE = "sampling"

_PYG_LIB = "pyg-lib"
_GENERATED = "powerlaw-20M"
_THREADS = {"one thread": 1, "all threads": None}
_FANOUTS = ([10, 10], [15, 10, 5])
_EPOCH_FEATURES = 64
_EPOCH_SEEDS = 16 * samplers.SEEDS

_NEIGHBORS = Group("Neighbour sampling", (against(_PYG_LIB, 1.3), against(ORIGINAL, 15)))
_TYPED = Group("Neighbour sampling, heterogeneous", _NEIGHBORS.comparisons)
_OTHERS = {
    Group("random_walk", (against(_PYG_LIB, 1), against(ORIGINAL, 3))): samplers.walks,
    Group("saint_subgraph", (against(_PYG_LIB, 1), against(ORIGINAL, 3))): samplers.subgraph,
    Group("sample_adj", (against(ORIGINAL, 3),)): samplers.sample_adj,
    Group("Ego networks", (against(ORIGINAL, 3),)): samplers.ego,
    Group("HGT sampling", (against(ORIGINAL, 3),)): samplers.hgt,
}
_EPOCH = Group("An epoch of NeighborLoader", (against(_PYG_LIB), against(ORIGINAL)), "list")
_GROWTH = Group("A batch from a graph ten times the size", (), layout="growth")

_Sampler = Callable[[str], Work]  # Takes the library.


def cases(selection: Selection) -> Iterator[Case]:
    for graph in selection.graphs([*selection.catalogue.data_files, _GENERATED]):
        if graph.rows != graph.columns:
            selection.note(f"{graph.name} is left out: it is not square.")
            continue
        for group, operation, sampler in _samplers(graph):
            for variant, threads in _THREADS.items():
                yield _case(group, operation, graph.name, sampler, variant, threads)

    # A mesh's rows are all alike, so its batches are of one size. A power law's grow with its hubs.
    for name in selection.graph_names(["mesh-10M", "powerlaw-2M"]):
        larger = enlarged(name, 10)
        for size, source in (("1x", name), ("10x", larger)) if larger else ():
            sampler = partial(samplers.neighbors, selection.catalogue.load(source), _FANOUTS[0])
            yield _case(_GROWTH, str(_FANOUTS[0]), name, sampler, size, threads=1)


def _samplers(graph: Graph) -> Iterator[tuple[Group, str, _Sampler]]:
    for fanouts in _FANOUTS:
        yield _NEIGHBORS, str(fanouts), partial(samplers.neighbors, graph, fanouts)
        yield _TYPED, f"{fanouts} by type", partial(samplers.typed_neighbors, graph, fanouts)
    for group, sampler in _OTHERS.items():
        yield group, sampler.__name__, partial(sampler, graph)
    yield _EPOCH, "epoch", partial(samplers.epoch, graph, _EPOCH_FEATURES, _EPOCH_SEEDS)


def _case(
    group: Group, operation: str, graph: str, sampler: _Sampler, variant: str, threads: int | None
) -> Case:
    ours, original = both_sides(partial(sampler, samplers.TORCH_SPARSE))
    pyg_lib = Contender(_PYG_LIB, partial(sampler, samplers.PYG_LIB), process=Process.ORIGINAL)
    peers = [{ORIGINAL: original, _PYG_LIB: pyg_lib}[each.title] for each in group.comparisons]
    return Case(
        group,
        operation,
        graph,
        (ours, *peers),
        references=(Contender("a valid sample", _valid),),
        variant=variant,
        threads=threads,
        measures_memory=group is _GROWTH,
    )


def _valid() -> Work:
    return Work(lambda: True)
