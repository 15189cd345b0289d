"""Samples of a graph in CSR form."""

from typing import Any

import torch
from torch import Tensor

NodeType = str
RelType = str
EdgeType = tuple[str, str, str]


def neighbor_sample(
    rowptr: Tensor,
    col: Tensor,
    seed: Tensor,
    num_neighbors: list[int],
    node_time: Tensor | None = None,
    edge_time: Tensor | None = None,
    seed_time: Tensor | None = None,
    edge_weight: Tensor | None = None,
    csc: bool = False,
    replace: bool = False,
    directed: bool = True,
    disjoint: bool = False,
    temporal_strategy: str = "uniform",
    return_edge_id: bool = True,
) -> tuple[Tensor, Tensor, Tensor, Tensor | None, list[int], list[int]]:
    """(row, col, node, edge, nodes of each hop, edges of each hop).

    With `disjoint`, each seed grows its own tree, and a node is a row: its tree, and its id. With
    times, a tree holds nothing later than its seed, and each row must ascend in time.
    """
    return torch.ops.pyg.neighbor_sample(
        rowptr,
        col,
        seed,
        num_neighbors,
        node_time,
        edge_time,
        seed_time,
        edge_weight,
        csc,
        replace,
        directed,
        disjoint,
        temporal_strategy,
        return_edge_id,
    )


def hetero_neighbor_sample(
    rowptr_dict: dict[EdgeType, Tensor],
    col_dict: dict[EdgeType, Tensor],
    seed_dict: dict[NodeType, Tensor],
    num_neighbors_dict: dict[EdgeType, list[int]],
    node_time_dict: dict[NodeType, Tensor] | None = None,
    edge_time_dict: dict[EdgeType, Tensor] | None = None,
    seed_time_dict: dict[NodeType, Tensor] | None = None,
    edge_weight_dict: dict[EdgeType, Tensor] | None = None,
    csc: bool = False,
    replace: bool = False,
    directed: bool = True,
    disjoint: bool = False,
    temporal_strategy: str = "uniform",
    return_edge_id: bool = True,
) -> tuple[Any, ...]:
    """As `neighbor_sample`, with a dictionary by type for each argument and result."""

    def by_name(given: dict[EdgeType, Any] | None) -> dict[RelType, Any] | None:
        return None if given is None else {"__".join(kind): each for kind, each in given.items()}

    def by_type(found: dict[RelType, Any] | None) -> dict[EdgeType, Any] | None:
        return None if found is None else {kind: found["__".join(kind)] for kind in rowptr_dict}

    node_types = list(
        dict.fromkeys([*seed_dict, *(end for kind in rowptr_dict for end in kind[::2])])
    )
    row, col, node, edge, node_counts, edge_counts = torch.ops.pyg.hetero_neighbor_sample(
        *(node_types, list(rowptr_dict), by_name(rowptr_dict), by_name(col_dict)),
        *(seed_dict, by_name(num_neighbors_dict), node_time_dict, by_name(edge_time_dict)),
        *(seed_time_dict, by_name(edge_weight_dict)),
        *(csc, replace, directed, disjoint, temporal_strategy, return_edge_id),
    )
    return by_type(row), by_type(col), node, by_type(edge), node_counts, by_type(edge_counts)


def subgraph(
    rowptr: Tensor, col: Tensor, nodes: Tensor, return_edge_id: bool = True
) -> tuple[Tensor, Tensor, Tensor | None]:
    """(rowptr, col, edge) of the edges between `nodes`."""
    return torch.ops.pyg.subgraph(rowptr, col, nodes, return_edge_id)


def random_walk(
    rowptr: Tensor, col: Tensor, seed: Tensor, walk_length: int, p: float = 1.0, q: float = 1.0
) -> Tensor:
    """A row of walk_length + 1 nodes for each seed, with the odds of node2vec."""
    return torch.ops.pyg.random_walk(rowptr, col, seed, walk_length, p, q)
