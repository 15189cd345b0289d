"""An ordinary PyG program: GraphSAGE, trained on sampled mini-batches.

    python examples/graphsage.py [graph.npz] [--epochs 20] [--workers 0]

The graph is read or generated as in gcn.py.
"""

import argparse

import torch
import torch.nn.functional as F
from gcn import generate_graph, load_graph
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import GraphSAGE


def train(graph: Data, epochs: int, workers: int) -> GraphSAGE:
    loader = NeighborLoader(
        Data(x=graph.x, y=graph.y, edge_index=graph.edge_index),
        num_neighbors=[10, 10],
        input_nodes=graph.train_idx,
        batch_size=64,
        shuffle=True,
        num_workers=workers,
    )
    classes = int(graph.y.max()) + 1
    model = GraphSAGE(graph.num_features, 64, num_layers=2, out_channels=classes, dropout=0.5)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    for _ in range(epochs):
        for batch in loader:
            optimizer.zero_grad()
            seeds = slice(batch.batch_size)  # A batch lists its seeds first.
            F.cross_entropy(model(batch.x, batch.edge_index)[seeds], batch.y[seeds]).backward()
            optimizer.step()
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description="Train GraphSAGE in mini-batches.")
    parser.add_argument("graph", nargs="?", help="an .npz file; default: a generated graph")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--workers", type=int, default=0, help="processes that sample")
    options = parser.parse_args()

    torch.manual_seed(0)
    graph = load_graph(options.graph) if options.graph else generate_graph()
    model = train(graph, options.epochs, options.workers).eval()
    with torch.no_grad():
        guesses = model(graph.x, graph.edge_index).argmax(dim=1)
    print(f"test accuracy: {(guesses == graph.y)[graph.test_idx].float().mean():.1%}")


if __name__ == "__main__":
    main()
