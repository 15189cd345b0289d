"""torch.ops.torch_sparse, with the original's schemas, composed of sparsel's operators.

The original's backward pass needs hints (row, rowcount, colptr, csr2csc). Ours ignores them.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from sparsel._ops.autograd import has_values
from sparsel._ops.errors import reported_as
from sparsel._ops.graph import ops
from sparsel._ops.sampling import partition, sampling
from sparsel._takeover.companions import cuda_version, numbered

from . import _samplers

_library = torch.library.Library("torch_sparse", "FRAGMENT")

# What the original calls the arguments of our kernels.
_ARGUMENT_NAMES = {
    "random_walk": {"length": "walk_length"},
    "saint_subgraph": {"nodes": "idx"},
    "sample_adj": {"rows": "idx"},
    "relabel": {"ids": "col", "known": "idx"},
    "relabel_one_hop": {"rows": "idx"},
    "ego_k_hop_sample_adj": {"seeds": "idx"},
}


def _define(name: str, arguments: str, results: str, kernel: Callable[..., Any]) -> None:
    _library.define(numbered(name, arguments, results))
    if name.startswith("spmm"):
        return _library.impl(name, kernel, "CompositeImplicitAutograd")
    _library.impl(name, lambda *args: kernel(*map(_flat, args)), "CompositeImplicitAutograd")


def _flat(argument: Any) -> Any:
    """The original reads ids of shape [], [n, 1] or [1, n] as a vector."""
    if isinstance(argument, dict):
        return {key: _flat(each) for key, each in argument.items()}
    return sampling.as_vector(argument) if isinstance(argument, Tensor) else argument


def _window(
    rowptr: Tensor, col: Tensor, value: Tensor | None
) -> tuple[tuple[Tensor, Tensor, Tensor | None], int]:
    """The matrix that a slice of a larger one's pointers describes, and where its entries start."""
    is_readable = has_values(rowptr) and rowptr.is_cpu and rowptr.dim() == col.dim() == 1
    if is_readable and rowptr.numel() > 0 and (value is None or value.shape == col.shape):
        first, last = int(rowptr[0]), int(rowptr[-1])
        if 0 <= first <= last <= col.numel() and last - first < col.numel():
            part = slice(first, last)
            return (rowptr - first, col[part], None if value is None else value[part]), first
    return (rowptr, col, value), 0


def _spmm(reduce: str) -> Callable[..., Tensor]:
    def kernel(
        _row: Tensor | None, rowptr: Tensor, col: Tensor, value: Tensor | None, *rest: Any
    ) -> Tensor:
        return ops.spmm(*_window(rowptr, col, value)[0], rest[-1], reduce)

    return kernel


def _spmm_with_arg(reduce: str) -> Callable[..., tuple[Tensor, Tensor]]:
    def kernel(rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor) -> Any:
        matrix, first = _window(rowptr, col, value)
        out, arg = ops.spmm_with_arg(*matrix, mat, reduce)
        if matrix[1] is not col:
            arg = (arg + first).masked_fill_(arg == matrix[1].numel(), col.numel())
        return out, arg

    return kernel


def register() -> None:
    csr = "Tensor Tensor Tensor?"
    _define("cuda_version", "", "int", cuda_version)
    _define("ind2ptr", "Tensor int", "Tensor", ops.ind2ptr)
    _define("ptr2ind", "Tensor int", "Tensor", ops.ptr2ind)
    _define("non_diag_mask", "Tensor Tensor int int int", "Tensor", ops.non_diag_mask)
    _define("spmm_sum", f"Tensor? {csr} Tensor? Tensor? Tensor", "Tensor", _spmm("sum"))
    _define("spmm_mean", f"Tensor? {csr} Tensor? Tensor? Tensor? Tensor", "Tensor", _spmm("mean"))
    _define("spmm_min", f"{csr} Tensor", "Tensor Tensor", _spmm_with_arg("min"))
    _define("spmm_max", f"{csr} Tensor", "Tensor Tensor", _spmm_with_arg("max"))
    _register_samplers()
    for name, options, kernel in (
        ("partition", "int bool", partition.partition),
        ("partition2", "Tensor? int bool", partition.partition2),
        ("mt_partition", "Tensor? int bool int", partition.mt_partition),
    ):
        # `SparseTensor.partition` runs on partition2.
        reporting = reported_as(name.removesuffix("2"), kernel, ptr="rowptr")
        _define(name, f"{csr} {options}", "Tensor", reporting)


def _register_samplers() -> None:
    one, typed, counts = "Tensor ", "Dict(str,Tensor) ", "Dict(str,int[])"
    graph = f"str[] (str,str,str)[] {typed * 3} {counts}"
    for name, arguments, results, kernel in (
        ("random_walk", f"{one * 3} int", one, sampling.random_walk),
        ("saint_subgraph", one * 4, one * 3, _samplers.saint_subgraph),
        ("sample_adj", f"{one * 3} int bool", one * 4, sampling.sample_block),
        ("relabel", one * 2, one * 2, sampling.relabel),
        (
            "relabel_one_hop",
            "Tensor Tensor Tensor? Tensor bool",
            "Tensor Tensor Tensor? Tensor",
            _samplers.relabel_one_hop,
        ),
        ("ego_k_hop_sample_adj", f"{one * 3} int int bool", one * 6, sampling.sample_ego_networks),
        ("neighbor_sample", f"{one * 3} int[] bool bool", one * 4, _samplers.neighbor_sample),
        (
            "hetero_neighbor_sample",
            f"{graph} int bool bool",
            typed * 4,
            _samplers.hetero_neighbor_sample,
        ),
        (
            "hetero_temporal_neighbor_sample",
            f"{graph} {typed} int bool bool",
            typed * 4,
            _samplers.hetero_temporal_neighbor_sample,
        ),
        ("hgt_sample", f"{typed * 3} {counts} int", typed * 4, _samplers.hgt_sample),
    ):
        _define(
            name, arguments, results, reported_as(name, kernel, **_ARGUMENT_NAMES.get(name, {}))
        )
