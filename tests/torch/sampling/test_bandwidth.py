"""Reverse Cuthill-McKee."""

import torch
from hypothesis import given
from scipy.sparse.csgraph import reverse_cuthill_mckee

from tests.torch.sampling.graphs import matrix, seeded_graphs


@given(seeded_graphs())
def test_the_order_is_a_reversed_search_by_rising_degree(graph):
    source = matrix(graph[0][:400], width=1800)[:, : len(graph[0][:400])].to_symmetric()
    rowptr, col = (part.tolist() for part in source.csr()[:2])
    rows = [col[rowptr[node] : rowptr[node + 1]] for node in range(source.size(0))]

    def by_degree(nodes):
        return sorted(nodes, key=lambda node: len(rows[node]) + (node in rows[node]))

    order = {}
    for start in by_degree(range(len(rows))):
        queue = [] if start in order else [start]
        for node in queue:
            queue += by_degree(v for v in rows[node] if v not in queue)
        order |= dict.fromkeys(queue)
    assert source.reverse_cuthill_mckee(True)[1].tolist() == list(order)[::-1]


def test_a_shuffled_grid_gets_as_narrow_as_with_scipy():
    side = 30
    rows = [[v - 1] * (v % side > 0) + [v - side] * (v >= side) for v in range(side * side)]
    grid = matrix(rows).to_symmetric().permute(torch.randperm(side * side))
    theirs = torch.tensor(reverse_cuthill_mckee(grid.to_scipy("csr"), True).copy())
    assert grid.reverse_cuthill_mckee()[0].bandwidth() == grid.permute(theirs).bandwidth() == side
