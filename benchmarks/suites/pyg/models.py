"""Ordinary PyG programs. They know nothing of sparsel, and every side runs them as they are."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import Linear, ReLU, Sequential
from torch_geometric import nn
from torch_geometric.utils import degree

HEADS, EDGE_FEATURES, RELATIONS = 4, 8, 4


class OwnLayer(nn.MessagePassing):
    """A layer as users write it, which weighs each neighbour by its own degree."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(aggr="add")
        self.linear = Linear(inputs, outputs)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        scale = degree(edge_index[0], x.size(0)).clamp(min=1).pow(-0.5).view(-1, 1)
        return self.propagate(edge_index, x=self.linear(x), scale=scale)

    def message(self, x_j: Tensor, scale_j: Tensor) -> Tensor:
        return scale_j * x_j


def perceptron(inputs: int, outputs: int) -> torch.nn.Module:
    return Sequential(Linear(inputs, outputs), ReLU(), Linear(outputs, outputs))


def _in_heads(layer: Any) -> Callable[[int, int], torch.nn.Module]:
    return lambda n, m: layer(n, m // HEADS, HEADS) if m % HEADS == 0 else layer(n, m)


def _pna(inputs: int, outputs: int) -> torch.nn.Module:
    reductions = ["mean", "min", "max", "std"]
    return nn.PNAConv(inputs, outputs, reductions, ["identity"], torch.tensor([1, 1]))


LAYERS: dict[str, Callable[[int, int], torch.nn.Module]] = {
    "GCN": nn.GCNConv,
    "GraphSAGE": nn.SAGEConv,
    "GIN": lambda n, m: nn.GINConv(perceptron(n, m)),
    "Own layer": OwnLayer,
    "GAT": _in_heads(nn.GATConv),
    "GATv2": _in_heads(nn.GATv2Conv),
    "Transformer": _in_heads(nn.TransformerConv),
    "GraphSAGE with max": lambda n, m: nn.SAGEConv(n, m, "max"),
    "GINE": lambda n, m: nn.GINEConv(perceptron(n, m), edge_dim=EDGE_FEATURES),
    "RGCN": lambda n, m: nn.RGCNConv(n, m, RELATIONS),
    "EdgeConv": lambda n, m: nn.EdgeConv(Linear(2 * n, m)),
    "PNA": _pna,
}


class Model(torch.nn.Module):
    def __init__(self, layer: Callable[[int, int], torch.nn.Module], *widths: int) -> None:
        super().__init__()
        self.first, self.second = layer(*widths[:2]), layer(*widths[1:])

    def forward(self, x: Tensor, *graph: Any) -> Tensor:
        return self.second(self.first(x, *graph).relu(), *graph)


def trainer(model: torch.nn.Module) -> Callable[[Callable[[], Tensor]], Tensor]:
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)

    def step(compute_loss: Callable[[], Tensor]) -> Tensor:
        optimizer.zero_grad()
        loss = compute_loss()
        loss.backward()
        optimizer.step()
        return loss

    return step
