"""What users run, on a card against the same on the CPU."""

import copy
import json
import sys

import pytest
import torch
from torch_geometric.nn import GAT, GCN, GraphSAGE

import torch_sparse
from tests.processes import run
from tests.torch.gpu.matrices import DEVICE, assert_same, skewed
from torch_sparse import SparseTensor

NODES = 2000


def adjacency(device):
    rowptr, col, value = skewed(NODES, NODES, device)
    matrix = SparseTensor(
        rowptr=rowptr, col=col, value=value.double().abs() + 1, sparse_sizes=(NODES, NODES)
    )
    return matrix.coalesce()


METHODS = {
    "t": lambda a: a.t(),
    "to_symmetric": lambda a: a.to_symmetric("max"),
    "fill_diag": lambda a: a.fill_diag(2.0),
    "remove_diag": lambda a: a.remove_diag(1),
    "matmul": lambda a: a @ a.t(),
    "add": lambda a: a + a.t(),
    "mul": lambda a: a * a.sum(1)[:, None],
    "narrow": lambda a: a[100:900, 5:],
    "permute": lambda a: a.permute(torch.arange(NODES, device=a.device()).flip(0)),
    "masked_select": lambda a: a[a.sum(1) > 3],
    "cat": lambda a: torch_sparse.cat([a, a], 1),
}


@pytest.mark.parametrize("name", METHODS)
def test_torch_sparse(name):
    actual, expected = (METHODS[name](adjacency(device)) for device in (DEVICE, "cpu"))
    assert actual.device().type == DEVICE.type
    assert_same(actual.coo(), expected.coo())


@pytest.mark.parametrize(
    ("architecture", "options"),
    [(GCN, {}), (GraphSAGE, {"aggr": "mean"}), (GraphSAGE, {"aggr": "max"}), (GAT, {})],
)
def test_pyg_training(architecture, options):
    initial = architecture(24, 32, num_layers=2, out_channels=7, **options).double()
    x, y = torch.randn(NODES, 24).double(), torch.randint(7, [NODES])
    weights = []
    for device in (DEVICE, "cpu"):
        model, adj_t = copy.deepcopy(initial).to(device), adjacency(device).set_value(None)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(3):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x.to(device), adj_t), y.to(device)).backward()
            optimizer.step()
        weights.append(model.state_dict())
    # Without values, PyG normalises in float32.
    torch.testing.assert_close(*weights, check_device=False, rtol=1e-5, atol=1e-6)


def test_the_back_end_is_named():
    assert (torch.ops.torch_sparse.cuda_version() >= 12000) == (torch.version.cuda is not None)
    report = json.loads(run(sys.executable, "-m", "sparsel", "info", "--json").stdout)
    assert report["backends"][DEVICE.type] == "gpu"
