"""What PyG does with a SparseTensor outside its layers."""

import torch
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data
from torch_geometric.nn.models.dimenet import triplets
from torch_geometric.transforms import ToSparseTensor
from torch_geometric.utils import to_edge_index, trim_to_layer

from tests.torch.torch_sparse_api.matrices import dense, entries, ids
from torch_sparse import SparseTensor

EDGES = torch.tensor([[1, 2, 3, 0], [0, 0, 1, 2]])
WEIGHTS = torch.tensor([1.0, 2.0, 3.0, 4.0])


def transformed():
    return ToSparseTensor()(Data(edge_index=EDGES, edge_weight=WEIGHTS, num_nodes=4))


def test_conversions():
    a = transformed().adj_t
    assert entries(a) == [(0, 1, 1), (0, 2, 2), (1, 3, 3), (2, 0, 4)]
    assert EdgeIndex(EDGES, sparse_size=(4, 4)).to_sparse_tensor(WEIGHTS) == a.t()
    assert SparseTensor.from_edge_index(EdgeIndex(EDGES.flip(0)), WEIGHTS, (4, 4)) == a
    torch.testing.assert_close(to_edge_index(a), (EDGES.flip(0), WEIGHTS))


def test_batches_join_and_come_apart():
    data = transformed()
    batch = Batch.from_data_list([data, data])
    assert torch.equal(dense(batch.adj_t), torch.block_diag(dense(data.adj_t), dense(data.adj_t)))
    assert batch[1].adj_t == data.adj_t


def test_trim_to_layer():
    a = transformed().adj_t.fill_cache_()
    _, trimmed, _ = trim_to_layer(1, [1, 2, 1], [2, 2], torch.ones(4, 1), a)
    assert (trimmed.sizes(), entries(trimmed.t())) == ([3, 3], [(1, 0, 1), (2, 0, 2)])


def test_triplets():
    i, j, k = triplets(EDGES, num_nodes=4)[2:5]
    torch.testing.assert_close((k, j, i), (ids(3, 1), ids(1, 0), ids(0, 2)))
