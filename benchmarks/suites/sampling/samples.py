"""Inputs for the samplers, and checks of their results.

Two libraries never draw the same sample. So a result is checked for what holds of every right one.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from benchmarks.inputs.graphs import Graph

EdgeType = tuple[str, str, str]


class Adjacency(NamedTuple):
    """Row i lists the neighbours of node i."""

    ptr: Tensor
    ids: Tensor

    @staticmethod
    def from_pattern(pattern: sp.csr_array) -> "Adjacency":
        arrays = pattern.indptr, pattern.indices
        return Adjacency(*(torch.tensor(array, dtype=torch.int64) for array in arrays))

    def degrees(self, nodes: Tensor) -> Tensor:
        return self.ptr[nodes + 1] - self.ptr[nodes]

    def holds(self, owners: Tensor, neighbors: Tensor, edges: Tensor) -> bool:
        """Whether each edge joins these nodes."""
        in_row = (self.ptr[owners] <= edges) & (edges < self.ptr[owners + 1])
        return bool(in_row.all()) and torch.equal(self.ids[edges], neighbors)


Typed = Mapping[EdgeType, Adjacency]
PLAIN = ("node", "to", "node")


@lru_cache(maxsize=1)
def pattern(graph: Graph) -> sp.csr_array:
    """A node without neighbours gets a loop, since the original's walks would leave the graph."""
    found = graph.pattern()
    return sp.csr_array(found + sp.diags_array(np.diff(found.indptr) == 0, dtype=bool))


@lru_cache(maxsize=1)
def plain(graph: Graph) -> Adjacency:
    return Adjacency.from_pattern(pattern(graph))


@lru_cache(maxsize=1)
def typed(graph: Graph) -> Typed:
    """Even and odd nodes are two node types, which makes four edge types."""
    kinds = {"even": slice(0, None, 2), "odd": slice(1, None, 2)}
    return {
        (source, "to", target): Adjacency.from_pattern(pattern(graph)[rows, columns])
        for target, rows in kinds.items()
        for source, columns in kinds.items()
    }


def batches(nodes: int, size: int) -> list[Tensor]:
    """Sets of distinct seeds. Calls take them in turn, so that none finds its rows in the cache."""
    random = np.random.default_rng(0)
    return [torch.tensor(random.choice(nodes, min(size, nodes), replace=False)) for _ in range(64)]


def is_distinct(ids: Tensor) -> bool:
    return len(np.unique(ids.numpy())) == len(ids)


def is_neighbor_sample(
    graph: Typed,
    seeds: Mapping[str, Tensor],
    fanouts: Sequence[int],
    nodes: Mapping[str, Tensor],
    edges: Mapping[EdgeType, Sequence[Tensor]],
) -> bool:
    """Each node of each hop has drawn as many distinct edges as it should, and no other has any.

    `edges` holds the sources' positions, the targets' positions and the edges' ids.
    """
    right = is_subgraph(graph, seeds, nodes, edges)
    first, last = dict.fromkeys(nodes, 0), {kind: len(seeds.get(kind, ())) for kind in nodes}
    for fanout in (*fanouts, 0):
        reached = dict(last)
        for (source, kind, target), (row, col, _) in edges.items():
            hop = slice(first[target], last[target])
            expected = graph[source, kind, target].degrees(nodes[target][hop]).clamp(max=fanout)
            right &= torch.equal(col.bincount(minlength=hop.stop)[hop], expected)
            found = row[col < hop.stop].numpy()
            reached[source] = max(reached[source], int(found.max(initial=-1)) + 1)
        first, last = last, reached
    return right and last == {kind: len(ids) for kind, ids in nodes.items()}


def is_subgraph(
    graph: Typed,
    seeds: Mapping[str, Tensor],
    nodes: Mapping[str, Tensor],
    edges: Mapping[EdgeType, Sequence[Tensor]],
) -> bool:
    """Distinct nodes, the seeds first, and distinct edges of the graph between them."""
    return (
        all(torch.equal(nodes[kind][: len(ids)], ids) for kind, ids in seeds.items())
        and all(map(is_distinct, nodes.values()))
        and all(
            is_distinct(edge) and graph[key].holds(nodes[key[2]][col], nodes[key[0]][row], edge)
            for key, (row, col, edge) in edges.items()
        )
    )


def is_walk(graph: Graph, start: Tensor, length: int, walks: Tensor) -> bool:
    steps = pattern(graph)[walks.numpy()[:, :-1].flatten(), walks.numpy()[:, 1:].flatten()]
    return walks.size(1) == length + 1 and torch.equal(walks[:, 0], start) and bool(steps.all())


def is_ego_sample(graph: Graph, seeds: Tensor, fanout: int, result: Sequence[Tensor]) -> bool:
    """Each seed has its share of neighbours, and each block all edges between its nodes."""
    rowptr, col, nodes, edge, ptr, root = result
    owners = nodes.repeat_interleave(rowptr.diff())
    blocks = [ids.numpy() for ids in nodes.split(ptr.diff().tolist())]
    return (
        torch.equal(nodes[root], seeds)
        and plain(graph).holds(owners, nodes[col], edge)
        and bool((rowptr.diff()[root] >= plain(graph).degrees(seeds).clamp(max=fanout)).all())
        and rowptr[ptr].diff().tolist() == [pattern(graph)[ids][:, ids].nnz for ids in blocks]
    )
