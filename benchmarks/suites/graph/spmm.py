"""SpMM sum and mean in float32."""

from collections.abc import Iterator

from benchmarks.harness.cases import ORIGINAL, Case, Group, against
from benchmarks.harness.selection import Selection
from benchmarks.suites.graph.products import EMBEDDING_BAG, SCIPY, TORCH_MM, Product

_GROUP = Group(
    "SpMM sum and mean, float32",
    (against(ORIGINAL), against(TORCH_MM), against(EMBEDDING_BAG), against(SCIPY)),
)
_WIDTHS = {"sum": (1, 16, 33, 64, 128, 512), "mean": (16, 128)}
_MAX_WORK = 270 * 10**6


def cases(selection: Selection) -> Iterator[Case]:
    for graph in selection.graphs():
        for reduce, widths in _WIDTHS.items():
            for width in selection.widths(graph, widths, _MAX_WORK):
                yield Product(graph, width, reduce).case(_GROUP, reduce)
