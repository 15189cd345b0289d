"""Neighbour sampling, alone and in an epoch of NeighborLoader."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness.cases import ORIGINAL, Case, Group, against
from benchmarks.harness.selection import Selection
from benchmarks.suites.sampling import contenders, samplers
from benchmarks.suites.sampling.contenders import (
    FANOUTS,
    NEIGHBOR_TARGETS,
    PYG_LIB,
    on_one_thread_and_all,
)

ORDER = 100
PAGE = "sampling"

_SAMPLING = Group("Neighbour sampling", NEIGHBOR_TARGETS)
_EPOCH = Group("An epoch of NeighborLoader", (against(PYG_LIB), against(ORIGINAL)), layout="list")


def cases(selection: Selection) -> Iterator[Case]:
    for graph in contenders.graphs(selection):
        for fanouts in FANOUTS:
            sampler = partial(samplers.neighbors, graph, fanouts)
            yield from on_one_thread_and_all(_SAMPLING, str(fanouts), graph, sampler)
        yield from on_one_thread_and_all(_EPOCH, "[10, 10]", graph, partial(samplers.epoch, graph))
