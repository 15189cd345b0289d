"""PyG with the companions in sight."""

import copy

import pytest
import torch
from torch.testing import assert_close
from torch_geometric import backend, nn, typing, utils
from torch_geometric.data import Data
from torch_geometric.loader import LinkNeighborLoader, NeighborLoader
from torch_geometric.utils._scatter import scatter_argmax

import torch_scatter
from sparsel._takeover import pyg_walks
from tests.torch.pyg.sides import check_both, ours, random_edges, with_gradients
from tests.torch.takeover.operators import largest_allocation

LINE = torch.tensor([[0.0], [1], [5], [6]])


def test_pyg_sees_them():
    for flag in ("PYG_LIB", "TORCH_SCATTER", "KNN", "SPLINE", "EDGE_TIME_NEIGHBOR_SAMPLE"):
        assert getattr(typing, f"WITH_{flag}")


@pytest.mark.parametrize("forced", [None, True])
def test_rgcn_averages_each_relation(forced, monkeypatch):
    monkeypatch.setattr(backend, "use_segment_matmul", forced)
    layer = nn.RGCNConv(1, 1, 300, root_weight=False, bias=False)
    layer.weight.data.fill_(1)
    assert layer(torch.ones(3, 1), torch.tensor([[1, 2], [0, 0]]), torch.arange(2))[0] == 2


def test_typed_linear_layers():
    by_name = nn.HeteroDictLinear(2, 3, types=list("abcdefghijk"))
    given = {name: torch.randn(2, 2) for name in reversed(by_name.types)}
    assert_close(by_name(given), {name: by_name.lins[name](x) for name, x in given.items()})
    layer, x, kinds = nn.HeteroLinear(2, 3, 4), torch.randn(9, 2), torch.randint(4, [9])
    expected = (x.unsqueeze(1) @ layer.weight[kinds]).squeeze(1) + layer.bias[kinds]
    assert_close(layer(x, kinds), expected)
    assert_close(torch.jit.script(layer)(x, kinds), expected)
    assert layer(x[:0], kinds[:0]).shape == (0, 3)


def test_ties_are_settled_as_without_them():
    x = torch.tensor([2.0, 2, torch.inf], requires_grad=True)
    out = utils.segment(x, torch.tensor([0, 2, 3]), "max")
    assert (out.tolist(), torch.autograd.grad(out[0], x)[0].tolist()) == ([2, 0], [0.5, 0.5, 0])
    assert scatter_argmax(x[:2], torch.tensor([0, 0]), dim_size=3).tolist() == [1, 2, 2]
    assert utils.segment(x[None, :2], torch.tensor([[0, 2]])).tolist() == [[4]]


@pytest.mark.parametrize(
    "function", [utils.softmax, utils.segment, utils.scatter, utils.index_sort]
)
def test_scripts_need_only_torch(function):
    graph = str(torch.jit.script(function).inlined_graph)
    assert not any(f"{space}::" in graph for space in ("pyg", "torch_scatter", "sparsel"))


class Scattering(nn.MessagePassing):
    def forward(self, x, edge_index, function):
        self.function = function
        return self.propagate(edge_index, x=x)

    def message(self, x_i, x_j):
        return (x_j - x_i).relu()

    def aggregate(self, inputs, index):
        return getattr(torch_scatter, self.function)(inputs, index, dim=self.node_dim)


@pytest.mark.parametrize("name", ["add", "mean", "max", "softmax", "std", "logsumexp"])
def test_a_layer_that_aggregates_by_torch_scatter(name):
    x, edges = torch.randn(20, 64, requires_grad=True), random_edges(20, 20, 2000)

    def step():
        return with_gradients(Scattering()(x, edges, f"scatter_{name}"), [x])

    check_both(step, rtol=1e-4, atol=1e-4)
    if name in ("add", "mean"):
        with ours():
            assert largest_allocation(step) < 2000 * 64


def test_searches():
    pair = LINE[:2]
    assert nn.knn(pair, pair, 1, torch.tensor([0, 1]), torch.tensor([0, 0])).tolist() == [
        [0, 1],
        [0, 0],
    ]
    assert nn.knn_graph(torch.zeros(9, 2), 2).size(1) == 18
    assert nn.radius_graph(LINE, 2.0, flow="target_to_source").tolist() == [
        [0, 1, 2, 3],
        [1, 0, 3, 2],
    ]
    assert_close(torch.jit.script(nn.knn_graph)(LINE, 2), nn.knn_graph(LINE, 2))


