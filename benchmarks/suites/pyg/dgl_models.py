"""The same layers in DGL, on a graph that is built once."""

import os
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

os.environ["DGLBACKEND"] = "pytorch"
import dgl
from dgl import nn

from benchmarks.suites.pyg.models import HEADS, perceptron

_LAYERS: dict[str, Callable[[int, int], torch.nn.Module]] = {
    "GCN": nn.GraphConv,
    "GraphSAGE": lambda n, m: nn.SAGEConv(n, m, "mean"),
    "GIN": lambda n, m: nn.GINConv(perceptron(n, m)),
    "Own layer": lambda n, m: nn.GraphConv(n, m, "left", allow_zero_in_degree=True),
    "GAT": lambda n, m: nn.GATConv(n, m // HEADS, HEADS),
    "GATv2": lambda n, m: nn.GATv2Conv(n, m // HEADS, HEADS),
    # DGL's nearest layer. It has two projections where PyG's has four.
    "Transformer": lambda n, m: nn.DotGatConv(n, m // HEADS, HEADS, allow_zero_in_degree=True),
}


class _Layer(torch.nn.Module):
    def __init__(self, layer: torch.nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor, graph: Any) -> Tensor:
        return self.layer(graph, x).flatten(1)


def layer(name: str) -> Callable[[int, int], torch.nn.Module]:
    return lambda inputs, outputs: _Layer(_LAYERS[name](inputs, outputs))


def graph_for(name: str, edge_index: Tensor, nodes: int) -> Any:
    graph = dgl.graph(tuple(edge_index), num_nodes=nodes)
    if name in ("GCN", "GAT", "GATv2"):
        graph = graph.remove_self_loop().add_self_loop()
    graph.create_formats_()
    return graph
