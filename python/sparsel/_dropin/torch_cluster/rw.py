"""The random walks of node2vec."""

from typing import Union

import torch
from torch import Tensor

from sparsel._ops.errors import reported_as
from sparsel._ops.graph.coalesce import saved_sort_coo, sort_coo
from sparsel._ops.graph.convert import ind2ptr, saved_ind2ptr
from sparsel._ops.sampling.clustering import biased_walk
from sparsel._ops.saving import saved_as

from ._operators import public


def count_nodes(ids: list[Tensor], given: int | None) -> int:
    if given is not None:
        return given
    highest = ids[0].new_full([], -1, dtype=torch.int64)
    for each in ids:
        if each.numel() > 0:
            highest = torch.maximum(highest, each.max())
    return int((highest + 1).item())


def _saved_walk(
    rowptr: Tensor, col: Tensor, start: Tensor, length: int, p: float, q: float, with_edges: bool
) -> tuple[Tensor, Tensor]:
    return torch.ops.torch_cluster.random_walk(rowptr, col, start, length, p, q)


_sorted = saved_as(saved_sort_coo)(reported_as("random_walk", sort_coo))
_pointers = saved_as(saved_ind2ptr)(reported_as("random_walk", ind2ptr, ind="row"))
_walk = saved_as(_saved_walk)(reported_as("random_walk", biased_walk, length="walk_length"))


@public
def random_walk(
    row: Tensor,
    col: Tensor,
    start: Tensor,
    walk_length: int,
    p: float = 1.0,
    q: float = 1.0,
    coalesced: bool = True,
    num_nodes: int | None = None,
    return_edge_indices: bool = False,
) -> Union[Tensor, tuple[Tensor, Tensor]]:
    """A row of walk_length + 1 nodes for each start. A dead end repeats, by edge -1.

    `coalesced` asks for the edges to be sorted, and numbered in that order. Else `row` must ascend.
    """
    nodes = count_nodes([row, col, start], num_nodes)
    row, col = row.long(), col.long()
    if coalesced:
        row, col, _ = _sorted(row, col, None, nodes, nodes)
    walks, edges = _walk(_pointers(row, nodes), col, start, walk_length, p, q, return_edge_indices)
    if return_edge_indices:
        return walks, edges
    return walks
