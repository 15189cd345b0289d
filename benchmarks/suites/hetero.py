"""Neighbour and HGT sampling of a graph with two node types and four edge types."""

from collections.abc import Iterator
from functools import partial

from benchmarks import sampler_cases, samplers
from benchmarks.cases import ORIGINAL, Case, Group, against
from benchmarks.sampler_cases import FANOUTS, NEIGHBOR_TARGETS, on_one_thread_and_all
from benchmarks.selection import Selection

ORDER = 101
PAGE = "sampling"

_NEIGHBORS = Group("Neighbour sampling, heterogeneous", NEIGHBOR_TARGETS)
_HGT = Group("HGT sampling", (against(ORIGINAL, 3),))


def cases(selection: Selection) -> Iterator[Case]:
    for graph in sampler_cases.graphs(selection):
        for fanouts in FANOUTS:
            sampler = partial(samplers.typed_neighbors, graph, fanouts)
            yield from on_one_thread_and_all(_NEIGHBORS, str(fanouts), graph, sampler)
        yield from on_one_thread_and_all(_HGT, "hgt_sample", graph, partial(samplers.hgt, graph))
