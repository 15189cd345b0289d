"""The raw operators that PyG's `distributed` samples with, one hop and one partition at a time."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from sparsel._ops.graph.convert import ind2ptr
from sparsel._ops.sampling.sampling import relabel
from sparsel._ops.sampling.typed_sampling import ByType

from . import _samplers
from ._operators import SAMPLING_OPTIONS, companion


def _one_hop(
    rowptr: Tensor,
    col: Tensor,
    seed: Tensor,
    fanout: int,
    node_time: Tensor | None,
    edge_time: Tensor | None,
    seed_time: Tensor | None,
    edge_weight: Tensor | None,
    _csc: bool,
    replace: bool,
    directed: bool,
    disjoint: bool,
    strategy: str,
) -> tuple[Any, ...]:
    """The seeds and then every draw, repeats included, and where each seed's draws end.

    The rows and the columns may be two types of node. `node_time` is that of the columns.
    """
    name = "rows__to__columns"
    if seed_time is None and node_time is not None:
        seed_time = node_time.index_select(0, seed)
    owner, drawn, node, edge, _, _ = _samplers.hetero_neighbor_sample(
        *(["rows", "columns"], [("rows", "to", "columns")], {name: rowptr}, {name: col}),
        *({"rows": seed}, {name: [fanout]}),
        *(_samplers.of_type("columns", node_time), _samplers.of_type(name, edge_time)),
        *(_samplers.of_type("rows", seed_time), _samplers.of_type(name, edge_weight)),
        False,
        replace,
        directed,
        disjoint,
        strategy,
        True,
    )
    ends = ind2ptr(owner[name].long(), seed.numel()) + seed.numel()
    return torch.cat([node["rows"], node["columns"][drawn[name]]]), edge[name], ends.tolist()


def _repeated(things: Tensor, counts: Sequence[int]) -> Tensor:
    return things.repeat_interleave(things.new_tensor(counts))


def _merge(
    nodes: list[Tensor],
    edges: list[Tensor],
    ends: list[list[int]],
    partitions: list[int],
    orders: list[int],
    _partition_count: int,
    _fanout: int,
    batch: Tensor | None,
    disjoint: bool,
) -> tuple[Any, ...]:
    """The draws of seed i, which is number orders[i] of partitions[i], for each i in turn."""
    firsts = [ends[part][order] for part, order in zip(partitions, orders, strict=True)]
    counts = [
        ends[part][order + 1] - first for part, order, first in zip(partitions, orders, firsts)
    ]
    places = [0, *itertools.accumulate(counts)]

    def merged(parts: list[Tensor], skipped: list[int]) -> Tensor:
        starts = [0, *itertools.accumulate(map(len, parts))]
        shifts = [
            starts[part] + first - skipped[part] - place
            for part, first, place in zip(partitions, firsts, places)
        ]
        positions = _repeated(torch.tensor(shifts, dtype=torch.int64), counts)
        return torch.cat(parts)[positions + torch.arange(places[-1])]

    node, edge = merged(nodes, [0] * len(ends)), merged(edges, [sum(each[:1]) for each in ends])
    trees = _repeated(batch[: len(counts)], counts) if disjoint and batch is not None else None
    return node, edge, trees, counts


def _labels(seed: Tensor, drawn: Tensor, trees: Tensor | None, first_tree: int) -> Tensor:
    """With `trees`, each has its own copy of a node."""
    known, ids = seed.long(), drawn.long()
    if trees is not None:
        own = torch.arange(first_tree, first_tree + len(seed))
        count = int(torch.cat([own, trees, own.new_zeros(1)]).max()) + 1
        known, ids = known * count + own, ids * count + trees
    return relabel(ids, known)[0].to(seed.dtype)


def _trees_if(disjoint: bool, batch: Any) -> Any:
    if disjoint and batch is None:
        raise ValueError("a disjoint sample needs a batch")
    return batch if disjoint else None


def _relabel(
    seed: Tensor,
    drawn: Tensor,
    counts: list[int],
    _nodes: int,
    batch: Tensor | None,
    csc: bool,
    disjoint: bool,
) -> tuple[Tensor, Tensor]:
    owners = _repeated(torch.arange(len(counts), dtype=seed.dtype), counts)
    labels = _labels(seed, drawn, _trees_if(disjoint, batch), 0)[: len(owners)]
    return (labels, owners) if csc else (owners, labels)


def _relabel_typed(
    node_types: list[str],
    edge_types: list[tuple[str, str, str]],
    seeds: ByType,
    drawn: ByType,
    counts: dict[str, list[list[int]]],
    _nodes: dict[str, int],
    batch: ByType | None,
    csc: bool,
    disjoint: bool,
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The draws of a node type come hop by hop, and within a hop by edge type."""
    first_trees = dict(zip(seeds, itertools.accumulate(map(len, seeds.values()), initial=0)))
    none, trees = next(iter(seeds.values()))[:0], _trees_if(disjoint, batch)
    labels = {
        name: _labels(
            seeds.get(name, none), drawn[name], trees and trees[name], first_trees.get(name, 0)
        )
        for name in node_types
    }
    ends = {"__".join(kind): kind[::-2] if csc else kind[::2] for kind in edge_types}
    owners, others = ({name: [none] for name in ends} for _ in range(2))
    expanded = dict.fromkeys(node_types, 0)
    for hop in range(max((len(counts[name]) for name in ends), default=0)):
        before = dict(expanded)
        for name, (owner, other) in ends.items():
            end = before[owner] + len(counts[name][hop])
            owners[name].append(
                _repeated(torch.arange(before[owner], end, dtype=none.dtype), counts[name][hop])
            )
            taken = len(owners[name][-1])
            others[name].append(labels[other][:taken])
            labels[other], expanded[owner] = labels[other][taken:], max(expanded[owner], end)
    row, col = (
        {name: torch.cat(parts) for name, parts in side.items()} for side in (owners, others)
    )
    return (col, row) if csc else (row, col)


_FLAGS = "bool csc=False, bool disjoint=False"
companion.define(
    "dist_neighbor_sample(Tensor rowptr, Tensor col, Tensor seed, int num_neighbors, "
    "Tensor? node_time=None, Tensor? edge_time=None, Tensor? seed_time=None, "
    f"Tensor? edge_weight=None, {SAMPLING_OPTIONS}) -> (Tensor, Tensor, int[])",
    _one_hop,
    **_samplers.ARGUMENT_NAMES,
)
companion.define(
    "merge_sampler_outputs(Tensor[] node_ids, Tensor[] edge_ids, "
    "int[][] cumsum_neighbors_per_node, int[] partition_ids, int[] partition_orders, "
    "int num_partitions, int num_neighbors, Tensor? batch, bool disjoint) "
    "-> (Tensor, Tensor, Tensor?, int[])",
    _merge,
)
companion.define(
    "relabel_neighborhood(Tensor seed, Tensor sampled_nodes_with_duplicates, "
    f"int[] num_sampled_neighbors_per_node, int num_nodes, Tensor? batch=None, {_FLAGS}) "
    "-> (Tensor, Tensor)",
    _relabel,
)
companion.define(
    "hetero_relabel_neighborhood(str[] node_types, (str, str, str)[] edge_types, "
    "Dict(str, Tensor) seed_dict, Dict(str, Tensor) sampled_nodes_with_duplicates_dict, "
    "Dict(str, int[][]) num_sampled_neighbors_per_node_dict, Dict(str, int) num_nodes_dict, "
    f"Dict(str, Tensor)? batch_dict=None, {_FLAGS}) -> (Dict(str, Tensor), Dict(str, Tensor))",
    _relabel_typed,
)
