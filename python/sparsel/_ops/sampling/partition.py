"""Partitions of a graph, by METIS and Mt-KaHyPar.

Both trust their input, so they get a checked, undirected graph without loops or duplicates.
"""

import functools
import importlib
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..graph import ops

_IMBALANCE = 0.03  # METIS's default for k parts.


class _Graph(NamedTuple):
    """Holds both directions of each edge. Weights are integers; only a node's may be 0."""

    row: Tensor
    col: Tensor
    edge_weight: Tensor
    node_weight: Tensor

    @property
    def nodes(self) -> int:
        return self.node_weight.size(0)


def partition(
    rowptr: Tensor, col: Tensor, value: Tensor | None, parts: int, recursive: bool
) -> Tensor:
    return partition2(rowptr, col, value, None, parts, recursive)


def partition2(
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    node_weight: Tensor | None,
    parts: int,
    recursive: bool,
) -> Tensor:
    solve = functools.partial(_metis, _library("pymetis", "metis"), recursive)
    return _partition(solve, rowptr, col, value, node_weight, parts)


def mt_partition(
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    node_weight: Tensor | None,
    parts: int,
    _recursive: bool,
    workers: int,
) -> Tensor:
    library = _library("mtkahypar", "mtkahypar")
    if workers < 1:
        raise ValueError(f"num_workers must be positive, but is {workers}")
    solve = functools.partial(_mtkahypar, library, workers)
    return _partition(solve, rowptr, col, value, node_weight, parts)


def _library(name: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        message = f'partitioning needs {name}: pip install "sparsel[{extra}]"'
        warnings.warn(message, stacklevel=1)  # PyG's ClusterData swallows the error.
        raise RuntimeError(message) from error


def _partition(
    solve: Callable[[_Graph, int], Any],
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    node_weight: Tensor | None,
    parts: int,
) -> Tensor:
    if parts < 1:
        raise ValueError(f"num_parts must be positive, but is {parts}")
    for name, ids in (("rowptr", rowptr), ("col", col)):
        if ids.dtype != torch.int64 or ids.dim() != 1:
            raise ValueError(
                f"{name} must be an int64 vector, but has {ids.dtype} and shape {list(ids.shape)}"
            )
    graph = _undirected(rowptr.cpu(), col.cpu(), value, node_weight)
    if 1 < parts < graph.nodes:
        part = solve(graph, parts)
    else:
        part = [node % parts for node in range(graph.nodes)]
    return torch.tensor(part, dtype=torch.int64, device="cpu").to(col.device)


def _undirected(
    rowptr: Tensor, col: Tensor, value: Tensor | None, node_weight: Tensor | None
) -> _Graph:
    """An edge weighs what its entries in both directions do, so a cut costs what it did."""
    row, nodes = ops.ptr2ind(rowptr, col.numel()), rowptr.numel() - 1
    _, _, lowest, highest, _ = ops.survey(row, col).tolist()
    if lowest < 0 or highest >= nodes:
        stray = lowest if lowest < 0 else highest
        raise IndexError(f"the matrix must be square, but has {nodes} rows and column {stray}")
    weight = _weights("value", value, col.numel())
    row, col, kept = ops.filter_entries(row, col, weight, (row != col) & (weight > 0))
    assert kept is not None
    both = torch.cat([row, col]), torch.cat([col, row]), kept.repeat(2)
    row, col, merged = ops.coalesce(*both, nodes, nodes, "sum")
    assert merged is not None
    if merged.numel() > 0 and merged.min() == merged.max():
        merged = torch.ones_like(merged)
    node_weight = _weights("node_weight", node_weight, nodes)
    return _Graph(row, col, merged, node_weight if node_weight.any() else node_weight + 1)


def _weights(name: str, given: Tensor | None, count: int) -> Tensor:
    if given is None:
        return torch.ones(count, dtype=torch.int64, device="cpu")
    if given.is_floating_point() or given.is_complex() or given.shape != (count,):
        raise ValueError(
            f"{name} must be {count} integers, but has {given.dtype} and shape {list(given.shape)}"
        )
    weights = given.cpu().long()
    if count > 0 and weights.min() < 0:
        raise ValueError(f"{name} must not be negative, but holds {int(weights.min())}")
    return _shrunk(weights, 2**58)


def _shrunk(weights: Tensor, total: int) -> Tensor:
    """In the same proportions, so that they add up to no more than `total` and their number."""
    excess = float(weights.sum(dtype=torch.float64)) / total
    return (weights.double() / excess).ceil().long() if excess > 1 else weights


def _fitted(graph: _Graph, bits: int) -> _Graph:
    """For a library that counts, and adds weights up, in signed integers of this size."""
    total = 2 ** (bits - 3)
    if max(graph.nodes, graph.col.numel()) > 2 * total:
        raise ValueError(
            f"this partitioner takes 2^{bits - 2} nodes and entries, but the symmetric graph has "
            f"{graph.nodes} and {graph.col.numel()}"
        )
    return _Graph(graph.row, graph.col, *(_shrunk(weights, total) for weights in graph[2:]))


def _metis(pymetis: Any, recursive: bool, graph: _Graph, parts: int) -> Any:
    dtype = pymetis.zero_copy_dtype()
    graph = _fitted(graph, 8 * dtype.itemsize)
    rowptr, col, edge_weight, node_weight = (
        ids.numpy().astype(dtype, copy=False)
        for ids in (ops.ind2ptr(graph.row, graph.nodes), *graph[1:])
    )
    adjacency = pymetis.CSRAdjacency(rowptr, col)
    return pymetis.part_graph(
        parts, adjacency, vweights=node_weight, eweights=edge_weight, recursive=recursive
    ).vertex_part


def _mtkahypar(mtkahypar: Any, workers: int, graph: _Graph, parts: int) -> Any:
    graph = _fitted(graph, 32)
    library = mtkahypar.initialize(workers, False)
    context = library.context_from_preset(mtkahypar.PresetType.DEFAULT)
    context.set_partitioning_parameters(parts, _IMBALANCE, mtkahypar.Objective.CUT)
    context.logging = False
    once = graph.row < graph.col
    edges = list(zip(graph.row[once].tolist(), graph.col[once].tolist()))
    weights = graph.node_weight.tolist(), graph.edge_weight[once].tolist()
    their_graph = library.create_graph(context, graph.nodes, len(edges), edges, *weights)
    return their_graph.partition(context).get_partition()
