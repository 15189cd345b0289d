"""The raw sampling operators whose arguments or results differ from those of our kernels."""

import re
from collections.abc import Collection
from itertools import product
from typing import Any

import torch
from torch import Tensor

from sparsel._ops.sampling import sampling, typed_sampling
from sparsel._ops.sampling.typed_sampling import ByType, CountsByType, TypedGraph

from . import _entries

_EDGE_TYPE = re.compile(r"(?P<source>.+?_*)__(?:.*[^_])?__(?P<target>.+)")


def saint_subgraph(idx: Tensor, rowptr: Tensor, _row: Tensor, col: Tensor) -> tuple[Tensor, ...]:
    return sampling.induced_subgraph(rowptr, col, idx, False)


def relabel_one_hop(
    rowptr: Tensor, col: Tensor, value: Tensor | None, idx: Tensor, bipartite: bool
) -> tuple[Tensor | None, ...]:
    """Unless `bipartite`, the new nodes get empty rows, which makes the matrix square."""
    if value is not None and value.size(0) < col.size(0) and value.size(0) < int(rowptr[-1]):
        raise ValueError(f"value has shape {list(value.shape)}, but col has {list(col.shape)}")
    rowptr, col, nodes, edge = sampling.whole_block(rowptr, col, idx)
    if not bipartite:
        rowptr = torch.cat([rowptr, rowptr[-1].expand(nodes.size(0) - idx.size(0))])
    return rowptr, col, _entries.take(value, edge), nodes


def neighbor_sample(
    colptr: Tensor, row: Tensor, seeds: Tensor, fanouts: list[int], replace: bool, directed: bool
) -> tuple[Tensor, ...]:
    return typed_sampling.sample_neighbors(colptr, row, seeds, fanouts, replace, not directed)[:4]


def hetero_neighbor_sample(*arguments: Any) -> tuple[Any, ...]:
    without_times: tuple[Any, ...] = (*arguments[:6], None, *arguments[6:])
    return hetero_temporal_neighbor_sample(*without_times)


def hetero_temporal_neighbor_sample(
    node_types: list[str],
    edge_types: list[tuple[str, str, str]],
    colptr: ByType,
    row: ByType,
    seeds: ByType,
    fanouts: CountsByType,
    times: ByType | None,
    hops: int,
    replace: bool,
    directed: bool,
) -> tuple[Any, ...]:
    # The original follows the edge types in the order of their names, and ignores unused ones.
    named = sorted(("__".join(triple), (triple[0], triple[2])) for triple in edge_types)
    ends = {name: pair for name, pair in named if name in colptr or name in fanouts}
    graph = TypedGraph(node_types, ends, colptr, row)
    return graph.sample_neighbors(seeds, fanouts, hops, replace, not directed, times)[:4]


def hgt_sample(
    colptr: ByType, row: ByType, seeds: ByType, quotas: CountsByType, hops: int
) -> tuple[Any, ...]:
    if lacking := seeds.keys() - quotas.keys():
        raise ValueError(f"num_samples lacks node type {min(lacking)!r} of the seeds")
    graph = TypedGraph(quotas, {name: _ends_of(name, quotas) for name in colptr}, colptr, row)
    sample = graph.sample_by_budget(seeds, quotas, hops)
    return {name: ids for name, ids in sample.node.items() if ids.numel() > 0}, *sample[1:4]


def _ends_of(edge_type: str, node_types: Collection[str]) -> tuple[str, str]:
    """A name may hold underscores itself, so the ends are the longest node types that fit."""
    sources = [name for name in node_types if edge_type.startswith(f"{name}__")]
    targets = [name for name in node_types if edge_type.endswith(f"__{name}")]
    fitting = [
        ends for ends in product(sources, targets) if len("____".join(ends)) <= len(edge_type)
    ]
    if fitting:
        return max(fitting, key=lambda ends: len("".join(ends)))
    parts = _EDGE_TYPE.fullmatch(edge_type)
    if parts is None:
        raise ValueError(f"edge type {edge_type!r} must have the form 'source__kind__target'")
    lacking = parts["target" if sources else "source"]
    raise ValueError(f"num_samples lacks node type {lacking!r} of edge type {edge_type!r}")
