"""Neighbour sampling, alone and in an epoch of NeighborLoader."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness.cases import Case, Group
from benchmarks.harness.selection import Selection
from benchmarks.suites.sampling import contenders, samplers
from benchmarks.suites.sampling.contenders import BOTH_PEERS, FANOUTS, on_one_thread_and_all

_SAMPLING = Group("Neighbour sampling", BOTH_PEERS)
_EPOCH = Group("An epoch of NeighborLoader", BOTH_PEERS)


def cases(selection: Selection) -> Iterator[Case]:
    for graph in contenders.graphs(selection):
        for fanouts in FANOUTS:
            sampler = partial(samplers.neighbors, graph, fanouts)
            yield from on_one_thread_and_all(_SAMPLING, str(fanouts), graph, sampler)
        yield from on_one_thread_and_all(_EPOCH, "[10, 10]", graph, partial(samplers.epoch, graph))
