"""Random walks, induced subgraphs, sample_adj and ego networks."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness.cases import ORIGINAL, Case, Group, against
from benchmarks.harness.selection import Selection
from benchmarks.suites.sampling import contenders, samplers
from benchmarks.suites.sampling.contenders import BOTH_PEERS, on_one_thread_and_all

_ORIGINAL = (against(ORIGINAL),)
_SAMPLERS = {
    Group("random_walk", BOTH_PEERS): samplers.walks,
    Group("saint_subgraph", BOTH_PEERS): samplers.subgraph,
    Group("sample_adj", _ORIGINAL): samplers.sample_adj,
    Group("ego_k_hop_sample_adj", _ORIGINAL): samplers.ego,
}


def cases(selection: Selection) -> Iterator[Case]:
    for graph in contenders.graphs(selection):
        for group, sampler in _SAMPLERS.items():
            yield from on_one_thread_and_all(group, group.title, graph, partial(sampler, graph))
