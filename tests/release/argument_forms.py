"""Prints what each call of torch_sparse gives when one of its arguments takes another form.

Each call runs in a process of its own, since the original crashes on some.
"""

import json
import os
import signal
import sys
import warnings

import numpy as np
import torch

import torch_sparse as ts
from torch_sparse import SparseTensor

ops = torch.ops.torch_sparse


def strided(tensor):
    return torch.stack([tensor, torch.zeros_like(tensor)], -1)[..., 0]


TENSOR_FORMS = {
    "column": lambda x: x.unsqueeze(-1),
    "row": lambda x: x.unsqueeze(0),
    "strided": strided,
    "expanded": lambda x: x[..., :1].expand_as(x),
    "longer": lambda x: torch.cat([x, x[-1:]]),
    "first": lambda x: x[:1],
    "scalar": lambda x: x.flatten()[0],
    "int32": torch.Tensor.int,
    "int64": torch.Tensor.long,
    "int16": torch.Tensor.short,
    "float32": torch.Tensor.float,
    "parameter": lambda x: torch.nn.Parameter(x, x.is_floating_point()),
    "list": torch.Tensor.tolist,
    "array": torch.Tensor.numpy,
}
INTEGER_FORMS = {
    "numpy": np.int64,
    "tensor": torch.tensor,
    "vector": lambda n: torch.tensor([n]),
    "float": float,
}
SEQUENCE_FORMS = {
    "list": list,
    "tuple": tuple,
    "tensor": torch.tensor,
    "array": np.array,
    "size": torch.Size,
}


