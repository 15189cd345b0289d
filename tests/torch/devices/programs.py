"""Whole programs on the simulated device. test_programs.py runs these in a process of their own."""

import copy

import pytest
import torch
from torch_geometric.nn import GCNConv, SAGEConv

import sparsel.fbgemm  # noqa: F401
from sparsel import _info, nn
from sparsel._ops import chunks
from sparsel._ops.graph import ops
from sparsel._ops.segments import cache
from tests.torch.devices import simulated
from tests.torch.devices.simulated import NAME
from tests.torch.tables import calls
from torch_sparse import SparseTensor, cat


@pytest.fixture(autouse=True)
def usage(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(simulated, "usage", simulated.Usage())
    return simulated.usage


def assert_agrees_with_the_cpu(program):
    for actual, expected in zip(program(NAME), program("cpu"), strict=True):
        assert actual.device.type == NAME
        torch.testing.assert_close(actual.cpu(), expected, rtol=1e-4, atol=1e-4)


def random_graph(nodes, entries):
    row, col = torch.randint(nodes, (2, entries))
    value = torch.rand(entries)
    return SparseTensor(row=row, col=col, value=value, sparse_sizes=(nodes, nodes)).coalesce()


@pytest.mark.parametrize(
    "layer", [GCNConv(8, 4), SAGEConv(8, 4), SAGEConv(8, 4, aggr="max")], ids=str
)
def test_a_pyg_layer(layer):
    graph, features = random_graph(300, 2000), torch.randn(300, 8)

    def program(device):
        model, x = copy.deepcopy(layer).to(device), features.to(device, copy=True)
        out = model(x.requires_grad_(), graph.to(device))
        return out, *torch.autograd.grad(out.square().sum(), [x, *model.parameters()])

    assert_agrees_with_the_cpu(program)


def test_methods_of_a_sparse_tensor():
    graph, index = random_graph(300, 2000), torch.randint(300, (200,))

    def program(device):
        a, picked = graph.to(device), index.to(device)
        matrices = [a.t(), a + a.t(), a @ a, a.to_symmetric(), a.fill_diag(2.0), a.remove_diag()]
        matrices += [a[picked], a[:, picked], a[20:90, 5:200], a.masked_select(0, a.sum(1) > 3)]
        matrices.append(cat([a[:9], a[9:30]], (0, 1)))
        assert not a.is_symmetric()
        vectors = [a.sum(0), a.mean(1), a.max(0), a.min(1), a.get_diag()]
        return [matrix.to_dense() for matrix in matrices] + vectors

    assert_agrees_with_the_cpu(program)


@pytest.mark.parametrize("optimizer", [nn.SGD, nn.Adagrad, nn.RowwiseAdagrad, nn.Adam])
def test_tables_train_and_serve_in_chunks(optimizer, usage, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_ELEMENTS", 4096)
    bags = [torch.nn.EmbeddingBag(rows, 32, mode="mean") for rows in (500, 3)]
    ids = torch.stack([torch.randint(rows, (10, 100)) for rows in (500, 3)], dim=1)

    def program(device):
        tables = nn.FusedEmbeddingBags.from_modules(bags, optimizer(lr=0.1)).to(device)
        served = nn.QuantizedEmbeddingBags.from_float(tables, "int4")
        usage.largest_result = 0
        for _ in range(2):
            tables(ids.to(device)).square().sum().backward()
            tables.optimizer.step()
        assert usage.largest_result <= 4096
        return tables.weight.detach(), served(ids.to(device))

    assert_agrees_with_the_cpu(program)


def test_tables_take_lists_and_refuse_a_late_first_offset():
    tables = nn.FusedEmbeddingBags([(5, 4), (3, 4)], nn.SGD())

    def program(device, second=0):
        ids, offsets = torch.tensor([[0, 1, 2], [2, 1, 0]]), torch.tensor([[0, 1], [second, 2]])
        return [copy.deepcopy(tables).to(device)(list(ids.to(device)), list(offsets.to(device)))]

    assert_agrees_with_the_cpu(program)
    with pytest.raises(ValueError, match=r"offsets\[2\] is -1"):
        program(NAME, second=1)


def test_padding_does_not_count_in_a_mean():
    tables, ids = nn.FusedEmbeddingBags([(5, 4)], nn.SGD(), mode="mean"), torch.tensor([[[3, -1]]])
    assert torch.equal(copy.deepcopy(tables).to(NAME)(ids.to(NAME)).cpu()[0], tables.table(0)[3])


def test_a_fused_lookup_with_a_rate_on_the_host_and_a_feature_without_weight_gradients():
    def program(device):
        def placed(values):
            return torch.tensor(values).to(device)

        table = torch.arange(12.0).view(3, 4).to(device)
        weights = placed([1.0, 2.0, 3.0]).requires_grad_()
        bags = calls.batch([], []) | {"indices": placed([0, 2, 1]), "offsets": placed([0, 2, 3])}
        out = calls.fused(
            "sgd",
            table,
            bags | {"indice_weights": weights, "feature_requires_grad": placed([0, 1])},
            lr=0.5,
            placeholder_autograd_tensor=placed([]).requires_grad_(),
            weights=[table.view(-1), placed([0, 0]), placed([0, 0])],
            D_offsets=placed([0, 4, 8]),
            total_D=8,
            hash_size_cumsum=placed([0, 0, 3]),
        )
        out.sum().backward()
        assert weights.grad.tolist() == [0, 0, 22]
        assert table[:, 0].tolist() == [-0.5, 2.5, 7]
        return out, table

    assert_agrees_with_the_cpu(program)


def test_a_transposed_pattern_stays_on_its_stream(monkeypatch):
    matrix = torch.tensor([0, 2]).to(NAME), torch.tensor([0, 1]).to(NAME), 2
    first = cache.transposed_pattern(*matrix)
    assert cache.transposed_pattern(*matrix) is first
    monkeypatch.setattr(torch.accelerator, "current_stream", lambda _device: "another")
    assert cache.transposed_pattern(*matrix) is not first


@pytest.mark.parametrize("name", ["spmm_transposed", "rounding_seed"])
def test_operators_that_keep_memory_stay_out_of_compiled_cuda_graphs(name):
    assert torch.Tag.cudagraph_unsafe in getattr(torch.ops.sparsel, name).default.tags


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
def test_spmm_in_chunks(reduce, usage, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_ELEMENTS", 4096)
    rowptr, col = torch.tensor([0, 0, 700, 701, 1000]), torch.randint(50, (1000,))
    value, mat = torch.randint(-2, 3, (1000,)).float(), torch.randint(-9, 9, (50, 64)).float()

    def program(device):
        leaves = [each.to(device, copy=True).requires_grad_() for each in (value, mat)]
        out = ops.spmm(rowptr.to(device), col.to(device), *leaves, reduce)
        return out, *torch.autograd.grad(out.square().sum(), leaves)

    assert_agrees_with_the_cpu(program)
    assert 0 < usage.largest_result <= 4096
    assert 0 < usage.elements_read < 100


def test_sparse_times_sparse_in_chunks(usage, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_ELEMENTS", 2048)
    rowptr, col, value = random_graph(40, 3000).csr()  # About 46,000 products.

    def program(device):
        factor = rowptr.to(device), col.to(device), value.to(device, copy=True).requires_grad_()
        product = ops.spspmm(*factor, *factor, 40)
        return *product, *torch.autograd.grad(product[2].sum(), factor[2])

    assert_agrees_with_the_cpu(program)
    assert 0 < usage.largest_result <= 4096


def test_samplers_return_to_the_device():
    operators = torch.ops.torch_sparse
    ptr, col, seeds = (torch.tensor(ids).to(NAME) for ids in ([0, 1, 2, 3], [1, 2, 0], [2]))
    results = (
        operators.random_walk(ptr, col, seeds, 2)[0],
        operators.neighbor_sample(ptr, col, seeds, [1, 1], False, True)[0],
        operators.partition(ptr, col, None, 3, False),
    )
    assert {result.device.type for result in results} == {NAME}
    assert [result.tolist() for result in results] == [[2, 0, 1], [2, 0, 1], [0, 1, 2]]
    with pytest.raises(IndexError, match=r"^random_walk: start\[3\] is 3, outside \[0, 3\)$"):
        operators.random_walk(ptr, col, ptr, 2)
    with pytest.raises(ValueError, match=f"start is on cpu, but the first argument is on {NAME}:0"):
        operators.random_walk(ptr, col, seeds.cpu(), 2)


def test_a_vendors_kernel_stays_in_charge():
    permute = torch.tensor([1, 2, 0]).to(NAME)
    assert torch.ops.fbgemm.invert_permute(permute).tolist() == [2, 0, 1]
    with torch.library._scoped_library("fbgemm", "IMPL") as vendor:
        vendor.impl("invert_permute", lambda permute: 10 * permute, "PrivateUse1")
        assert torch.ops.fbgemm.invert_permute(permute).tolist() == [10, 20, 0]


def test_info_names_the_device(monkeypatch):
    monkeypatch.setenv("SPARSEL_TEST_CHIP", "Ascend910B3")
    report = _info.collect()
    device = {"device": f"{NAME}:0", "chip": "Ascend910B3 (A2)", "backend": "portable"}
    assert report["devices"]["found"][1:] == [device]
    assert f"{NAME}:0, Ascend910B3 (A2), on the portable back end" in _info.as_text(report)


def test_the_device_refuses_what_it_should(monkeypatch):
    ids = torch.arange(1000).to(NAME)
    with pytest.raises(RuntimeError, match="and on the CPU"):
        torch.searchsorted(ids, torch.arange(1000))
    monkeypatch.setattr(simulated, "ALLOWED", simulated.ALLOWED - {"searchsorted"})
    with pytest.raises(AssertionError, match="does not list searchsorted"):
        ops.ind2ptr(ids, 1000)
    monkeypatch.setattr(simulated, "LARGEST_READ", 0)
    with pytest.raises(AssertionError, match="reads 1 elements on the host"):
        ops.ind2ptr(ids, 1000)
