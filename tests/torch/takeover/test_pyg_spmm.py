"""When PyG's spmm is replaced, and what the replacement leaves to the original."""

import contextlib
import importlib.util
import inspect
import pickle
import sys

import pytest
import torch
import torch_geometric.utils._spmm
from torch.testing import assert_close
from torch_geometric import EdgeIndex
from torch_geometric.utils import spmm

from sparsel._takeover import Unrecognised, pyg_spmm
from tests.processes import run
from tests.torch.takeover.operators import operators_called, served_by
from torch_sparse import SparseTensor

MATRIX = torch.tensor([[0.0, 1.0, 1.0], [0.0, 0.0, 0.0], [1.0, 0.0, 0.0]])
X = torch.arange(6.0).view(3, 2)
WHO_SERVES = """
import {first}, torch
from torch_geometric.nn import SAGEConv
from torch_sparse import SparseTensor
with torch.autograd.profiler.profile() as profile:
    SAGEConv(2, 2)(torch.ones(3, 2), SparseTensor.eye(3))
names = [event.name for event in profile.function_events]
print("sparsel::spmm" in names, "aten::_sparse_mm" in names)
"""


@pytest.mark.parametrize(
    ("first", "disable", "expected"),
    [
        ("torch_sparse", 0, "True False\n"),
        ("torch_geometric", 0, "True False\n"),
        ("torch_geometric", 1, "False True\n"),
    ],
)
def test_the_install_is_enough(first, disable, expected):
    code = WHO_SERVES.format(first=first)
    assert run(sys.executable, "-c", code, env={"SPARSEL_DISABLE": disable}).stdout == expected


def load_spmm_module(tmp_path, old="", new=""):
    """A second copy of PyG's module, edited as another release might have it."""
    source = inspect.getsource(torch_geometric.utils._spmm)
    assert old in source
    path = tmp_path / "other_spmm.py"
    path.write_text(source.replace(old, new))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize(
    ("old", "new", "recognised"),
    [
        ("Use optimized", "Use the optimized", True),
        ("reduce: str = 'sum',", "reduce: str = 'sum', transpose: bool = False,", False),
        ("reduce: str = 'sum',", "reduce: str = 'mean',", False),
        ("to_torch_sparse_csr_tensor", "to_something_new", False),
        ("SparseTensor, torch_sparse\n", "SparseTensor\ntorch_sparse = object\n", False),
        ("def spmm(", "def renamed(", False),
    ],
)
def test_only_a_recognised_pyg_is_changed(tmp_path, old, new, recognised):
    module = load_spmm_module(tmp_path, old, new)
    before = getattr(module, "spmm", None)
    with contextlib.nullcontext() if recognised else pytest.raises(Unrecognised):
        pyg_spmm.take_over(module)
    assert (getattr(module, "spmm", None) is not before) == recognised


@pytest.mark.parametrize("reduce", ["sum", "add", "mean", "min", "max"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("has_value", [False, True])
def test_same_result_as_the_original(tmp_path, reduce, dtype, has_value):
    src, other = SparseTensor.from_dense(MATRIX * 0.5, has_value), X.to(dtype)
    with operators_called() as names:
        actual = spmm(src=src, other=other, reduce=reduce)
    assert served_by(names) == {"sparsel"}
    assert_close(actual, load_spmm_module(tmp_path).spmm(src, other, reduce))


@pytest.mark.parametrize(
    "src", [MATRIX.to_sparse_csr(), EdgeIndex(MATRIX.nonzero().t().contiguous(), sort_order="row")]
)
def test_other_matrix_types_go_the_original_way(src):
    with operators_called() as names:
        assert_close(spmm(src, X), MATRIX @ X)
    assert served_by(names) == {"torch"}


def test_errors_of_the_original_remain():
    with pytest.raises(ValueError, match="`reduce` argument 'mul' not supported"):
        spmm(SparseTensor.from_dense(MATRIX), X, "mul")
    with pytest.raises(ValueError, match="'src' must be"):
        spmm(MATRIX, X)


@pytest.mark.parametrize("width", [0, 3])
def test_empty_matrix_gives_zeros_whatever_its_width(width):
    assert_close(spmm(SparseTensor.from_dense(torch.zeros(4, width)), X), torch.zeros(4, 2))


def test_replacement_keeps_the_name_and_the_help():
    assert pickle.loads(pickle.dumps(spmm)) is spmm
    assert spmm.__doc__.startswith("Matrix product of sparse matrix")