@pytest.mark.parametrize(
    "call",
    [
        lambda batch: nn.knn_graph(LINE, 1, batch),
        lambda batch: nn.radius(LINE, LINE, 1, batch, batch),
        lambda batch: nn.fps(LINE, batch),
        lambda batch: nn.DynamicEdgeConv(torch.nn.Identity(), 2)(LINE, batch),
        lambda batch: nn.GravNetConv(1, 1, 2, 2, k=2)(LINE, batch),
    ],
)
def test_an_unsorted_batch_is_refused(call):
    with pytest.raises(ValueError, match=r"batch must not decrease, but batch\[2\] is 0"):
        call(torch.tensor([0, 1, 0, 1]))


def test_a_batch_of_the_wrong_length_or_on_one_side():
    halves = torch.tensor([0, 0, 1, 1])
    with pytest.raises(ValueError, match="fps: batch has 2 ids for 4 points"):
        nn.fps(LINE, halves[:2])
    with pytest.raises(ValueError, match="need a batch for y too"):
        nn.knn(LINE, LINE, 1, halves)
    assert nn.knn(LINE, LINE, 1, None, halves)[1].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
def test_scripts_reduce_in_any_dimension(reduce):
    x, ptr = torch.randn(3, 5), torch.tensor([0, 2, 2, 5])
    for given in ((x, ptr[None], reduce), (x.T, ptr, reduce)):
        assert_close(torch.jit.script(utils.segment)(*given), utils.segment(*given))


def test_models_of_points_compile_whole():
    layer, pos, batch = (
        nn.DynamicEdgeConv(torch.nn.Linear(6, 2), 3),
        torch.randn(20, 3),
        torch.arange(20) // 10,
    )

    def search(pos, batch):
        return nn.radius_graph(pos, 1.0, batch), nn.fps(pos, batch, random_start=False)

    assert_close(
        torch.compile(search, fullgraph=True, backend="eager")(pos, batch), search(pos, batch)
    )
    assert_close(torch.compile(layer, backend="eager")(pos, batch), layer(pos, batch))


def test_loaders_in_time_and_by_weight():
    edges, times = torch.randint(30, [2, 400]), torch.randperm(400)
    data = Data(edge_index=edges, time=times, weight=(times % 2).float(), num_nodes=30)
    options = {"edge_label_index": edges, "edge_label_time": times - 1, "time_attr": "time"}
    for batch in LinkNeighborLoader(data, [3, 3], batch_size=100, num_workers=1, **options):
        assert (batch.time <= batch.edge_label_time[batch.batch[batch.edge_index[0]]]).all()
        assert torch.equal(batch.n_id[batch.edge_index], edges[:, batch.e_id])
    batch = next(iter(NeighborLoader(data, [1], batch_size=30, weight_attr="weight")))
    assert batch.weight.tolist() == [1] * 30


def walkers(sparse):
    edges, kind = torch.randint(40, [2, 300]), ("a", "to", "a")
    yield nn.Node2Vec(edges, 8, 6, 3, 2, 0.5, 2.0, sparse=sparse)
    yield nn.MetaPath2Vec({kind: edges}, 8, [kind], 6, 3, 2, sparse=sparse)


@pytest.mark.parametrize("sparse", [False, True])
def test_the_loss_of_walks(sparse, monkeypatch):
    monkeypatch.setattr(pyg_walks, "FEWEST_ELEMENTS", 0)
    for model in walkers(sparse):
        model.embedding.weight.data /= 2
        walks, twin, seen = next(iter(model.loader(batch_size=20))), copy.deepcopy(model), []
        twin.embedding.register_forward_hook(lambda *args, seen=seen: seen.append(args))
        losses = [each.loss(*walks) for each in (model, twin)]
        assert_close(*losses)
        sum(losses).backward()
        assert_close(*(each.embedding.weight.grad.to_dense() for each in (model, twin)))
        assert (model.embedding.weight.grad.is_sparse, len(seen)) == (sparse, 4)
        for bad in (-1, 99):
            with pytest.raises(IndexError, match="index out of range in self"):
                model.loss(walks[0].clone().fill_(bad), walks[1])
