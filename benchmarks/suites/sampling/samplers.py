"""Each sampler's call, in `torch_sparse` and in pyg-lib, with the check of its result."""

import importlib
import itertools
import warnings
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from benchmarks.harness.cases import Work
from benchmarks.inputs.graphs import Graph
from benchmarks.suites.sampling import samples
from benchmarks.suites.sampling.samples import PLAIN

SEEDS = 1024
EGO_SEEDS = 128
WALK_LENGTH = 20
FANOUT = 10
HGT_QUOTAS = [512] * 4
EPOCH_SEEDS = 16 * SEEDS
EPOCH_FEATURES = 64

TORCH_SPARSE, PYG_LIB = "torch_sparse", "pyg_lib"


def _operators(library: str) -> Any:
    importlib.import_module(library)
    return torch.ops.pyg if library == PYG_LIB else torch.ops.torch_sparse


def _work(
    batches: list[Tensor], sample: Callable[[Tensor], Any], check: Callable[..., Any]
) -> Work:
    """The call that is checked is the first, so it has the first batch."""
    return Work(sample, itertools.cycle(batches).__next__, lambda found: check(batches[0], found))


def _by_name(by_type: Mapping[samples.EdgeType, Any]) -> dict[str, Any]:
    return {"__".join(edge_type): value for edge_type, value in by_type.items()}


def _typed_arrays(graph: samples.Typed) -> list[dict[str, Tensor]]:
    return [_by_name({key: each[part] for key, each in graph.items()}) for part in (0, 1)]


def _typed_edges(graph: samples.Typed, *arrays: Mapping[str, Tensor]) -> dict[Any, list[Tensor]]:
    return {key: [by_name["__".join(key)] for by_name in arrays] for key in graph}


def neighbors(graph: Graph, fanouts: Sequence[int], library: str) -> Work:
    operator, adjacency = _operators(library).neighbor_sample, samples.plain(graph)

    def sample(seeds: Tensor) -> Any:
        if library == TORCH_SPARSE:
            return operator(*adjacency, seeds, fanouts, False, True)
        row, col, nodes, edge, *_ = operator(*adjacency, seeds, fanouts, csc=True)
        return nodes, row, col, edge

    def check(seeds: Tensor, found: Sequence[Tensor]) -> bool:
        return samples.is_neighbor_sample(
            {PLAIN: adjacency}, {"node": seeds}, fanouts, {"node": found[0]}, {PLAIN: found[1:]}
        )

    return _work(samples.batches(graph.rows, SEEDS), sample, check)


