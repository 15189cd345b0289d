"""Training steps on a graph whose edges come in random order, and who takes them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from benchmarks.harness.cases import Case, Contender, Group, Process, Work, on_sparsel
from benchmarks.harness.selection import Selection
from benchmarks.inputs import operands
from benchmarks.inputs.graphs import Graph

PYG, HUGE_PAGES, COMPILED, DGL = "PyG", "PyG with huge pages", "compiled PyG", "DGL"


def graph_names(selection: Selection, real: Sequence[str], generated: str) -> list[str]:
    return [*(name for name in real if name in selection.catalogue.data_files), generated]


def shuffled_edges(graph: Graph) -> Tensor:
    ends = np.stack(graph.pattern().tocoo().coords).astype(np.int64)
    return torch.from_numpy(np.random.default_rng(0).permutation(ends, axis=1)).contiguous()


def seeded(model: torch.nn.Module) -> list[Tensor]:
    """Gives the same parameters on any version of torch."""
    parameters = [parameter for _, parameter in sorted(model.named_parameters())]
    for seed, parameter in enumerate(parameters):
        scale = parameter.size(-1) ** -0.5
        parameter.data = (operands.uniform(*parameter.shape, seed=seed) - 0.5) * scale
    return list(parameters)


def training(model: Any, compute_loss: Callable[[], Tensor]) -> Work:
    from benchmarks.suites.pyg.models import trainer

    parameters = seeded(model)

    def comparable(loss: Tensor) -> tuple[Tensor, Tensor]:
        return loss, torch.cat([p.grad.flatten() for p in parameters if p.grad is not None])

    return Work(partial(trainer(model), compute_loss), comparable=comparable)


def full_batch(
    name: str,
    graph: Graph,
    widths: tuple[int, int, int],
    compiles: bool = False,
    uses_dgl: bool = False,
) -> Work:
    from benchmarks.suites.pyg import models

    edges, layer = shuffled_edges(graph), models.LAYERS[name]
    given: list[Any] = [edges]
    if name == "GINE":
        given.append(operands.uniform(graph.entries, models.EDGE_FEATURES, seed=1) - 0.5)
    elif name == "RGCN":
        given.append(torch.arange(graph.entries) % models.RELATIONS)
    if uses_dgl:
        from benchmarks.suites.pyg import dgl_models

        layer, given = dgl_models.layer(name), [dgl_models.graph_for(name, edges, graph.rows)]
    model = models.Model(layer, *widths)
    if compiles:
        torch.compiler.reset()
    forward = torch.compile(model) if compiles else model
    x, y = operands.features(graph.rows, widths[0]) - 0.5, torch.arange(graph.rows) % widths[-1]
    return training(model, lambda: cross_entropy(forward(x, *given), y))


def case(
    group: Group, operation: str, data: str, prepare: Callable[..., Work], **more: Any
) -> Case:
    """Against each peer that the group compares with. PyG's result is the reference."""
    peers = {
        PYG: Contender(PYG, prepare),
        HUGE_PAGES: Contender(HUGE_PAGES, prepare, process=Process.HUGE_PAGES),
        COMPILED: Contender(COMPILED, partial(prepare, compiles=True)),
        DGL: Contender(DGL, partial(prepare, uses_dgl=True), is_checked=False),
    }
    rivals = [peers[comparison.title] for comparison in group.comparisons]
    contenders = (on_sparsel(prepare), *rivals)
    return Case(group, operation, data, contenders, (peers[PYG],), tolerance=2e-3, **more)
