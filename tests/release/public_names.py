"""Prints the signatures and schemas of whichever torch_sparse this Python imports."""

import importlib
import inspect
import json
import pkgutil
import sys

import torch

import torch_sparse

OPERATORS = """
    cuda_version ind2ptr ptr2ind non_diag_mask spmm_sum spmm_mean spmm_min spmm_max partition
    partition2 mt_partition random_walk saint_subgraph sample_adj relabel relabel_one_hop
    ego_k_hop_sample_adj neighbor_sample hetero_neighbor_sample hetero_temporal_neighbor_sample
    hgt_sample
"""


def parameters(function):
    return [
        parameter.name
        if parameter.default is parameter.empty
        else str(parameter.replace(annotation=parameter.empty))
        for parameter in inspect.signature(function).parameters.values()
    ]


def is_exported(owner, name):
    return name in getattr(owner, "__all__", ())


def public_functions(owner):
    return {
        name: member
        for name, member in inspect.getmembers(owner, inspect.isroutine)
        if is_exported(owner, name)
        or (
            str(getattr(member, "__module__", "")).startswith("torch_sparse")
            and (name.endswith("__") or not name.startswith("_"))
        )
    }


def collect():
    names = {
        name: str(getattr(torch.ops.torch_sparse, name).default._schema)
        for name in OPERATORS.split()
    }
    for name, function in public_functions(torch_sparse).items():
        names[f"torch_sparse.{name}"] = parameters(function)
    for info in pkgutil.iter_modules(torch_sparse.__path__):
        if not info.name.startswith("_"):
            module = importlib.import_module(f"torch_sparse.{info.name}")
            for name, function in public_functions(module).items():
                if function.__module__ == module.__name__ or is_exported(module, name):
                    names[f"{info.name}.{name}"] = parameters(function)
    matrix = torch_sparse.SparseTensor.eye(1)
    for instance in (matrix, matrix.storage):
        for name, method in public_functions(instance).items():
            by_position = name.endswith("__") and name not in ("__init__", "__narrow_diag__")
            names[f"{type(instance).__name__}.{name}"] = None if by_position else parameters(method)
    return names


if __name__ == "__main__":
    json.dump(collect(), sys.stdout)
