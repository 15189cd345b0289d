"""What the sampling suites share: their graphs, contenders and numbers of threads."""

from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.harness.cases import (
    ORIGINAL,
    Case,
    Contender,
    Group,
    Process,
    Work,
    against,
    both_sides,
)
from benchmarks.harness.selection import Selection
from benchmarks.inputs.graphs import Graph
from benchmarks.suites.sampling import samplers

PYG_LIB = "pyg-lib"
FANOUTS = ([10, 10], [15, 10, 5])
BOTH_PEERS = (against(PYG_LIB), against(ORIGINAL))

Sampler = Callable[[str], Work]  # Takes the library.


def graphs(selection: Selection) -> Iterator[Graph]:
    return selection.square_graphs([*selection.catalogue.data_files, "powerlaw-20M"])


def on_one_thread_and_all(
    group: Group, operation: str, graph: Graph, sampler: Sampler
) -> Iterator[Case]:
    """pyg-lib is in the original's environment."""
    ours, original = both_sides(partial(sampler, samplers.TORCH_SPARSE))
    pyg_lib = Contender(PYG_LIB, partial(sampler, samplers.PYG_LIB), process=Process.ORIGINAL)
    peers = [{ORIGINAL: original, PYG_LIB: pyg_lib}[each.title] for each in group.comparisons]
    valid = (Contender("a valid sample", _valid),)
    for variant, threads in (("one thread", 1), ("all threads", None)):
        yield Case(group, operation, graph.name, (ours, *peers), valid, variant, threads=threads)


def _valid() -> Work:
    return Work(lambda: True)
