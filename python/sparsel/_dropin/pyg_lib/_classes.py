"""torch.classes.pyg, in Python, as torch's stable interface has no classes."""

from typing import Any

import torch
from torch import Tensor

from ._budgets import HeteroNeighborSampler


class CPUHashMap:
    """Finds the positions of distinct integers, by bisection. TorchScript compiles it."""

    def __init__(self, key: Tensor, num_submaps: int = 0) -> None:
        if key.dim() != 1 or key.dtype not in [torch.int16, torch.int32, torch.int64]:
            raise ValueError("CPUHashMap: key must be a vector of int16, int32 or int64")
        self._keys = key.clone()
        ascending, self._order = key.sort()
        self._ascending = ascending
        if bool((ascending[1:] == ascending[:-1]).any()):
            raise ValueError("CPUHashMap: key must have no duplicates")

    def get(self, query: Tensor) -> Tensor:
        """The position of each, or -1."""
        if self.size() == 0:
            return torch.full_like(query, -1, dtype=torch.int64)
        at = torch.searchsorted(self._ascending, query.contiguous()).clamp(max=self.size() - 1)
        return self._order[at].masked_fill(self._ascending[at] != query, -1)

    def keys(self) -> Tensor:
        return self._keys.clone()

    def size(self) -> int:
        return self._keys.size(0)

    def dtype(self) -> int:
        """As TorchScript numbers it."""
        return {2: 2, 4: 3, 8: 4}[self._keys.element_size()]

    def device(self) -> torch.device:
        return self._keys.device


class NeighborSampler:
    """Holds a graph in CSR form. The original's cannot sample yet."""

    def __init__(
        self, rowptr: Tensor, col: Tensor, edge_weight: Any, node_time: Any, edge_time: Any
    ) -> None:
        self._graph, self._times, self._weight = (rowptr, col), (node_time, edge_time), edge_weight

    def sample(
        self,
        num_neighbors: list[int],
        seed: Tensor,
        seed_time: Tensor | None,
        disjoint: bool,
        temporal_strategy: str,
        return_edge_id: bool,
    ) -> tuple[Any, ...]:
        """(row, col, node, edge, the tree of each node, nodes of each hop, edges of each hop)."""
        row, col, node, edge, *counts = torch.ops.pyg.neighbor_sample(
            *(*self._graph, seed, num_neighbors, *self._times, seed_time, self._weight),
            *(False, False, True, disjoint, temporal_strategy, return_edge_id),
        )
        trees, node = node.T.contiguous() if disjoint else (None, node)
        return row, col, node, edge, trees, *counts


for _class in (CPUHashMap, NeighborSampler, HeteroNeighborSampler):
    try:
        getattr(torch.classes.pyg, _class.__name__)
    except RuntimeError:  # No original has brought its own.
        setattr(torch.classes.pyg, _class.__name__, _class)
