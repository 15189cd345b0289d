"""pyg-lib's `HeteroNeighborSampler`. PyG does not use it, so it is plain Python, and not tuned."""

import bisect
import random
from collections import Counter
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sparsel._ops.sampling.sampling import next_key


class _Node(NamedTuple):
    tree: int
    id: int
    path: tuple[str, ...]  # The edge types that led to it.
    budget: int  # The product of their fan-outs, or -1 once one has no limit.


class HeteroNeighborSampler:
    """Grows a tree from each seed. What a node of few neighbours leaves of its fan-out goes to the
    others that were reached by the same edge types."""

    def __init__(
        self,
        node_types: list[str],
        edge_types: list[tuple[str, str, str]],
        rowptr: dict[str, Tensor],
        col: dict[str, Tensor],
        edge_weight: None,
        node_time: dict[str, Tensor] | None,
        edge_time: None,
    ) -> None:
        if edge_weight is not None or edge_time is not None:
            raise ValueError(
                "HeteroNeighborSampler: use hetero_neighbor_sample for edges' weights and times"
            )
        self._node_types = node_types
        self._ends = {"__".join(kind): kind[::2] for kind in edge_types}
        self._rowptr, self._col, self._times = (
            {name: each.numpy(force=True) for name, each in given.items()}
            for given in (rowptr, col, node_time or {})
        )

    def _edges(self, name: str, node: int, latest: int) -> range:
        rowptr, col = self._rowptr[name], self._col[name]
        if not 0 <= node < len(rowptr) - 1:
            raise IndexError(f"HeteroNeighborSampler: node {node} has no row in {name!r}")
        first, end = map(int, rowptr[node : node + 2])
        if (times := self._times.get(self._ends[name][1])) is not None:
            end = bisect.bisect_right(col, latest, first, end, key=times.__getitem__)
        return range(first, end)

    def sample(
        self,
        num_neighbors: dict[str, list[int]],
        seed: dict[str, Tensor],
        seed_time: dict[str, Tensor] | None,
        disjoint: bool,
        temporal_strategy: str,
        return_edge_id: bool,
    ) -> tuple[Any, ...]:
        """(row, col, node, edge, tree, nodes of each hop, edges of each hop), each by type."""
        if not disjoint or temporal_strategy not in ("uniform", "last"):
            raise ValueError(
                "HeteroNeighborSampler: it is disjoint, and 'uniform' or 'last' in time"
            )
        draws = random.Random(next_key())
        nodes: dict[str, list[_Node]] = {name: [] for name in self._node_types}
        latest: list[Any] = []
        for kind, ids in seed.items():
            nodes[kind] = [
                _Node(len(latest) + at, id_, (), 1) for at, id_ in enumerate(ids.tolist())
            ]
            if seed_time is not None:
                latest += seed_time[kind].tolist()
            else:
                latest += self._times[kind][ids.numpy()].tolist() if self._times else [0] * len(ids)
        labels = {
            kind: {node[:2]: at for at, node in enumerate(each)} for kind, each in nodes.items()
        }
        edges: dict[str, list[tuple[int, int, int]]] = {name: [] for name in self._ends}
        node_counts = {kind: [len(each)] for kind, each in nodes.items()}
        edge_counts = {name: [0] for name in edges}

        def expand(name: str, fanout: int) -> None:
            owner, other = self._ends[name]
            end = sum(node_counts[owner])
            frontier = {at: nodes[owner][at] for at in range(end - node_counts[owner][-1], end)}
            rows = {
                at: self._edges(name, node.id, latest[node.tree]) for at, node in frontier.items()
            }
            waiting, spent = Counter(node.tree for node in frontier.values()), Counter[Any]()
            for at in sorted(rows, key=lambda at: len(rows[at])):
                tree, _, path, budget = frontier[at]
                budget, row = -1 if min(budget, fanout) < 0 else budget * fanout, rows[at]
                share = fanout if budget < 0 else (budget - spent[tree, path]) // waiting[tree]
                count = len(row) if share < 0 else min(share, len(row))
                is_last = temporal_strategy == "last" and other in self._times
                for edge in row[len(row) - count :] if is_last else draws.sample(row, count):
                    found = _Node(tree, int(self._col[name][edge]), (*path, name), budget)
                    if labels[other].setdefault(found[:2], len(nodes[other])) == len(nodes[other]):
                        nodes[other].append(found)
                    edges[name].append((at, labels[other][found[:2]], edge))
                spent[tree, path] += count
                waiting[tree] -= 1

        for fanouts in zip(*(num_neighbors[name] for name in edges), strict=True):
            for name, fanout in zip(edges, fanouts):
                expand(name, fanout)
            for counts, found in ((node_counts, nodes), (edge_counts, edges)):
                for name, each in counts.items():
                    each.append(len(found[name]) - sum(each))
        row, col, edge = (_column(edges, at) for at in range(3))
        tree, node = (_column(nodes, at) for at in range(2))
        return row, col, node, edge if return_edge_id else None, tree, node_counts, edge_counts


def _column(records: dict[str, list[Any]], at: int) -> dict[str, Tensor]:
    return {
        name: torch.tensor([each[at] for each in listed], dtype=torch.int64)
        for name, listed in records.items()
    }
