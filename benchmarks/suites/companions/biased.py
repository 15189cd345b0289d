"""Walks with p and q, and pyg-lib's temporal, weighted and disjoint neighbour sampling."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.harness.cases import Case, Work
from benchmarks.harness.selection import Selection
from benchmarks.inputs import operands
from benchmarks.inputs.graphs import Graph
from benchmarks.suites.companions import sides
from benchmarks.suites.pyg.steps import graph_names
from benchmarks.suites.sampling import samples

_LENGTH = 20
_FANOUTS = [10, 10]
_SAMPLES = ("disjoint", "edge times", "edge times, the last", "node times", "weighted")


def _walks(graph: Graph, p: float, q: float) -> Work:
    import torch_cluster  # noqa: F401

    (ptr, ids), starts = samples.plain(graph), torch.arange(10_000) * 7919 % graph.rows

    def walk() -> Tensor:
        return torch.ops.torch_cluster.random_walk(ptr, ids, starts, _LENGTH, p, q)[0]

    return Work(walk, comparable=partial(samples.is_walk, graph, starts, _LENGTH))


def _neighbors(graph: Graph, kind: str) -> Work:
    from pyg_lib.sampler import neighbor_sample

    adjacency, seeds = samples.plain(graph), samples.batches(graph.rows, 1024)
    (ptr, ids), turns = adjacency, itertools.cycle(seeds)
    options: dict[str, Any] = {"disjoint": kind != "weighted"}
    # Rows ascend by id, and so by these times. A seed sees half of its row, or more.
    latest = torch.from_numpy(np.linspace(graph.rows // 2, graph.rows, len(seeds[0]))).long()
    if kind == "weighted":
        options["edge_weight"] = operands.uniform(len(ids), seed=0) + 0.01
    elif kind != "disjoint":
        options |= {
            "seed_time": latest,
            "temporal_strategy": "last" if "last" in kind else "uniform",
        }
        options |= (
            {"edge_time": ids.clone()}
            if "edge" in kind
            else {"node_time": torch.arange(graph.rows)}
        )

    def is_right(sample: tuple[Any, ...]) -> bool:
        row, col, node, edge = sample[:4]
        tree, node = node.T if options["disjoint"] else (torch.zeros_like(node), node)
        is_early = "times" not in kind or bool((node[col] <= latest[tree[col]]).all())
        return (
            len(edge) > 0
            and adjacency.holds(node[row], node[col], edge)
            and is_early
            and torch.equal(tree[row], tree[col])
        )

    return Work(lambda: neighbor_sample(ptr, ids, next(turns), _FANOUTS, **options), None, is_right)


def cases(selection: Selection) -> Iterator[Case]:
    names = graph_names(selection, ["tolokers", "astro_ph"], "powerlaw-20M")
    graphs = list(selection.square_graphs(names))
    group = sides.group("Walks with p and q")
    for (p, q), graph in itertools.product([(0.25, 4.0), (4.0, 0.25), (1.0, 0.5)], graphs):
        yield sides.case(
            group, f"p = {p}, q = {q}", graph.name, partial(_walks, graph, p, q), sides.valid
        )
    group = sides.group("Neighbour sampling")
    for kind, graph in itertools.product(_SAMPLES, graphs):
        yield sides.case(group, kind, graph.name, partial(_neighbors, graph, kind), sides.valid)
