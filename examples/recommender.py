"""Trains a recommender on real votes, quantizes it to int4, saves, loads and scores it.

Usage: python examples/recommender.py [wiki_vote.npz]

Row u of the graph lists the candidates that user u voted for (SNAP's wiki-Vote; Leskovec,
Huttenlocher and Kleinberg, 2010). One vote of each user is hidden, and a model scores a hit if that
candidate is among its first ten. A user is the mean of the rows of their other votes.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sparsel import nn

WIDTH, BATCH, EPOCHS, TOP = 64, 256, 60, 10
MIN_VOTES = 3


class Recommender(torch.nn.Module):
    def __init__(self, histories: torch.nn.Module, candidates: int) -> None:
        super().__init__()
        self.histories = histories
        self.scores = torch.nn.Linear(WIDTH, candidates)

    def forward(self, votes: Tensor) -> Tensor:
        """From a bool matrix of users by candidates, to a score for each pair."""
        offsets = torch.nn.functional.pad(votes.sum(1).cumsum(0), (1, 0))
        return self.scores(self.histories(votes.nonzero()[:, 1], offsets))


def read_votes(path: Path) -> Tensor:
    with np.load(path) as graph:
        lengths = torch.from_numpy(graph["rowptr"]).long().diff()
        _, candidates = torch.from_numpy(graph["col"]).unique(return_inverse=True)
    votes = torch.zeros(len(lengths), int(candidates.max()) + 1, dtype=torch.bool)
    votes[torch.repeat_interleave(lengths), candidates] = True
    return votes[lengths >= MIN_VOTES]


def hide_one(votes: Tensor) -> tuple[Tensor, Tensor]:
    counts = votes.sum(1)
    picks = counts.cumsum(0) - 1 - (torch.rand(len(votes)) * counts).long()
    hidden = votes.nonzero()[picks, 1]
    return votes.scatter(1, hidden[:, None], False), hidden


def hit_rate(scores: Tensor, known: Tensor, hidden: Tensor) -> float:
    best = scores.masked_fill(known, -torch.inf).topk(TOP).indices
    return (best == hidden[:, None]).any(1).float().mean().item()


def train(model: Recommender, tables: nn.FusedEmbeddingBags, votes: Tensor) -> None:
    optimizer = torch.optim.Adam(model.scores.parameters(), lr=0.01)
    for _ in range(EPOCHS):
        for users in torch.randperm(len(votes)).split(BATCH):
            known, hidden = hide_one(votes[users])
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(known), hidden).backward()
            optimizer.step()
            tables.optimizer.step()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    default = Path(os.environ.get("SPARSEL_DATA_DIR", ".")) / "wiki_vote.npz"
    parser.add_argument("votes", nargs="?", type=Path, default=default)
    path = parser.parse_args().votes
    if not path.is_file():
        parser.error(f"there is no file {path}; name one, or set SPARSEL_DATA_DIR")

    torch.manual_seed(0)
    known, hidden = hide_one(read_votes(path))
    candidates = known.size(1)
    popularity = known.sum(0).float().expand(known.shape)
    print(f"most popular: {hit_rate(popularity, known, hidden):.1%}")

    sizes = [(candidates, WIDTH)]
    tables = nn.FusedEmbeddingBags(sizes, nn.RowwiseAdagrad(lr=0.1), mode="mean")
    tables.table(0).mul_(0.1)
    model = Recommender(tables, candidates)
    train(model, tables, known)
    print(f"float32, {tables.weight.nbytes:,} bytes: {hit_rate(model(known), known, hidden):.1%}")

    model.histories = nn.QuantizedEmbeddingBags.from_float(tables, "int4")
    small = nn.QuantizedEmbeddingBags(sizes, "int4", mode="mean")
    served = Recommender(small, candidates)
    with tempfile.TemporaryDirectory() as folder:
        torch.save(model.state_dict(), Path(folder, "model.pt"))
        served.load_state_dict(torch.load(Path(folder, "model.pt")))
    print(f"int4, {small.weight.nbytes:,} bytes: {hit_rate(served(known), known, hidden):.1%}")


if __name__ == "__main__":
    main()
