"""Samples of several hops, from a graph in CSC form whose nodes and edges may have types.

The kernels number the types. Here they have names, and an edge type's is "source__kind__target".
"""

# mypy: disable-error-code="empty-body"

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..errors import REFUSALS, refusal_in
from ..library import data_dependent_size, declare
from ..schemas import Size
from .sampling import next_key

ByType = Mapping[str, Tensor]
CountsByType = Mapping[str, Sequence[int]]

_UNIFORM, _LATEST = 1, 2  # Of sparsel::InTime.


class Sample(NamedTuple):
    """`counts` has a row for the nodes and one for the edges, and a column for each hop from 0."""

    node: Tensor
    row: Tensor
    col: Tensor
    edge: Tensor
    counts: Tensor


class TypedSample(NamedTuple):
    """`counts` has a row for each type in `node`, then for each in `edge`."""

    node: dict[str, Tensor]
    row: dict[str, Tensor]
    col: dict[str, Tensor]
    edge: dict[str, Tensor]
    counts: Tensor


class Bias(NamedTuple):
    """What confines or weighs the draws, by type. With times, each row must ascend in them."""

    node_time: ByType
    edge_time: ByType
    seed_time: ByType
    edge_weight: ByType
    disjoint: bool
    takes_latest: bool


def sample_neighbors(
    colptr: Tensor, row: Tensor, seeds: Tensor, fanouts: Sequence[int], replace: bool, induced: bool
) -> Sample:
    graph = _Graph([colptr], [row], [0, 0], [seeds])
    try:
        node, source, target, edge, counts = sample_neighbors_kernel(
            graph, list(fanouts), [], [], len(fanouts), replace, induced, next_key()
        )
    except REFUSALS as error:
        raise refusal_in(error)._replace(scope="", item=None).error() from None
    return Sample(node[0], source[0], target[0], edge[0], counts)


class TypedGraph:
    """`ends` gives each edge type's source and target type, in the order of sampling."""

    def __init__(
        self,
        node_types: Iterable[str],
        ends: Mapping[str, tuple[str, str]],
        colptr: ByType,
        row: ByType,
    ) -> None:
        self._node_types = list(dict.fromkeys(node_types))
        self._edge_types = list(ends)
        _check_known("colptr", "edge", colptr, ends)
        for name, pair in ends.items():
            if name not in colptr or name not in row:
                raise ValueError(f"edge type {name!r} needs both a colptr and a row")
            _check_known(f"edge type {name!r}", "node", pair, self._node_types)
        self._colptr, self._row = [colptr[name] for name in ends], [row[name] for name in ends]
        self._ends = [self._node_types.index(end) for pair in ends.values() for end in pair]

    def sample_neighbors(
        self,
        seeds: ByType,
        fanouts: CountsByType,
        hops: int,
        replace: bool,
        induced: bool,
        times: ByType | None = None,
    ) -> TypedSample:
        """An edge type without fan-outs is not followed. With `times`, every seed needs one."""
        if times is not None:
            _check_known("node_time", "node", times, self._node_types)
            if untimed := (seeds.keys() & self._node_types) - times.keys():
                raise ValueError(f"node type {min(untimed)!r} has seeds, but no node_time")
        return self._run(
            sample_neighbors_kernel,
            seeds,
            _by_hop("num_neighbors", "edge", fanouts, self._edge_types, hops),
            *_with_owners(times or {}, self._node_types),
            *(hops, replace, induced),
        )

    def sample_biased(
        self, seeds: ByType, fanouts: CountsByType, hops: int, replace: bool, bias: Bias
    ) -> TypedSample:
        """If it is disjoint, each node is a row of two: its tree, and its id."""
        return self._run(
            sample_biased_neighbors_kernel,
            seeds,
            _by_hop("num_neighbors", "edge", fanouts, self._edge_types, hops),
            *_with_owners(bias.node_time, self._node_types),
            *(hops, replace, False),
            *_with_owners(bias.seed_time, self._node_types),
            *_with_owners(bias.edge_time, self._edge_types),
            *_with_owners(bias.edge_weight, self._edge_types),
            bias.disjoint,
            _LATEST if bias.takes_latest else _UNIFORM,
        )

    def sample_by_budget(self, seeds: ByType, quotas: CountsByType, hops: int) -> TypedSample:
        flat = _by_hop("num_samples", "node", quotas, self._node_types, hops)
        return self._run(sample_by_budget_kernel, seeds, flat, hops)

    def _run(self, operator: Callable[..., Any], seeds: ByType, *options: Any) -> TypedSample:
        _check_known("the seeds", "node", seeds, self._node_types)
        if not self._node_types:
            raise ValueError("the graph must have a node type")
        device = next((ids.device for ids in (*self._row, *seeds.values())), None)
        none = torch.empty(0, dtype=torch.int64, device=device)
        all_seeds = [seeds.get(name, none) for name in self._node_types]
        graph = _Graph(self._colptr, self._row, self._ends, all_seeds)
        try:
            node, *edges, counts = operator(graph, *options, next_key())
        except REFUSALS as error:
            if not isinstance((refusal := refusal_in(error)).item, int):
                raise
            names = self._node_types if refusal.scope == "node type" else self._edge_types
            raise refusal._replace(item=names[refusal.item]).error() from None
        row, col, edge = (dict(zip(self._edge_types, lists)) for lists in edges)
        return TypedSample(dict(zip(self._node_types, node)), row, col, edge, counts)


