"""A whole training step of an unchanged two-layer PyG model."""

from collections.abc import Iterator
from functools import partial

import scipy.sparse as sp
import torch

from benchmarks.harness.cases import ORIGINAL, Case, Contender, Group, Work, against, both_sides
from benchmarks.harness.selection import Selection
from benchmarks.inputs import operands
from benchmarks.inputs.graphs import Graph

_GROUP = Group("Training step", (against(ORIGINAL),), "list")
_GRAPH = "tolokers"
_STAND_IN = "powerlaw-1M"
_HIDDEN = 64
# As in tolokers, which trains on half of its nodes.
_FEATURES = 10
_CLASSES = 2


def cases(selection: Selection) -> Iterator[Case]:
    default = _GRAPH if _GRAPH in selection.catalogue.data_files else _STAND_IN
    for graph in selection.square_graphs([default]):
        for hidden in selection.chosen_widths or [_HIDDEN]:
            for model in ("GCN", "GraphSAGE"):
                step = partial(_step, model, graph, hidden)
                ours, original = both_sides(step)
                torch_csr = Contender("torch CSR", partial(step, uses_torch_sparse=False))
                yield Case(
                    _GROUP,
                    model,
                    graph.name,
                    (ours, original),
                    references=(original, torch_csr),
                    variant=f"width {hidden}",
                    tolerance=1e-3,
                    measures_kernels=True,
                )


def _step(layer: str, graph: Graph, hidden: int, uses_torch_sparse: bool = True) -> Work:
    from benchmarks.suites.graph.pyg_training import Model, training_step

    # GCN would count a diagonal entry twice with one kind of matrix and once with the other.
    pattern = graph.pattern()
    csr = operands.Csr.from_pattern((sp.tril(pattern, -1) + sp.triu(pattern, 1)).tocsr())
    if uses_torch_sparse:
        adj_t = csr.to_sparse_tensor(has_value=False).fill_cache_()
    else:
        adj_t = csr._replace(value=torch.ones_like(csr.value)).to_torch()

    model = Model(layer, _FEATURES, hidden, _CLASSES)
    parameters = [parameter for _, parameter in sorted(model.named_parameters())]
    for seed, parameter in enumerate(parameters):
        parameter.data = (operands.uniform(*parameter.shape, seed=seed) - 0.5) / 4
    x = operands.features(graph.rows, _FEATURES) - 0.5
    y = (x.sum(dim=1) > 0).long()
    step = training_step(model, x, adj_t, y, train_idx=torch.arange(0, graph.rows, 2))
    return Work(step, comparable=lambda loss: (loss, [parameter.grad for parameter in parameters]))
