"""Each of PyG's loaders trains a model, on a graph whose edges give a node's class away."""

import sys

import pytest
import torch
import torch.nn.functional as F
from torch_geometric import loader
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import SAGEConv
from torch_geometric.utils import to_undirected

from tests.processes import ROOT, printed_accuracy, run

NODES, CLASSES = 240, 3
READS = ("item", "read_by", "user")


@pytest.fixture
def graph():
    """Users have no features. Their neighbours, the items, show the class that they share."""
    y = torch.arange(NODES) % CLASSES
    user = torch.arange(NODES // 2).repeat(6)
    item = NODES // 2 + CLASSES * torch.randint(NODES // 2 // CLASSES, user.shape) + y[user]
    is_user = torch.arange(NODES) < NODES // 2
    x = F.one_hot(y).float() * ~is_user[:, None]
    return Data(x=x, y=y, is_user=is_user, edge_index=to_undirected(torch.stack([user, item])))


def typed(graph):
    data = HeteroData(user={"x": graph.x, "y": graph.y}, item={"x": graph.x})
    data[READS].edge_index = graph.edge_index
    data["user", "reads", "item"].edge_index = graph.edge_index
    return data


# Each of these yields (features of sources and targets, edges, targets to score, their classes).


def plain(batches):
    for batch in batches:
        seeds = torch.arange(batch.batch_size)
        yield batch.x, batch.edge_index, seeds, batch.y[seeds]


def of_users(batches):
    for batch in batches:
        users = batch["user"]
        seeds = torch.arange(users.batch_size)
        yield (batch["item"].x, users.x), batch[READS].edge_index, seeds, users.y[seeds]


def of_subgraphs(batches):
    for batch in batches:
        scored = batch.edge_index[1].unique()
        scored = scored[batch.is_user[scored]]
        yield batch.x, batch.edge_index, scored, batch.y[scored]


def neighbors(graph, **options):
    return plain(
        loader.NeighborLoader(graph, [3, 2], input_nodes=graph.is_user, batch_size=30, **options)
    )


def typed_neighbors(graph, **options):
    seeds = ("user", graph.is_user)
    return of_users(
        loader.NeighborLoader(typed(graph), [3, 2], input_nodes=seeds, batch_size=30, **options)
    )


def hgt(graph, **options):
    seeds = ("user", graph.is_user)
    return of_users(loader.HGTLoader(typed(graph), [60, 10], seeds, batch_size=30, **options))


def links(graph, **options):
    for batch in loader.LinkNeighborLoader(
        graph, [3], batch_size=400, neg_sampling="binary", **options
    ):
        ends = batch.edge_label_index.unique()
        users = ends[batch.is_user[ends]]
        yield batch.x, batch.edge_index, users, batch.y[users]


def layers(graph, **options):
    sampler = loader.NeighborSampler(graph.edge_index, [3], graph.is_user, batch_size=30, **options)
    for size, nodes, (edge_index, _, _) in sampler:
        yield graph.x[nodes], edge_index, torch.arange(size), graph.y[nodes[:size]]


def shadow(graph, **options):
    for batch in loader.ShaDowKHopSampler(graph, 2, 3, graph.is_user, batch_size=30, **options):
        yield batch.x, batch.edge_index, batch.root_n_id, batch.y


def saint(sampler, size, **own):
    return lambda graph, **options: of_subgraphs(
        sampler(graph, size, num_steps=4, sample_coverage=1, log=False, **own, **options)
    )


def clusters(graph, **options):
    parts = loader.ClusterData(graph, 8, log=False)
    return of_subgraphs(loader.ClusterLoader(parts, batch_size=2, shuffle=True, **options))


LOADERS = {
    "neighbors": neighbors,
    "induced": lambda graph, **options: neighbors(graph, subgraph_type="induced", **options),
    "typed": typed_neighbors,
    "typed, induced": lambda g, **options: typed_neighbors(g, subgraph_type="induced", **options),
    "links": links,
    "layers": layers,
    "hgt": hgt,
    "shadow": shadow,
    "saint nodes": saint(loader.GraphSAINTNodeSampler, 100),
    "saint edges": saint(loader.GraphSAINTEdgeSampler, 40),
    "saint walks": saint(loader.GraphSAINTRandomWalkSampler, 20, walk_length=2),
    "clusters": clusters,
}


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", LOADERS)
def test_the_loader_trains_a_model(graph, name, workers):
    model = SAGEConv(CLASSES, CLASSES)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.2)
    for x, edge_index, scored, y in list(LOADERS[name](graph, num_workers=workers)) * 5:
        optimizer.zero_grad()
        F.cross_entropy(model(x, edge_index)[scored], y).backward()
        optimizer.step()
    assert torch.equal(model(graph.x, graph.edge_index).argmax(1)[:120], graph.y[:120])


def test_workers_differ_from_each_other_and_follow_the_seed(graph):
    def epoch():
        torch.manual_seed(1)
        same_seeds = torch.arange(10).repeat(2)
        batches = loader.NeighborLoader(graph, [2, 2], same_seeds, batch_size=10, num_workers=2)
        return [batch.e_id.tolist() for batch in batches]

    of_first_worker, of_second_worker = epoch()
    assert of_first_worker != of_second_worker
    assert epoch() == [of_first_worker, of_second_worker]


def test_graphsage_reaches_77_percent_on_cora(data_dir):
    result = run(sys.executable, ROOT / "examples" / "graphsage.py", data_dir / "cora.npz")
    assert printed_accuracy(result.stdout) >= 77
