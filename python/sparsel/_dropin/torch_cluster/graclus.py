"""Greedy matching, as in Graclus (Dhillon, Guan and Kulis, 2007)."""

import torch
from torch import Tensor

from sparsel._ops.errors import reported_as
from sparsel._ops.saving import saved_as
from sparsel._ops.segments.grouping import group_ids, saved_group_ids

from ._operators import public
from .rw import count_nodes

_grouped = saved_as(saved_group_ids)(reported_as("graclus_cluster", group_ids, ids="row"))


@public
def graclus_cluster(
    row: Tensor, col: Tensor, weight: Tensor | None = None, num_nodes: int | None = None
) -> Tensor:
    """Pairs nodes with a free neighbour, the heaviest or any. A label is its pair's lower id."""
    if row.shape != col.shape or (weight is not None and weight.numel() != col.numel()):
        raise ValueError("graclus_cluster: row, col and weight must have a number for each edge")
    if weight is None:
        shuffled = torch.randperm(row.size(0), device=row.device)
        row, col = row.index_select(0, shuffled), col.index_select(0, shuffled)
    rowptr, order = _grouped(row, count_nodes([row, col], num_nodes))
    if weight is not None:
        weight = weight.index_select(0, order)
    return torch.ops.torch_cluster.graclus(rowptr, col.index_select(0, order), weight)
