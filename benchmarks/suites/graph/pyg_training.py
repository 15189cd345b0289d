"""An ordinary PyG program. It knows nothing of sparsel, and every side runs it as it is."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch_geometric.nn import GCNConv, SAGEConv

LAYERS = {
    "GCN": lambda inputs, outputs: GCNConv(inputs, outputs, cached=True),
    "GraphSAGE": SAGEConv,
}


class Model(torch.nn.Module):
    def __init__(self, layer: str, inputs: int, hidden: int, classes: int) -> None:
        super().__init__()
        self.first = LAYERS[layer](inputs, hidden)
        self.second = LAYERS[layer](hidden, classes)

    def forward(self, x: Tensor, adj_t: Any) -> Tensor:
        return self.second(self.first(x, adj_t).relu(), adj_t)


def training_step(
    model: Model, x: Tensor, adj_t: Any, y: Tensor, train_idx: Tensor
) -> Callable[[], Tensor]:
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    def step() -> Tensor:
        optimizer.zero_grad()
        loss = cross_entropy(model(x, adj_t)[train_idx], y[train_idx])
        loss.backward()
        optimizer.step()
        return loss

    return step
