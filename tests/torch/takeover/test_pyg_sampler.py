"""Which of NeighborLoader's samples are ours, with a stand-in for pyg-lib."""

import sys
from types import SimpleNamespace

import pytest
import torch
import torch_geometric.typing
from torch_geometric.data import Data, HeteroData
from torch_geometric.loader import HGTLoader, NeighborLoader
from torch_geometric.nn import GraphSAGE
from torch_geometric.sampler import NeighborSampler, NodeSamplerInput

from sparsel._takeover import Unrecognised, pyg_sampler
from tests.processes import SPARSEL, profile_rows, run

EDGES = torch.tensor([[1, 2, 3, 3, 4], [0, 0, 1, 2, 3]])
WHO_SERVES = """
import sys; sys.modules["pyg_lib"] = None
import torch, torch_geometric as pyg
graph = pyg.data.Data(edge_index=torch.tensor([[0, 1], [1, 0]]), num_nodes=2)
batches = pyg.loader.NeighborLoader(graph, [1], {options})
print(*(batch.get("num_sampled_nodes") for batch in batches))
pyg.sampler.NeighborSampler(graph, [1], sample_direction="backward")._sample(torch.tensor([0]))
"""


class CalledPygLib(Exception):
    pass


@pytest.fixture(autouse=True)
def _pyg_lib(monkeypatch):
    def operator(*_arguments):
        raise CalledPygLib

    operators = SimpleNamespace(neighbor_sample=operator, hetero_neighbor_sample=operator)
    monkeypatch.setattr(torch.ops, "pyg", operators)
    for flag in ("PYG_LIB", "WEIGHTED_NEIGHBOR_SAMPLE", "EDGE_TIME_NEIGHBOR_SAMPLE"):
        monkeypatch.setattr(torch_geometric.typing, f"WITH_{flag}", True)


def plain(edges=EDGES):
    return Data(x=torch.randn(6, 2), time=torch.arange(6), edge_index=edges, weight=torch.ones(5))


def typed(edges=EDGES):
    data = HeteroData(a={"num_nodes": 6, "time": torch.arange(6)}, b={"num_nodes": 6})
    for edge_type in (("b", "to", "a"), ("a", "to", "b")):
        data[edge_type].update({"edge_index": edges, "weight": torch.ones(5)})
    return data


def test_a_batch_tells_the_size_of_each_hop():
    seeds = torch.tensor([0], dtype=torch.int32)
    (batch,) = NeighborLoader(plain(), [2, 2], seeds)
    assert batch.n_id.tolist() == [0, 1, 2, 3]
    assert torch.equal(batch.n_id[batch.edge_index], EDGES[:, batch.e_id])
    assert (batch.num_sampled_nodes, batch.num_sampled_edges) == ([1, 2, 1], [2, 2])

    model = GraphSAGE(2, 2, num_layers=2)
    sizes = {
        "num_sampled_nodes_per_hop": batch.num_sampled_nodes,
        "num_sampled_edges_per_hop": batch.num_sampled_edges,
    }
    trimmed = model(batch.x, batch.edge_index, **sizes)
    torch.testing.assert_close(trimmed[0], model(batch.x, batch.edge_index)[0])


def test_a_typed_batch_tells_the_size_of_each_hop():
    (batch,) = NeighborLoader(typed(), [2, 2], ("a", torch.tensor([0])))
    assert {kind: ids.tolist() for kind, ids in batch.n_id_dict.items()} == {
        "a": [0, 3],
        "b": [1, 2],
    }
    assert batch.num_sampled_nodes_dict == {"a": [1, 0, 1], "b": [0, 2, 0]}
    assert batch.num_sampled_edges_dict == {("b", "to", "a"): [2, 0], ("a", "to", "b"): [0, 2]}


@pytest.mark.parametrize(
    ("subgraph_type", "edges"), [("directional", 2), ("bidirectional", 4), ("induced", 2)]
)
def test_every_kind_of_subgraph_is_ours(subgraph_type, edges):
    (batch,) = NeighborLoader(plain(), [2], torch.tensor([0]), subgraph_type=subgraph_type)
    assert batch.num_edges == edges


@pytest.mark.parametrize("graph", [plain, typed])
@pytest.mark.parametrize(
    ("edges", "options"),
    [
        (EDGES, {"disjoint": True}),
        (EDGES, {"time_attr": "time"}),
        (EDGES, {"weight_attr": "weight"}),
        (EDGES, {"sample_direction": "backward"}),
        (EDGES.int(), {}),
    ],
)
def test_options_that_we_lack_go_to_pyg_lib(graph, edges, options):
    seeds = NodeSamplerInput(None, torch.tensor([0]), input_type="a" if graph is typed else None)
    with pytest.raises(CalledPygLib):
        NeighborSampler(graph(edges), [1], **options).sample_from_nodes(seeds)


def test_a_strided_graph_is_copied_once_when_the_loader_is_built():
    edges = EDGES.t().contiguous().t()
    loader = NeighborLoader(plain(edges), [2], torch.tensor([0]), is_sorted=True)
    rows = [loader.node_sampler.row]
    assert loader.node_sampler.colptr.tolist() == [0, 2, 3, 4, 5, 5, 5]
    assert next(iter(loader)).n_id.tolist() == [0, 1, 2]
    for kind in (NeighborLoader, HGTLoader):
        loader = kind(typed(edges), [2], input_nodes=("a", torch.tensor([0])), is_sorted=True)
        rows += loader.node_sampler.row_dict.values()
        assert sorted(next(iter(loader))["b"].n_id.tolist()) == [1, 2]
    assert [row.is_contiguous() for row in rows] == [True] * 5


def test_an_error_names_the_sampler():
    with pytest.raises(IndexError, match=r"^NeighborSampler: seeds\[0\] is 6"):
        list(NeighborLoader(plain(), [2], torch.tensor([6])))


def test_a_sampler_that_we_do_not_recognise_is_left_alone():
    def _sample(self, seed, seed_time=None, **kwargs):
        return self.colptr

    module = SimpleNamespace(NeighborSampler=SimpleNamespace(_sample=_sample))
    with pytest.raises(Unrecognised):
        pyg_sampler.take_over(module)
    assert module.NeighborSampler._sample is _sample


def test_the_profile_counts_both_sides_and_spawned_workers():
    program = WHO_SERVES.format(options="num_workers=1, multiprocessing_context='spawn'")
    result = run(SPARSEL, "run", "--profile", "-c", program)
    assert result.stdout == "[1, 1] [1, 1]\n"
    rows = profile_rows(result.stderr)
    assert rows["NeighborSampler", "original", "backward sampling"] == 1
    assert rows["NeighborSampler", "sparsel", "cpu back end"] == 3


def test_it_can_be_disabled():
    program = WHO_SERVES.format(options="")
    assert run(sys.executable, "-c", program, env={"SPARSEL_DISABLE": 1}).stdout == "None None\n"