def calls(seed):
    """Each call's function and arguments. Every node has a neighbour, and no place two entries."""
    generator = torch.Generator().manual_seed(seed)

    def numbers(*shape):
        return torch.randint(1, 5, shape, generator=generator).double()

    n = 5
    index = (
        (torch.rand(n, n, generator=generator) < 0.4) | torch.eye(n).bool().roll(1, 0)
    ).nonzero()
    index = index.t().contiguous()
    row, col = index
    value, x, line = numbers(len(col)), numbers(n, 2), numbers(n, 1)
    rowptr = torch.searchsorted(row, torch.arange(n + 1))
    nodes = torch.randperm(n, generator=generator)[:3].sort()[0]
    order, mask = torch.randperm(n, generator=generator), torch.arange(n) != seed % n
    a = SparseTensor(row=row, col=col, value=value, sparse_sizes=(n, n))
    loops, kept = SparseTensor.eye(n), value > 2
    off = row != col
    return {
        "coo": (lambda r, c, v, s: SparseTensor(r, None, c, v, s), row, col, value, (n, n)),
        "csr": (lambda p, c, v: SparseTensor(None, p, c, v, (n, n)), rowptr, col, value),
        "from_edge_index": (SparseTensor.from_edge_index, index, value, (n, n)),
        "from_dense": (SparseTensor.from_dense, x),
        "SparseTensor.eye": (SparseTensor.eye, n, n + 1),
        "set_value": (lambda v: a.set_value(v, "coo"), value),
        "fill_value": (a.fill_value, 2),
        "sparse_resize": (a.sparse_resize, (n + 1, n + 2)),
        "sparse_reshape": (a.sparse_reshape, 1, n * n),
        "size": (a.size, 1),
        "sum": (a.sum, 1),
        "matmul": (a.matmul, x),
        "max product": (lambda x: a.matmul(x, "max"), x),
        "narrow": (a.narrow, 0, 1, 2),
        "narrow columns": (a.narrow, 1, 1, 2),
        "select": (a.select, 0, 1),
        "index_select": (a.index_select, 0, nodes),
        "index_select columns": (a.index_select, 1, nodes),
        "index_select_nnz": (lambda i: a.index_select_nnz(i, "coo"), nodes),
        "masked_select": (a.masked_select, 0, mask),
        "masked_select_nnz": (lambda m: a.masked_select_nnz(m, "coo"), kept),
        "getitem": (lambda i, j: a[i, j], nodes, mask),
        "permute": (a.permute, order),
        "mul": (a.mul, line),
        "add": (a.add, line.t()),
        "mul_nnz": (lambda v: a.mul_nnz(v, "coo"), value),
        "add_nnz": (lambda v: a.add_nnz(v, "coo"), value),
        "set_diag": (a.set_diag, line.flatten(), 0),
        "fill_diag": (a.fill_diag, 2, 1),
        "remove_diag": (a.remove_diag, 1),
        "cat": (lambda dim: ts.cat([a, a], dim), 1),
        "cat diagonally": (lambda dim: ts.cat([a, a], dim), (0, 1)),
        "random_walk": (loops.random_walk, nodes, 2),
        "sample": (loops.sample, 2, nodes),
        "sample_adj": (a.sample_adj, nodes, -1),
        "saint_subgraph": (a.saint_subgraph, nodes),
        "coalesce": (ts.coalesce, index.flip(1), value, n, n),
        "transpose": (ts.transpose, index, value, n, n),
        "eye": (ts.eye, n),
        "spmm": (ts.spmm, index, value, n, n, x),
        "spspmm": (ts.spspmm, index, value, index, value, n, n, n),
        "spadd": (ts.spadd, index, value, index, value, n, n),
        "to_torch_sparse": (lambda *args: ts.to_torch_sparse(*args).to_dense(), index, value, n, n),
        "to_scipy": (lambda *args: ts.to_scipy(*args).toarray(), index, value, n, n),
        "ops.ind2ptr": (ops.ind2ptr, row, n),
        "ops.ptr2ind": (ops.ptr2ind, rowptr, len(col)),
        "ops.non_diag_mask": (ops.non_diag_mask, row[off], col[off], n, n, 0),
        "ops.spmm_sum": (ops.spmm_sum, None, rowptr, col, value, None, None, x),
        "ops.spmm_mean": (ops.spmm_mean, None, rowptr, col, value, None, None, None, x),
        "ops.spmm_max": (ops.spmm_max, rowptr, col, value, x),
        "some rows": (lambda at: ops.spmm_max(rowptr[at:-1], col, value, x), 1),
        "some rows' sums": (lambda at: ops.spmm_sum(None, rowptr[at:], col, *[None] * 3, x), 2),
        "some rows' samples": (
            lambda at: ops.sample_adj(rowptr[at:], col, rowptr[:1], -1, False),
            1,
        ),
        "ops.random_walk": (ops.random_walk, torch.arange(n + 1), order, nodes, 2),
        "ops.sample_adj": (ops.sample_adj, rowptr, col, nodes, -1, False),
        "ops.saint_subgraph": (ops.saint_subgraph, nodes, rowptr, row, col),
        "ops.relabel": (ops.relabel, col, nodes),
        "ops.relabel_one_hop": (ops.relabel_one_hop, rowptr, col, value, nodes, False),
        "ops.ego_k_hop_sample_adj": (ops.ego_k_hop_sample_adj, rowptr, col, nodes, 1, n, False),
        "ops.neighbor_sample": (ops.neighbor_sample, rowptr, col, nodes, [-1], False, True),
        "ops.hetero_neighbor_sample": (
            lambda ptr, ids, seeds: ops.hetero_neighbor_sample(
                *(["v"], [("v", "to", "v")], {"v__to__v": ptr}, {"v__to__v": ids}, {"v": seeds}),
                *({"v__to__v": [-1]}, 1, False, True),
            ),
            *(rowptr, col, nodes),
        ),
        "ops.hgt_sample": (
            lambda ptr, ids, seeds: ops.hgt_sample(
                {"v__to__v": ptr}, {"v__to__v": ids}, {"v": seeds}, {"v": [0]}, 1
            ),
            *(rowptr, col, nodes),
        ),
    }


def described(result):
    if isinstance(result, SparseTensor):
        return [[int(size) for size in result.sizes()], described(result.coo())]
    if isinstance(result, dict):
        return described(list(result.values()))
    if isinstance(result, tuple | list):
        return [described(each) for each in result]
    return result.tolist() if hasattr(result, "tolist") else result


def outcome(function, arguments):
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        signal.alarm(5)
        try:
            found = {"result": described(function(*arguments))}
        except Exception as error:
            found = {"error": str(error)[:200]}
        os.write(writing, json.dumps(found).encode())
        os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        text = pipe.read()
    os.waitpid(child, 0)
    return json.loads(text) if text else {"crash": True}


def forms_of(argument):
    if isinstance(argument, torch.Tensor):
        return TENSOR_FORMS
    if isinstance(argument, tuple | list):
        return SEQUENCE_FORMS
    return INTEGER_FORMS if type(argument) is int else {}


def main(seed):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    import scipy.sparse  # noqa: F401  # Once, and not in each child.

    found = {}
    for name, (function, *arguments) in calls(seed).items():
        found[name] = outcome(function, arguments)
        for at, argument in enumerate(arguments):
            for form, change in forms_of(argument).items():
                changed = [*arguments[:at], change(argument), *arguments[at + 1 :]]
                found[f"{name}, argument {at}, {form}"] = outcome(function, changed)
    print(json.dumps(found))


if __name__ == "__main__":
    main(int(sys.argv[1]))
