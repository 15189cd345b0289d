"""Saves programs in every way that torch has, and runs them in another Python."""

import re
import warnings
import zipfile

import torch
from torch import Tensor
from torch_geometric import nn

import torch_sparse as ts
from tests.processes import run
from tests.torch.torch_sparse_api.programs import PROGRAMS
from torch_sparse import SparseTensor

# What is saved is made on the first of these, and must also be right for the second.
INPUTS = [
    (
        torch.tensor(index),
        torch.tensor([2.0, 3.0, 5.0, 0.5, 4.0], dtype=torch.float64),
        torch.arange(8, dtype=torch.float64).view(4, 2) - 3,
    )
    for index in ([[0, 0, 2, 2, 2], [0, 2, 0, 1, 3]], [[2, 1, 0, 1, 0], [3, 1, 2, 0, 3]])
]
WITH_DUPLICATES = (torch.tensor([[2, 1, 0, 2, 2], [3, 1, 2, 0, 3]]), *INPUTS[0][1:])


def on_pairs(index: Tensor, value: Tensor, x: Tensor) -> list[Tensor]:
    out = [ts.spmm(index, value, 3, 4, x), ts.spmm(index, value, 3, 4, x[:, :1]), ts.eye(2)[0]]
    results = [
        ts.transpose(index, value, 3, 4),
        ts.spadd(index, value, index, None, 3, 4),
        ts.spspmm(index, value, index.flip(0), value, 3, 4, 3),
    ]
    for reduce in ["add", "mean", "min", "max", "mul"]:
        results.append(ts.coalesce(index, value, 3, 4, reduce))
    for new_index, new_value in results:
        assert new_value is not None
        out += [new_index, new_value]
    return out


def samples(a: SparseTensor, x: Tensor) -> list[Tensor]:
    """Only those with one possible outcome."""
    a, nodes = a.sparse_resize((4, 4)), torch.tensor([2, 0])
    block, block_nodes = ts.sample_adj(a, nodes, -1)
    subgraph, edges = ts.saint_subgraph(a, nodes)
    loops = a.eye(4)
    walks, columns = ts.random_walk(loops, nodes, 2), ts.sample(loops, 2, nodes)
    return [block.to_dense(), block_nodes, subgraph.to_dense(), edges, walks, columns]


class Program(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, index: Tensor, value: Tensor, x: Tensor) -> list[Tensor]:
        return self.function(index, value, x)


class OnMatrix(Program):
    def forward(self, index: Tensor, value: Tensor, x: Tensor) -> list[Tensor]:
        return self.function(SparseTensor(index[0], None, index[1], value, (3, 4)), x)


class OnGraph(Program):
    def forward(self, index: Tensor, value: Tensor, x: Tensor) -> list[Tensor]:
        adjacency = SparseTensor(index[1], None, index[0], None, (4, 4))
        return [self.function(x, adjacency) * value[0], self.function(x, index)]


ON_MATRICES = {each.__name__: each for each in [*PROGRAMS, samples] if each.__name__ != "pairs"}
# PyG's layers that normalise, such as GCNConv, cannot be loaded with or without sparsel.
LAYERS = {
    "SAGEConv": lambda: nn.SAGEConv(2, 2).double(),
    "GraphConv": lambda: nn.GraphConv(2, 2, aggr="max").double(),
    "TransformerConv": lambda: nn.TransformerConv(2, 2).double(),
}


def save(module, way, path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if way == "script":
            torch.jit.script(module).save(path)
        elif way == "trace":
            torch.jit.trace(module, INPUTS[0], strict=False, check_trace=False).save(path)
        else:
            exported = torch.export.export(module, INPUTS[0], strict=way == "strict export")
            torch.export.save(exported, path)
    return path


def namespaces(path):
    """Those of the operators that a saved program calls, but for torch's own."""
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith((".py", "model.json"))]
        code = b"".join(map(archive.read, names)).decode()
    return set(re.findall(r"\bops\.(\w+)\.\w+", code)) - {"aten", "prim"}


OUTCOMES = """
def outcomes(module, inputs):
    found = []
    for index, value, x in inputs:
        leaves = value.clone().requires_grad_(), x.clone().requires_grad_()
        results = module(index, *leaves)
        loss = sum(each.square().sum() for each in results if each.requires_grad)
        grads = torch.autograd.grad(loss, leaves, allow_unused=True, materialize_grads=True)
        found.append([each.detach() for each in (*results, *grads)])
    return found
"""
_LOAD = f"""
import sys, torch
{OUTCOMES}
inputs, found = torch.load(sys.argv[1]), []
for path in sys.argv[2:]:
    module = torch.export.load(path).module() if path.endswith(".pt2") else torch.jit.load(path)
    found.append(outcomes(module, inputs))
assert "sparsel._ops" not in sys.modules
torch.save(found, sys.argv[1])
"""


def outcomes(module, inputs=INPUTS):
    """The results and the gradients for each input."""
    scope = {"torch": torch}
    exec(OUTCOMES, scope)
    return scope["outcomes"](module, inputs)


def outcomes_without_sparsel(python, paths, inputs=INPUTS, prelude=""):
    exchange = paths[0].with_name("exchange")
    torch.save(inputs, exchange)
    run(python, "-I", "-c", prelude + _LOAD, exchange, *paths)
    return torch.load(exchange)
