"""A whole training step of unchanged PyG models that need a companion."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, mse_loss

from benchmarks.harness.cases import Case, Group, Process, Work, against
from benchmarks.harness.selection import Selection
from benchmarks.inputs.graphs import Graph
from benchmarks.suites.companions import sides
from benchmarks.suites.pyg.steps import graph_names, seeded, shuffled_edges


def _training(optimizer: torch.optim.Optimizer, compute_loss: Callable[[], Tensor]) -> Work:
    """The samples differ between libraries, so the check is that a few steps lower the loss."""

    def step() -> float:
        optimizer.zero_grad()
        loss = compute_loss()
        loss.backward()
        optimizer.step()
        return loss.item()

    return Work(step, comparable=lambda first: min(step() for _ in range(3)) < first)


def _classifier(name: str, clouds: int, points: int) -> Work:
    from benchmarks.suites.companions import models

    model, (pos, batch) = getattr(models, name)(), sides.clouds(clouds, points)
    optimizer, labels = torch.optim.Adam(seeded(model)), torch.arange(clouds) % 3
    return _training(optimizer, lambda: cross_entropy(model(pos, batch), labels))


def _schnet(molecules: int) -> Work:
    from torch_geometric.nn import SchNet

    model, (pos, batch) = SchNet(cutoff=5.0), sides.clouds(molecules, 18)
    atoms, energies = torch.arange(len(pos)) % 9 + 1, torch.full((molecules, 1), 10.0)
    optimizer = torch.optim.Adam(seeded(model), 1e-5)
    return _training(optimizer, lambda: mse_loss(model(atoms, 4 * pos, batch), energies))


def _node2vec(graph: Graph) -> Work:
    from torch_geometric.nn import Node2Vec

    torch.manual_seed(0)
    model = Node2Vec(shuffled_edges(graph), 128, 20, 10, 10, 0.5, 2.0, 1, graph.rows, sparse=True)
    optimizer = torch.optim.SparseAdam(list(model.parameters()), 0.05)
    starts = torch.randperm(graph.rows)[:128]
    return _training(optimizer, lambda: model.loss(*model.sample(starts)))


def cases(selection: Selection) -> Iterator[Case]:
    clouds, points, molecules = (2, 64, 4) if selection.quick else (8, 1024, 64)
    data = f"{clouds} clouds of {points} points"
    steps = [
        ("PointNet++", data, partial(_classifier, "PointNet2", clouds, points)),
        ("DGCNN", data, partial(_classifier, "DGCNN", clouds, points)),
        ("SchNet", f"{molecules} molecules of 18 atoms", partial(_schnet, molecules)),
    ]
    for graph in selection.square_graphs(graph_names(selection, ["astro_ph"], "powerlaw-1M")[:1]):
        steps.append(("Node2Vec", graph.name, partial(_node2vec, graph)))
    group = Group("A training step", (against(sides.ORIGINALS), against(sides.HUGE_PAGES)), "list")
    for model, data, prepare in steps:
        yield sides.case(
            group,
            model,
            data,
            prepare,
            sides.valid,
            ours=Process.SPARSEL_RUN,
            measures_kernels=True,
        )
