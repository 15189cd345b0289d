"""An ordinary PyG program: a two-layer GCN that classifies the nodes of a graph.

    python examples/gcn.py [graph.npz] [--epochs 100]

The file holds a CSR pattern (rowptr, col), features x, labels y, and train_idx and test_idx.
Without one, the program generates a graph of communities.
"""

import argparse

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv
from torch_geometric.utils import to_undirected


class GCN(torch.nn.Module):
    def __init__(self, features: int, classes: int, hidden: int = 64) -> None:
        super().__init__()
        self.first = GCNConv(features, hidden)
        self.second = GCNConv(hidden, classes)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        x = F.dropout(self.first(x, edge_index).relu(), 0.5, self.training)
        return self.second(x, edge_index)


class Trainer:
    def __init__(self, graph: Data) -> None:
        self.graph = graph
        self.model = GCN(graph.num_features, int(graph.y.max()) + 1)
        self.optimizer = torch.optim.Adam(self.model.parameters(), lr=0.01, weight_decay=5e-4)

    def step(self) -> None:
        self.optimizer.zero_grad()
        scores = self.model.train()(self.graph.x, self.graph.edge_index)
        nodes = self.graph.train_idx
        F.cross_entropy(scores[nodes], self.graph.y[nodes]).backward()
        self.optimizer.step()

    @torch.no_grad()
    def test_accuracy(self) -> float:
        guesses = self.model.eval()(self.graph.x, self.graph.edge_index).argmax(dim=1)
        return float((guesses == self.graph.y)[self.graph.test_idx].float().mean())


def load_graph(path: str) -> Data:
    arrays = {name: torch.from_numpy(array) for name, array in np.load(path).items()}
    row = torch.repeat_interleave(arrays["rowptr"].diff().long())
    return Data(
        x=F.normalize(arrays["x"].float(), p=1),
        edge_index=torch.stack([row, arrays["col"].long()]),
        **{name: arrays[name].long() for name in ("y", "train_idx", "test_idx")},
    )


def generate_graph() -> Data:
    """Communities with skewed degrees, whose features alone are too noisy to tell them apart."""
    nodes, edges, classes = 10_000, 500_000, 8
    y = torch.arange(nodes) % classes
    source = (nodes * torch.rand(edges) ** 2).long()
    anywhere = torch.randint(nodes, (edges,))
    same_class = anywhere - y[anywhere] + y[source]
    target = torch.where(torch.rand(edges) < 0.3, same_class, anywhere)
    order = torch.randperm(nodes)
    return Data(
        x=torch.randn(classes, 32)[y] + 5 * torch.randn(nodes, 32),
        edge_index=to_undirected(torch.stack([source, target])),
        y=y,
        train_idx=order[: nodes // 2],
        test_idx=order[nodes // 2 :],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a two-layer GCN.")
    parser.add_argument("graph", nargs="?", help="an .npz file; default: a generated graph")
    parser.add_argument("--epochs", type=int, default=100)
    options = parser.parse_args()

    torch.manual_seed(0)
    trainer = Trainer(load_graph(options.graph) if options.graph else generate_graph())
    for _ in range(options.epochs):
        trainer.step()
    print(f"test accuracy: {trainer.test_accuracy():.1%}")


if __name__ == "__main__":
    main()