def _with_owners(by_type: ByType, names: list[str]) -> tuple[list[Tensor], list[int]]:
    owners = [at for at, name in enumerate(names) if name in by_type]
    return [by_type[names[at]] for at in owners], owners


def _check_known(where: str, kind: str, names: Iterable[str], known: Iterable[str]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"{kind} type {name!r} of {where} is none of {list(known)}")


def _by_hop(
    argument: str, kind: str, counts: CountsByType, names: list[str], hops: int
) -> list[int]:
    """`hops` counts for each type in turn."""
    _check_known(argument, kind, counts, names)
    if not 0 <= hops < 2**16:
        raise ValueError(f"num_hops must lie in [0, 2^16), got {hops}")
    for name, given in counts.items():
        if len(given) < hops:
            raise ValueError(f"{argument}[{name!r}] must cover {hops} hops, got {list(given)}")
    return [count for name in names for count in counts.get(name, [0] * hops)[:hops]]


class _Graph(NamedTuple):
    colptr: list[Tensor]
    row: list[Tensor]
    ends: list[int]
    seeds: list[Tensor]


_Lists = tuple[list[Tensor], list[Tensor], list[Tensor], list[Tensor], Tensor]


def _shapes(graph: _Graph, hops: int, disjoint: bool) -> tuple[Any, ...]:
    new = graph.seeds[0].new_empty
    nodes = [new(data_dependent_size(), *[2] * disjoint) for _ in graph.seeds]
    sizes = [data_dependent_size() for _ in graph.row]
    edges = [list(map(new, sizes)) for _ in range(3)]
    return nodes, *edges, new(len(nodes) + len(sizes), hops + 1)


@declare(lambda graph, hops: _shapes(graph, hops, False), on_host=True)
def sample_neighbors_kernel(
    graph: _Graph,
    fanouts: list[int],
    times: list[Tensor],
    timed: list[int],
    hops: int,
    replace: bool,
    induced: bool,
    key: Size,
) -> _Lists:
    """times[i] belongs to the node type timed[i]."""


@declare(_shapes, on_host=True)
def sample_biased_neighbors_kernel(
    graph: _Graph,
    fanouts: list[int],
    times: list[Tensor],
    timed: list[int],
    hops: int,
    replace: bool,
    induced: bool,
    seed_times: list[Tensor],
    with_seed_times: list[int],
    edge_times: list[Tensor],
    with_edge_times: list[int],
    weights: list[Tensor],
    weighted: list[int],
    disjoint: bool,
    in_time: int,
    key: Size,
) -> _Lists:
    """Each list of tensors comes before that of their types."""


@declare(lambda graph, hops: _shapes(graph, hops, False), on_host=True)
def sample_by_budget_kernel(graph: _Graph, quotas: list[int], hops: int, key: Size) -> _Lists:
    """`hops` quotas for each node type in turn."""
