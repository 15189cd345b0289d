"""SpMM min and max in float32, and sum in float16 and bfloat16."""

from collections.abc import Iterator

from benchmarks.harness.cases import ORIGINAL, Case, Comparison, Group, against
from benchmarks.harness.selection import Selection
from benchmarks.suites.graph.products import EMBEDDING_BAG, TORCH_MM, Product

_GROUP = Group(
    "SpMM min, max and half types",
    (
        against(ORIGINAL),
        Comparison("the faster of torch.sparse.mm and embedding_bag", (TORCH_MM, EMBEDDING_BAG)),
    ),
    "operations",
)
# Without values, as PyG aggregates, a max is also what embedding_bag's max mode computes.
_OPERATIONS = {
    "min": ("min", "float32", True, (16, 33, 128)),
    "max, no values": ("max", "float32", False, (1, 64, 512)),
    "sum, fp16": ("sum", "float16", True, (1, 64, 128)),
    "sum, bf16": ("sum", "bfloat16", True, (16, 33, 512)),
}
_MAX_WORK = 70 * 10**6


def cases(selection: Selection) -> Iterator[Case]:
    for graph in selection.graphs():
        for operation, (reduce, dtype, has_value, widths) in _OPERATIONS.items():
            for width in selection.widths(graph, widths, _MAX_WORK):
                yield Product(graph, width, reduce, dtype, has_value).case(_GROUP, operation)
