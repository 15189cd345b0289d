"""PyG's functions on edges, and torch's products with a COO or CSR matrix."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from benchmarks.harness.cases import Case, Contender, Group, Process, Work, against
from benchmarks.harness.selection import Selection
from benchmarks.inputs import operands
from benchmarks.inputs.graphs import Graph
from benchmarks.suites.pyg import steps

_FUNCTIONS = Group("PyG's functions", (against(steps.PYG),), "operations")
_PRODUCTS = Group("torch's sparse products, with the gradient", (against("torch"),), "operations")
_NAMES = "gcn_norm remove_self_loops softmax scatter coalesce sort_edge_index to_undirected"
_MULTIPLIERS: dict[str, Callable[..., torch.Tensor]] = {
    "torch.sparse.mm": torch.sparse.mm,
    "@": torch.matmul,
}


def cases(selection: Selection) -> Iterator[Case]:
    names = steps.graph_names(selection, ["cora", "tolokers", "astro_ph"], "powerlaw-1M")
    for graph in selection.square_graphs(names):
        for name in (*_NAMES.split(), "subgraph", "global_mean_pool"):
            yield steps.case(_FUNCTIONS, name, graph.name, partial(_function, name, graph))
        for name in _MULTIPLIERS:
            for layout in ("COO", "CSR"):
                product = partial(_product, name, layout, graph)
                ours = Contender("sparsel", product, process=Process.SPARSEL_RUN)
                torchs = Contender("torch", product)
                yield Case(_PRODUCTS, f"{name}, {layout}", graph.name, (ours, torchs), (torchs,))


def _function(name: str, graph: Graph) -> Work:
    """Each call gets new edges, so that nothing of the last one helps it."""
    from torch_geometric import nn, utils
    from torch_geometric.nn.conv.gcn_conv import gcn_norm

    edges, nodes = steps.shuffled_edges(graph), graph.rows
    scores, x = operands.uniform(graph.entries, 4), operands.features(nodes, 64)
    rows = operands.uniform(graph.entries, 32) if name == "scatter" else None
    half = torch.arange(0, nodes, 2)
    calls: dict[str, Callable[[torch.Tensor], Any]] = {
        "gcn_norm": lambda e: gcn_norm(e, None, nodes),
        "softmax": lambda e: utils.softmax(scores, e[1], None, nodes),
        "scatter": lambda e: utils.scatter(rows, e[1], 0, nodes, "max"),
        "subgraph": lambda e: utils.subgraph(half, e, None, True, nodes),
        "global_mean_pool": lambda _: nn.global_mean_pool(x, torch.arange(nodes) // 25),
    }
    return Work(calls.get(name) or getattr(utils, name), fresh=edges.clone)


def _product(name: str, layout: str, graph: Graph) -> Work:
    matrix = operands.Csr.from_pattern(graph.pattern()).to_torch()
    matrix = matrix.to_sparse_coo() if layout == "COO" else matrix
    x, grad = operands.features(graph.rows, 64).requires_grad_(), operands.features(graph.rows, 64)

    def call() -> Any:
        out = _MULTIPLIERS[name](matrix, x)
        return out, torch.autograd.grad(out, x, grad)

    return Work(call)
