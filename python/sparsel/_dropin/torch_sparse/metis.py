"""Partitioning with METIS, which the `metis` extra installs."""

import importlib.util

import torch
from torch import Tensor

from sparsel._ops.graph import ops

from . import _checks, _entries
from ._checks import ArgumentError
from .permute import permute
from .tensor import SparseTensor, _check_square

has_metis = importlib.util.find_spec("pymetis") is not None


def weight2metis(weight: Tensor) -> Tensor | None:
    """Floating-point weights as integers from 1 to 65536 in proportion, or None if all are equal.

    If some are negative, all are first raised until the lowest is 0.
    """
    if not bool(weight.isfinite().all()):
        raise ArgumentError("weight must be finite, got an infinity or NaN")
    if weight.numel() == 0 or bool(weight.min() == weight.max()):
        return None
    weight = weight.double() / weight.abs().max()
    weight = weight - weight.min().clamp(max=0)
    return (weight / weight.max() * 65536).round().clamp(min=1).long()


def partition(
    src: SparseTensor,
    num_parts: int,
    recursive: bool = False,
    weighted: bool = False,
    node_weight: Tensor | None = None,
    balance_edge: bool = False,
) -> tuple[SparseTensor, Tensor, Tensor]:
    """Returns `src` with the nodes of each part side by side, each part's start, and that order.

    The parts have about the same number of nodes, sum of `node_weight`, or with `balance_edge`
    number of entries in their columns. The entries between parts, or if `weighted` their values,
    add up to little.
    """
    size, device = _check_square(src), src.device()
    parts = _checks.as_int("num_parts", num_parts)
    if parts < 1:
        raise ArgumentError(f"num_parts must be positive, got {parts}")
    if balance_edge and node_weight is not None:
        raise ArgumentError("balance_edge must be False if node_weight is given, got True")
    if parts == 1:
        return src, torch.tensor([0, size], device=device), torch.arange(size, device=device)

    rowptr, col, value = src._csr()
    if balance_edge:
        node_weight = _entries.count_ids(col, size)
    edge_weight = _as_integers("the values of src", value if weighted else None, src.nnz())
    node_weight = _as_integers("node_weight", node_weight, size)
    part = torch.ops.torch_sparse.partition2(
        rowptr, col, edge_weight, node_weight, parts, recursive
    )
    part, perm = part.sort(stable=True)
    return permute(src, perm), ops.ind2ptr(part, parts), perm


def _as_integers(name: str, weight: Tensor | None, count: int) -> Tensor | None:
    if weight is None:
        return None
    _checks.check_dense(name, weight)
    if weight.numel() != count:
        raise ArgumentError(f"{name} must be {count} numbers, got shape {list(weight.shape)}")
    weight = weight.detach().flatten().cpu()
    return weight2metis(weight) if weight.is_floating_point() else weight
