"""Neighbour and HGT sampling of a graph with two node types and four edge types."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness.cases import ORIGINAL, Case, Group, against
from benchmarks.harness.selection import Selection
from benchmarks.suites.sampling import contenders, samplers
from benchmarks.suites.sampling.contenders import BOTH_PEERS, FANOUTS, on_one_thread_and_all

_NEIGHBORS = Group("Neighbour sampling, heterogeneous", BOTH_PEERS)
_HGT = Group("HGT sampling", (against(ORIGINAL),))


def cases(selection: Selection) -> Iterator[Case]:
    for graph in contenders.graphs(selection):
        for fanouts in FANOUTS:
            sampler = partial(samplers.typed_neighbors, graph, fanouts)
            yield from on_one_thread_and_all(_NEIGHBORS, str(fanouts), graph, sampler)
        yield from on_one_thread_and_all(_HGT, "hgt_sample", graph, partial(samplers.hgt, graph))