def typed_neighbors(graph: Graph, fanouts: Sequence[int], library: str) -> Work:
    operator, typed = _operators(library).hetero_neighbor_sample, samples.typed(graph)
    arrays = ["even", "odd"], list(typed), *_typed_arrays(typed)
    by_type = _by_name(dict.fromkeys(typed, fanouts))

    def sample(seeds: Tensor) -> Any:
        if library == TORCH_SPARSE:
            return operator(*arrays, {"odd": seeds}, by_type, len(fanouts), False, True)
        row, col, nodes, edge, *_ = operator(*arrays, {"odd": seeds}, by_type, csc=True)
        return nodes, row, col, edge

    def check(seeds: Tensor, found: Sequence[Mapping[str, Tensor]]) -> bool:
        edges = _typed_edges(typed, *found[1:])
        return samples.is_neighbor_sample(typed, {"odd": seeds}, fanouts, found[0], edges)

    return _work(samples.batches(graph.rows // 2, SEEDS), sample, check)


def walks(graph: Graph, library: str) -> Work:
    operator, adjacency = _operators(library).random_walk, samples.plain(graph)
    unbiased = (1.0, 1.0) if library == PYG_LIB else ()  # node2vec's p and q
    return _work(
        samples.batches(graph.rows, SEEDS),
        lambda start: operator(*adjacency, start, WALK_LENGTH, *unbiased),
        lambda start, found: samples.is_walk(graph, start, WALK_LENGTH, found),
    )


def sample_adj(graph: Graph, library: str) -> Work:
    operator, adjacency = _operators(library).sample_adj, samples.plain(graph)

    def check(seeds: Tensor, found: Sequence[Tensor]) -> bool:
        rowptr, col, nodes, edge = found
        edges = {PLAIN: (col, torch.repeat_interleave(rowptr.diff()), edge)}
        return samples.is_neighbor_sample(
            {PLAIN: adjacency}, {"node": seeds}, [FANOUT], {"node": nodes}, edges
        )

    batches = samples.batches(graph.rows, SEEDS)
    return _work(batches, lambda seeds: operator(*adjacency, seeds, FANOUT, False), check)


def subgraph(graph: Graph, library: str) -> Work:
    """Between the seeds and the first neighbour of each, like GraphSAINT's edge sampler."""
    operators, (ptr, ids) = _operators(library), samples.plain(graph)
    row = torch.repeat_interleave(ptr.diff())

    def sample(nodes: Tensor) -> Any:
        if library == TORCH_SPARSE:
            return operators.saint_subgraph(nodes, ptr, row, ids)
        return operators.subgraph(ptr, ids, nodes, True)

    def check(nodes: Tensor, found: Sequence[Tensor]) -> bool:
        owners, col, edge = found
        if library == PYG_LIB:
            owners = torch.repeat_interleave(owners.diff())
        entries = samples.pattern(graph)[nodes.numpy()][:, nodes.numpy()].nnz
        return len(edge) == entries and samples.is_subgraph(
            {PLAIN: samples.plain(graph)}, {}, {"node": nodes}, {PLAIN: (col, owners, edge)}
        )

    batches = samples.batches(graph.rows, SEEDS)
    return _work([torch.cat([seeds, ids[ptr[seeds]]]).unique() for seeds in batches], sample, check)


def ego(graph: Graph, library: str) -> Work:
    operator, adjacency = _operators(library).ego_k_hop_sample_adj, samples.plain(graph)
    return _work(
        samples.batches(graph.rows, EGO_SEEDS),
        lambda seeds: operator(*adjacency, seeds, 2, FANOUT, False),
        lambda seeds, found: samples.is_ego_sample(graph, seeds, FANOUT, found),
    )


def hgt(graph: Graph, library: str) -> Work:
    operator, typed = _operators(library).hgt_sample, samples.typed(graph)
    arrays, quotas = _typed_arrays(typed), dict.fromkeys(("even", "odd"), HGT_QUOTAS)

    def check(seeds: Tensor, found: Sequence[Mapping[str, Tensor]]) -> bool:
        nodes, edges = found[0], _typed_edges(typed, *found[1:])
        added = len(nodes["even"]), len(nodes["odd"]) - len(seeds)
        return max(added) <= sum(HGT_QUOTAS) and samples.is_subgraph(
            typed, {"odd": seeds}, nodes, edges
        )

    return _work(
        samples.batches(graph.rows // 2, SEEDS),
        lambda seeds: operator(*arrays, {"odd": seeds}, quotas, len(HGT_QUOTAS)),
        check,
    )


def epoch(graph: Graph, library: str) -> Work:
    """PyG's whole loader, which also gathers each batch's features."""
    import torch_geometric as pyg

    warnings.filterwarnings("ignore", "Using 'NeighborSampler' without a 'pyg-lib'")
    ptr, ids = adjacency = samples.plain(graph)
    edge_index = torch.stack([ids, torch.repeat_interleave(ptr.diff())])
    data = pyg.data.Data(x=torch.ones(graph.rows, EPOCH_FEATURES), edge_index=edge_index)
    seeds = samples.batches(graph.rows, EPOCH_SEEDS)[0]
    loader = pyg.loader.NeighborLoader(data, [FANOUT] * 2, seeds, is_sorted=True, batch_size=SEEDS)

    def run() -> Any:
        pyg.typing.WITH_PYG_LIB = library == PYG_LIB
        return deque(loader, maxlen=1).pop()

    def check(last: Any) -> bool:
        return samples.is_neighbor_sample(
            {PLAIN: adjacency},
            {"node": seeds[-last.batch_size :]},
            [FANOUT] * 2,
            {"node": last.n_id},
            {PLAIN: (*last.edge_index, last.e_id)},
        )

    return Work(run, comparable=check)
