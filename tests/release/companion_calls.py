"""Prints the signatures, schemas and results of whichever companions this Python imports.

The inputs avoid what docs/differences.md lists.
"""

import inspect
import json
import random
import sys

import torch

import pyg_lib
import torch_cluster
import torch_scatter

random.seed(0)


def numbers(*shape):
    return torch.tensor([random.uniform(1, 2) for _ in range(torch.Size(shape).numel())]).view(
        shape
    )


def ids(bound, *shape):
    return (numbers(*shape).sub(1) * bound).long().clamp(max=bound - 1)


def interface():
    found = {}
    for module in (torch_scatter, torch_cluster, pyg_lib.ops, pyg_lib.sampler, pyg_lib.partition):
        for name, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__.startswith(module.__name__) and not name.startswith(
                ("_", "pytree")
            ):
                parameters = inspect.signature(function).parameters.values()
                found[f"{module.__name__}.{name}"] = [
                    [each.name, *([] if each.default is each.empty else [each.default])]
                    for each in parameters
                ]
    for schema in torch._C._jit_get_all_schemas():
        if schema.name.startswith(("torch_scatter::", "torch_cluster::", "pyg::")):
            found[schema.name] = [str(each.type) for each in (*schema.arguments, *schema.returns)]
    return found


def reductions():
    shape = [random.randint(2, 5) for _ in range(random.randint(1, 3))]
    dim, src = random.randrange(len(shape)), numbers(*shape).requires_grad_()
    index = ids(3, *shape[: dim + 1]).sort()[0]
    index[..., 0] = 0
    ptr = torch.searchsorted(index, torch.arange(4).expand(*shape[:dim], 4).contiguous())
    results = [*shape[:dim], 3, *shape[dim + 1 :]]
    for name in sorted(torch_scatter.__all__):
        if name.startswith(("scatter_", "segment_")):
            given = (
                (index, dim) if name.startswith("scatter") else (ptr if "csr" in name else index,)
            )
            function = getattr(torch_scatter, name)
            if not isinstance(out := function(src, *given), torch.Tensor):
                yield name, out[1]
                out = out[0]
            yield name, out
            if "std" not in name:
                yield name, torch.autograd.grad(out, src, numbers(*out.shape))[0]
            if "softmax" not in name and "logsumexp" not in name:
                out = function(src.detach(), *given, out=numbers(*results))
                yield f"{name} with out", out if isinstance(out, torch.Tensor) else out[0]
    yield "gather_coo", torch_scatter.gather_coo(numbers(*results), index)
    yield "gather_csr", torch_scatter.gather_csr(numbers(*results), ptr)


def points():
    x, y = numbers(200, 3), numbers(70, 3)
    batch_x, batch_y = (ids(2, len(each)).sort()[0] for each in (x, y))
    yield "knn", torch_cluster.knn(x, y, 4, batch_x, batch_y)
    yield "knn_graph", torch_cluster.knn_graph(x, 3, batch_x)
    yield "radius", torch_cluster.radius(x, y, 0.2, batch_x, batch_y, 200).unique(dim=1)
    yield "fps", torch_cluster.fps(x, batch_x, 0.25, False)
    yield "nearest", torch_cluster.nearest(x, y, batch_x, batch_y)
    yield "grid_cluster", torch_cluster.grid_cluster(x, torch.tensor([0.1, 0.2, 0.3]))


def samples():
    """Without limits, or of the last edges, nothing is left to chance."""
    ptr, seeds = torch.arange(0, 121, 6), ids(20, 5)
    col = ids(20, 20, 6).sort()[0].flatten()
    for fanouts, options in (
        ([-1, -1], {}),
        ([2, 2], {"node_time": torch.arange(20) // 2, "temporal_strategy": "last"}),
        ([-1, -1], {"edge_time": col, "seed_time": ids(20, 5), "csc": True}),
    ):
        for each in pyg_lib.sampler.neighbor_sample(
            ptr, col, seeds, fanouts, disjoint=True, **options
        ):
            yield "neighbor_sample", torch.as_tensor(each)
    for each in pyg_lib.sampler.subgraph(ptr, col, seeds.unique()):
        yield "subgraph", each


if __name__ == "__main__":
    found = [each for _ in range(30) for calls in (reductions, points, samples) for each in calls()]
    results = [[name, result.tolist()] for name, result in found]
    json.dump({"interface": interface(), "results": results}, sys.stdout)
