"""Training steps on citation graphs, on batches of molecules, and on sampled mini-batches."""

import warnings
from collections.abc import Iterator
from functools import partial
from itertools import cycle

import torch
from torch.nn.functional import cross_entropy

from benchmarks.harness.cases import Case, Contender, Group, Process, Work, against, on_sparsel
from benchmarks.harness.selection import Selection
from benchmarks.inputs import operands
from benchmarks.inputs.generators import molecule
from benchmarks.inputs.graphs import Graph
from benchmarks.suites.pyg import steps

_SMALL = Group("Small graphs", (against(steps.PYG),), "list")
_PYG_LIB = "PyG with pyg-lib"
_SAMPLED = Group("An epoch of mini-batches", (against(_PYG_LIB),), "list")
_LAYERS = ("GCN", "GraphSAGE", "GIN", "GAT")
# The features and classes of the real data.
_CITATIONS = {"cora": (1433, 7), "citeseer": (3703, 6)}
_WIDTH, _BATCHES = 64, 8


def cases(selection: Selection) -> Iterator[Case]:
    for name in [] if selection.chosen_graphs or selection.quick else _CITATIONS:
        if name in selection.catalogue.data_files:
            (features, classes), graph = _CITATIONS[name], selection.catalogue.load(name)
            for layer in _LAYERS:
                step = partial(steps.full_batch, layer, graph, (features, _WIDTH, classes))
                yield steps.case(_SMALL, layer, name, step)
    for count in (32,) if selection.quick else (32, 128):
        for layer in _LAYERS:
            step = partial(_molecules, layer, count)
            yield steps.case(_SMALL, layer, f"{count} molecules", step)

    names = steps.graph_names(selection, ["tolokers", "astro_ph"], "powerlaw-1M")
    for graph in selection.square_graphs(names):
        for layer in ("GraphSAGE", "GAT"):
            epoch = partial(_epoch, layer, graph)
            contenders = on_sparsel(epoch), Contender(_PYG_LIB, epoch, process=Process.ORIGINAL)
            # Samplers draw differently, so the check is on a batch that takes every neighbour.
            reference = Contender(steps.PYG, epoch)
            yield Case(_SAMPLED, layer, graph.name, contenders, (reference,), tolerance=2e-3)


def _molecules(layer: str, count: int) -> Work:
    """Each step gets a new batch, as from a loader."""
    from torch_geometric.data import Batch, Data
    from torch_geometric.nn import global_mean_pool

    from benchmarks.suites.pyg import models

    def graph(seed: int) -> Data:
        edges = torch.from_numpy(molecule(seed, 23))
        return Data(operands.uniform(int(edges.max()) + 1, _WIDTH, seed=seed) - 0.5, edges)

    batches = cycle(
        [Batch.from_data_list([graph(at * count + i) for i in range(count)]) for at in range(4)]
    )
    model, y = models.Model(models.LAYERS[layer], *[_WIDTH] * 3), torch.arange(count) % _WIDTH

    def loss() -> torch.Tensor:
        batch = next(batches)
        nodes = model(batch.x, batch.edge_index.clone())
        return cross_entropy(global_mean_pool(nodes, batch.batch.clone()), y)

    return steps.training(model, loss)


def _epoch(layer: str, graph: Graph) -> Work:
    from torch_geometric.data import Data
    from torch_geometric.loader import NeighborLoader

    from benchmarks.suites.pyg import models

    warnings.filterwarnings("ignore", "Using 'NeighborSampler' without a 'pyg-lib'")
    x, y = operands.features(graph.rows, _WIDTH) - 0.5, torch.arange(graph.rows) % _WIDTH
    data = Data(x, steps.shuffled_edges(graph), y=y)
    seeds = torch.arange(graph.rows)[: _BATCHES * 1024]
    loader = NeighborLoader(data, [25, 10], seeds, batch_size=1024)
    model = models.Model(models.LAYERS[layer], *[_WIDTH] * 3)
    steps.seeded(model)
    step = models.trainer(model)

    def loss_of(batch: Data) -> torch.Tensor:
        count = batch.batch_size
        return cross_entropy(model(batch.x, batch.edge_index)[:count], batch.y[:count])

    def epoch() -> None:
        for batch in loader:
            step(partial(loss_of, batch))

    def whole_neighbourhoods(_: None) -> torch.Tensor:
        steps.seeded(model)
        return loss_of(next(iter(NeighborLoader(data, [-1, -1], seeds, batch_size=16))))

    return Work(epoch, comparable=whole_neighbourhoods)
