"""The fixed cost of a call: a product with a matrix of one entry."""

from collections.abc import Iterator

import scipy.sparse as sp

from benchmarks.harness.cases import ORIGINAL, Case, Group, against
from benchmarks.harness.selection import Selection
from benchmarks.suites.graph.products import EMBEDDING_BAG, Product

_GROUP = Group("The cost of a call", (against(EMBEDDING_BAG), against(ORIGINAL)), "list")


def cases(selection: Selection) -> Iterator[Case]:
    graph = selection.catalogue.store("one entry", sp.csr_array([[1]]))
    for width in selection.chosen_widths or [64]:
        yield Product(graph, width).case(_GROUP, "sum")
