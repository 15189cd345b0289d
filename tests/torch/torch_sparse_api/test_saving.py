"""What a program saves loads wherever it would have loaded without sparsel."""

import sys
from pathlib import Path

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import sparsel.fbgemm
import sparsel.nn  # noqa: F401
import torch_sparse as ts
from tests.processes import ROOT, run
from tests.torch.takeover.operators import operators_called, served_by
from tests.torch.torch_sparse_api import saved_programs as saved
from tests.torch.torch_sparse_api.matrices import dense, example, whole_numbers

RELEASED = Path(__file__).with_name("released")
WAYS = {"script": "pt", "trace": "pt", "export": "pt2", "strict export": "pt2"}


class Product(torch.nn.Module):
    def forward(self, index, value, x):
        return [ts.spmm(index, value, 3, 4, x)]


def test_index_value_pairs_need_only_torch(tmp_path):
    module = saved.Program(saved.on_pairs)
    modules = dict.fromkeys(WAYS, module) | {"strict export": Product()}
    paths = [
        saved.save(each, way, tmp_path / f"{way}.{WAYS[way]}") for way, each in modules.items()
    ]
    inputs = [*saved.INPUTS, saved.WITH_DUPLICATES]
    expected = [saved.outcomes(each, inputs) for each in modules.values()]
    assert_close(saved.outcomes_without_sparsel(sys.executable, paths, inputs), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.int64])
def test_a_script_multiplies_a_pair_of_fixed_values(dtype):
    index, value, x = saved.WITH_DUPLICATES
    value, x = value.to(dtype), x.to(dtype).T.contiguous().T.requires_grad_(dtype.is_floating_point)
    for count, m, width in [(5, 3, 2), (5, 6, 2), (0, 3, 2), (0, 0, 2), (5, 3, 0)]:
        arguments = index[:, :count], value[:count], m, 4, x[:, :width]
        results = torch.jit.script(ts.spmm)(*arguments), ts.spmm(*arguments)
        assert_close(*results)
        if x.requires_grad:
            assert_close(*(torch.autograd.grad(each.sum(), x, None, True) for each in results))


@pytest.mark.parametrize("way", ["script", "trace"])
@pytest.mark.parametrize("name", saved.ON_MATRICES)
def test_a_sparse_tensor_needs_only_the_originals_operators(name, way, tmp_path):
    module = saved.OnMatrix(saved.ON_MATRICES[name])
    path = saved.save(module, way, tmp_path / "model.pt")
    assert saved.namespaces(path) <= {"torch_sparse"}
    assert_close(saved.outcomes(torch.jit.load(path)), saved.outcomes(module))


@pytest.mark.parametrize("name", ["normalisation", "reductions"])
def test_an_exported_sparse_tensor_does_too(name, tmp_path):
    module = saved.OnMatrix(saved.ON_MATRICES[name])
    path = saved.save(module, "export", tmp_path / "model.pt2")
    assert saved.namespaces(path) <= {"torch_sparse"}
    assert_close(saved.outcomes(torch.export.load(path).module()), saved.outcomes(module))


@pytest.mark.parametrize("name", saved.LAYERS)
def test_scripted_layers_load(name, tmp_path):
    module = saved.OnGraph(saved.LAYERS[name]())
    path = saved.save(module, "script", tmp_path / "model.pt")
    assert saved.namespaces(path) <= {"torch_sparse"}
    with operators_called() as names:
        assert_close(saved.outcomes(torch.jit.load(path)), saved.outcomes(module))
    assert "torch" not in served_by(names)


def test_scripted_layers_need_only_torch_where_sparsel_run_provides_torch_sparse(tmp_path):
    program = f"""
import sys, sparsel, importlib.machinery as machinery
find = machinery.PathFinder.find_spec
class WithoutTorchSparse(machinery.PathFinder):
    @staticmethod
    def find_spec(name, *where):
        return None if name == "torch_sparse" else find(name, *where)
sys.meta_path[sys.meta_path.index(machinery.PathFinder)] = WithoutTorchSparse
sparsel.install()
import torch
from tests.torch.torch_sparse_api import saved_programs as saved
module = saved.OnGraph(saved.LAYERS["SAGEConv"]())
saved.save(module, "script", {str(tmp_path / "model.pt")!r})
torch.save([saved.outcomes(module)], {str(tmp_path / "expected")!r})
"""
    run(sys.executable, "-c", program, cwd=ROOT)
    found = saved.outcomes_without_sparsel(sys.executable, [tmp_path / "model.pt"])
    assert_close(found, torch.load(tmp_path / "expected"))


@pytest.mark.parametrize(
    "function",
    [
        lambda index, value, x: ts.spmm(index, value, 3, 4, x),
        lambda index, value, x: ts.coalesce(index, value, 3, 4),
        lambda index, value, x: ts.transpose(index, value, 3, 4),
        lambda index, value, x: ts.SparseTensor.from_edge_index(index, value, (3, 4)) @ x,
        lambda index, value, x: ts.SparseTensor.from_edge_index(index, value, (3, 4)).t() @ x[:3],
        lambda index, value, x: ts.SparseTensor.from_edge_index(index, value, (3, 4)).to_dense(),
    ],
)
def test_an_export_takes_any_number_of_entries(function):
    entries = torch.export.Dim("entries")
    shapes = {1: entries}, {0: entries}, None
    program = torch.export.export(saved.Program(function), saved.INPUTS[0], dynamic_shapes=shapes)
    index, value, x = saved.WITH_DUPLICATES
    for count in range(1, 6):
        inputs = index[:, :count], value[:count], x
        assert_close(program.module()(*inputs), function(*inputs))


def test_a_sum_of_patterns_exports():
    def function(index, value, x):
        return ts.spadd(index, None, index, None, 3, 4)

    program = torch.export.export(saved.Program(function), saved.INPUTS[0])
    assert_close(program.module()(*saved.WITH_DUPLICATES), function(*saved.WITH_DUPLICATES))


def test_make_fx_and_an_export_of_a_layer_with_a_constant_matrix():
    graph = make_fx(Product())(*saved.INPUTS[0])
    assert "sparsel" not in graph.code
    assert_close(saved.outcomes(graph), saved.outcomes(Product()))

    class Model(torch.nn.Module):
        def forward(self, x):
            return layer(x, adjacency)

    layer, adjacency = saved.LAYERS["SAGEConv"]().requires_grad_(False), example()[:, :3]
    x = whole_numbers(3, 2)
    for program in (exported := torch.export.export(Model(), (x,)), exported.run_decompositions()):
        assert "sparsel" not in program.graph_module.code
        assert_close(program.module()(x), layer(x, adjacency))


def test_a_script_saved_by_the_release_loads():
    a, x = example().requires_grad_(), whole_numbers(4, 2)
    filled = dense(a).fill_diagonal_(2)
    out = torch.jit.load(RELEASED / "script.pt")(a, x)
    assert_close(out, filled.T @ filled @ x)
    assert out.requires_grad


def test_the_operators_that_released_programs_hold_are_still_there():
    for schema in (RELEASED / "operators.txt").read_text().splitlines():
        assert str(torch._C._get_schema(schema.partition("(")[0], "")) == schema
