"""The raw neighbour samplers, over those of a typed graph."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from sparsel._ops.errors import REFUSALS, bad_argument, refusal_in
from sparsel._ops.graph.convert import ind2ptr
from sparsel._ops.reduce import widened
from sparsel._ops.sampling.sampling import as_vector, induced_subgraph
from sparsel._ops.sampling.typed_sampling import Bias, ByType, CountsByType, TypedGraph

ARGUMENT_NAMES = {"colptr": "rowptr", "row": "col", "seeds": "seed", "weight": "edge_weight"}


def _vectors(by_type: ByType | None) -> dict[str, Tensor]:
    return {name: widened(as_vector(each.detach())) for name, each in (by_type or {}).items()}


def hetero_neighbor_sample(
    node_types: list[str],
    edge_types: list[tuple[str, str, str]],
    rowptr: ByType,
    col: ByType,
    seeds: ByType,
    fanouts: CountsByType,
    node_time: ByType | None,
    edge_time: ByType | None,
    seed_time: ByType | None,
    edge_weight: ByType | None,
    csc: bool,
    replace: bool,
    directed: bool,
    disjoint: bool,
    strategy: str,
    with_edges: bool,
) -> tuple[Any, ...]:
    if strategy not in ("uniform", "last"):
        raise bad_argument(
            "temporal_strategy", f" must be 'uniform' or 'last', but is {strategy!r}"
        )
    if not directed:
        raise bad_argument("directed", " must be True; `subgraph` gives the edges between nodes")
    if (node_time or edge_time) and not disjoint:
        raise bad_argument("disjoint", " must be True in a temporal sample")
    if node_time and edge_time:
        raise bad_argument("node_time", " and edge_time cannot both be given")
    ends = {"__".join(kind): kind[::2] if csc else kind[::-2] for kind in edge_types}
    # Trees are numbered in the order of the seeds' types.
    in_order = [*(name for name in seeds if name in node_types), *node_types]
    hops = max(map(len, fanouts.values()), default=0)
    weights = {
        name: each if each.is_floating_point() else each.double()
        for name, each in _vectors(edge_weight).items()
    }
    times = (
        _vectors(node_time),
        _vectors(edge_time),
        _vectors(seed_time if node_time or edge_time else None),
    )
    sample = TypedGraph(in_order, ends, rowptr, col).sample_biased(
        _vectors(seeds),
        {name: [*counts, *[0] * (hops - len(counts))] for name, counts in fanouts.items()},
        *(hops, replace, Bias(*times, weights, disjoint, strategy == "last")),
    )
    counts = iter(sample.counts.tolist())
    node_counts = {name: next(counts) for name in sample.node}
    edge_counts = {name: next(counts)[1:] for name in sample.edge}
    dtype = next((ids.dtype for ids in seeds.values()), torch.int64)
    node, source, target, edge = (_as(dtype, each) for each in sample[:4])
    row, col = (source, target) if csc else (target, source)
    return row, col, node, edge if with_edges else None, node_counts, edge_counts


def _as(dtype: torch.dtype, by_type: dict[str, Tensor]) -> dict[str, Tensor]:
    return (
        by_type if dtype == torch.int64 else {name: ids.to(dtype) for name, ids in by_type.items()}
    )


def of_type(name: str, given: Any) -> Any:
    return None if given is None else {name: given}


def neighbor_sample(
    rowptr: Tensor,
    col: Tensor,
    seed: Tensor,
    fanouts: Sequence[int],
    node_time: Tensor | None,
    edge_time: Tensor | None,
    seed_time: Tensor | None,
    edge_weight: Tensor | None,
    *options: Any,
) -> tuple[Any, ...]:
    of_nodes, of_edges = (functools.partial(of_type, name) for name in ("", "____"))
    try:
        results: Sequence[Mapping[str, Any] | None] = hetero_neighbor_sample(
            *(
                [""],
                [("", "", "")],
                of_edges(rowptr),
                of_edges(col),
                of_nodes(seed),
                of_edges(fanouts),
            ),
            *(of_nodes(node_time), of_edges(edge_time), of_nodes(seed_time), of_edges(edge_weight)),
            *options,
        )
    except REFUSALS as error:
        raise refusal_in(error)._replace(scope="", item=None).error() from None
    return tuple(None if each is None else next(iter(each.values())) for each in results)


def subgraph(rowptr: Tensor, col: Tensor, nodes: Tensor, with_edges: bool) -> tuple[Any, ...]:
    row, kept, edge = induced_subgraph(rowptr.long(), col.long(), as_vector(nodes).long(), False)
    ptr = ind2ptr(row, nodes.numel())
    return ptr.to(rowptr.dtype), kept.to(col.dtype), edge.to(col.dtype) if with_edges else None
