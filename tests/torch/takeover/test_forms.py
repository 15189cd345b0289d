"""Each argument of what we take over, in each form that torch or PyG takes."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric import EdgeIndex
from torch_geometric.data import Data, HeteroData
from torch_geometric.loader import HGTLoader, LinkNeighborLoader, NeighborLoader
from torch_geometric.testing import MyFeatureStore, MyGraphStore
from torch_geometric.utils import to_torch_csr_tensor

from sparsel._takeover import sparse_mm
from tests.torch.ops.cases import expanded, misaligned, strided

PAIRS = [[1, 0], [2, 0], [3, 1], [0, 2], [1, 3], [2, 3]]
EDGE_FORMS = {
    "plain": lambda pairs: pairs.t().contiguous(),
    "transposed": torch.Tensor.t,
    "strided": lambda pairs: strided(pairs.t()),
}
SEED_FORMS = {
    "plain": lambda seeds: seeds,
    "column": lambda seeds: seeds[:, None],
    "strided": strided,
    "int32": torch.Tensor.int,
    "mask": lambda seeds: seeds >= 0,
}


def edges_of(nodes, edge_index):
    return sorted(nodes[edge_index].t().tolist())


def stores(edges):
    features, graph = MyFeatureStore(), MyGraphStore()
    features.put_tensor(torch.arange(4), group_name=None, attr_name="x", index=None)
    graph.put_edge_index(tuple(edges), edge_type=None, layout="coo", is_sorted=True, size=(4, 4))
    return features, graph


def typed(edges):
    return HeteroData({("v", "to", "v"): {"edge_index": edges}}, v={"num_nodes": 4})


@pytest.mark.filterwarnings("ignore:Using 'NeighborSampler' without")
@pytest.mark.parametrize("seeds", SEED_FORMS.values(), ids=SEED_FORMS)
@pytest.mark.parametrize("form", EDGE_FORMS.values(), ids=EDGE_FORMS)
def test_loaders_find_every_edge(form, seeds):
    edges, nodes = form(torch.tensor(PAIRS)), seeds(torch.arange(4))
    options = {"batch_size": 4, "is_sorted": True}
    for graph in (Data(edge_index=edges, num_nodes=4), stores(edges)):
        (batch,) = NeighborLoader(graph, [-1], nodes, **options)
        assert edges_of(batch.n_id, batch.edge_index) == sorted(PAIRS)
    wide = nodes.long() if nodes.dtype == torch.int32 else nodes  # As the original's HGT needs.
    for loader, counts, first in ((NeighborLoader, [-1], nodes), (HGTLoader, [4], wide)):
        (batch,) = loader(typed(edges), counts, ("v", first), **options)
        assert edges_of(batch["v"].n_id, batch["v", "to", "v"].edge_index) == sorted(PAIRS)


@pytest.mark.filterwarnings("ignore:Using 'NeighborSampler' without")
@pytest.mark.parametrize("form", EDGE_FORMS.values(), ids=EDGE_FORMS)
def test_the_rest_of_pyg_makes_the_right_pointers(form):
    edges = form(torch.tensor(PAIRS))
    (batch,) = LinkNeighborLoader(stores(edges), [-1], edge_label_index=(None, edges), batch_size=6)
    assert edges_of(batch.n_id, batch.edge_index) == sorted(PAIRS)
    by_row = form(torch.tensor(PAIRS).flip(1))
    csr = to_torch_csr_tensor(by_row, size=4, is_coalesced=True)
    index = EdgeIndex(by_row.contiguous(), sparse_size=(4, 4), sort_order="row")
    assert csr.crow_indices().tolist() == index.get_indptr().tolist() == [0, 2, 3, 4, 6]


def same(tensor):
    return tensor


DENSE_FORMS = [
    *(same, strided, expanded, misaligned, torch.Tensor.double, torch.Tensor.half),
    *(lambda x: x.t().contiguous().t(), lambda x: x[:, :1], lambda x: x[:, 0], lambda x: x[None]),
    *(torch.nn.Parameter, torch.Tensor.to_sparse, torch._neg_view, torch.Tensor.long),
]
INDEX_FORMS = [same, misaligned, torch.Tensor.int]


@settings(max_examples=150)
@given(
    seed=st.integers(0, 99),
    dense_form=st.sampled_from(DENSE_FORMS),
    index_form=st.sampled_from(INDEX_FORMS),
    value_form=st.sampled_from([same, misaligned, torch.Tensor.double, torch.Tensor.half]),
    layout=st.sampled_from([same, same, torch.Tensor.to_sparse_coo, torch.Tensor.to_dense]),
    reduce=st.sampled_from([(), ("sum",), ("mean",), ("amax",)]),
)
def test_torchs_product(seed, dense_form, index_form, value_form, layout, reduce):
    generator = torch.Generator().manual_seed(seed)
    csr = torch.randint(-1, 3, (4, 3), generator=generator).clamp(min=0).float().to_sparse_csr()
    indices = index_form(csr.crow_indices()), index_form(csr.col_indices())
    sparse = layout(torch.sparse_csr_tensor(*indices, value_form(csr.values()), (4, 3)))
    dense = dense_form(torch.randint(-3, 4, (3, 2), generator=generator).float())

    def outcome():
        try:
            return torch.sparse.mm(sparse, dense, *reduce).to_dense()
        except (RuntimeError, IndexError):
            return None

    expected = outcome()
    with torch.library._scoped_library("aten", "IMPL") as library:
        sparse_mm.register(library)
        torch.testing.assert_close(outcome(), expected)
