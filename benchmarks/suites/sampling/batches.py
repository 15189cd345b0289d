"""The time and peak memory of one batch of a generated graph, and of one ten times the size."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from benchmarks.harness.cases import Case, Group
from benchmarks.harness.selection import Selection
from benchmarks.suites.sampling import samplers
from benchmarks.suites.sampling.contenders import FANOUTS, on_one_thread_and_all

_GROUP = Group("One batch, from ten times the edges", (), "growth")


def cases(selection: Selection) -> Iterator[Case]:
    # A mesh's rows are all alike, so its batches keep their size. A power law's grow with its hubs.
    for name, size, graph in selection.growing_graphs(["mesh-8M"]):
        for operation, sampler in {
            f"neighbor_sample {FANOUTS[0]}": partial(samplers.neighbors, graph, FANOUTS[0]),
            "saint_subgraph": partial(samplers.subgraph, graph),
            "sample_adj": partial(samplers.sample_adj, graph),
        }.items():
            on_one_thread = next(on_one_thread_and_all(_GROUP, operation, graph, sampler))
            yield replace(on_one_thread, data=name, variant=size, measures_memory=True)
