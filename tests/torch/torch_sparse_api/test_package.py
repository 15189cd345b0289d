"""What importing the package does and offers."""

import importlib
import sys
import types

import pytest

import torch_sparse
from tests.processes import run

SHADOWED = "add cat coalesce eye index_select masked_select matmul mul narrow permute select"


@pytest.mark.parametrize("name", [*SHADOWED.split(), "spadd", "spmm", "spspmm", "transpose"])
def test_a_function_hides_its_module_but_both_import(name):
    module = importlib.import_module(f"torch_sparse.{name}")
    assert isinstance(getattr(torch_sparse, name), types.FunctionType)
    assert getattr(module, name) is getattr(torch_sparse, name)


def test_version_and_exports():
    assert torch_sparse.__version__ == "0.6.18"
    assert all(hasattr(torch_sparse, name) for name in torch_sparse.__all__)


def test_helpers():
    from torch_sparse.testing import devices, dtypes, tensor
    from torch_sparse.utils import index_sort, is_scalar

    ordered, order = index_sort(tensor([2, 1, 2, 0], dtypes[4], devices[0]), max_value=2)
    assert (ordered.tolist(), order.tolist()) == ([0, 1, 2, 2], [3, 1, 0, 2])
    assert [is_scalar(x) for x in (1, 0.5, order)] == [True, True, False]


def test_use_is_quiet_and_loads_nothing_optional():
    program = """
import sys, warnings, torch
warnings.simplefilter("error")
import torch_sparse
torch_sparse.SparseTensor.eye(2).t() @ torch.ones(2, 1)
print(torch_sparse.backend_name(), *{"scipy", "torch_scatter", "torch._dynamo"} & set(sys.modules))
"""
    result = run(sys.executable, "-c", program, env={"SPARSEL_BACKEND": "portable"})
    assert (result.stdout, result.stderr) == ("portable\n", "")
