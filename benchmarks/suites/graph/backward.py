"""SpMM forward, then the gradients of the values and of the dense operand."""

from collections.abc import Iterator

from benchmarks.harness.cases import ORIGINAL, Case, Group, against
from benchmarks.harness.selection import Selection
from benchmarks.suites.graph.products import Product

_GROUP = Group("SpMM with both gradients", (against(ORIGINAL),), "operations")
_WIDTHS = {"sum": (1, 16, 64, 512), "mean": (33, 128), "max": (16, 128)}
_MAX_WORK = 70 * 10**6


def cases(selection: Selection) -> Iterator[Case]:
    for graph in selection.graphs():
        for reduce, widths in _WIDTHS.items():
            for width in selection.widths(graph, widths, _MAX_WORK):
                yield Product(graph, width, reduce, gradients=True).case(_GROUP, reduce)
