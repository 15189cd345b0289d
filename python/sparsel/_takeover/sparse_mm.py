"""Sends `torch.sparse.mm` of a CPU CSR tensor to our SpMM.

The kernels are registered with the dispatcher, so they also serve TorchScript and names that were
bound earlier. Calls that torch would refuse go to torch, which words its own errors.
"""

import functools
import sys
import time
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from sparsel import _profile
from sparsel._ops.graph import ops

_REDUCTIONS = {
    None: "sum",
    "sum": "sum",
    "mean": "mean",
    "amin": "min",
    "amax": "max",
    "min": "min",
    "max": "max",
}
_FULL_TYPES = (torch.float32, torch.float64)
_HALF_TYPES = (torch.float16, torch.bfloat16)
_PLAIN_CLASSES = (Tensor, torch.nn.Parameter)

_library = torch.library.Library("aten", "IMPL")  # The kernels last as long as this object.


def take_over(_torch: ModuleType) -> None:
    register(_library)


def _why_not_ours(sparse: Tensor, dense: Tensor, reduce: str | None) -> str | None:
    if type(sparse) not in _PLAIN_CLASSES or type(dense) not in _PLAIN_CLASSES:
        return "an operand is a tensor subclass"
    if sparse.layout != torch.sparse_csr:
        return f"the first operand is {sparse.layout}, not CSR"
    if dense.layout != torch.strided:
        return "the second operand is not dense"
    if not (sparse.is_cpu and dense.is_cpu):
        return "an operand is not on the CPU"
    if sparse.dim() != 2 or dense.dim() != 2 or sparse.size(1) != dense.size(0):
        return "the operands are not two matrices of matching shapes"
    if reduce not in _REDUCTIONS:
        return f"the reduction is {reduce!r}"
    dtypes = _FULL_TYPES if reduce is None else _FULL_TYPES + _HALF_TYPES
    if sparse.dtype != dense.dtype or dense.dtype not in dtypes:
        return f"the dtypes are {sparse.dtype} and {dense.dtype}"
    if reduce is None and torch.is_autocast_enabled("cpu"):
        return "autocast is on and no reduction is named"
    return None


def _sparse_mm(original: Any, keys: Any, sparse: Tensor, dense: Tensor, *rest: str) -> Tensor:
    reduce = rest[0] if rest else None
    why = _why_not_ours(sparse, dense, reduce)
    if why is None:
        rowptr, col = sparse.crow_indices(), sparse.col_indices()
        return ops.spmm(rowptr, col, sparse.values(), dense, _REDUCTIONS[reduce])
    start = time.perf_counter()
    out = original.call_boxed(keys, sparse, dense, *rest)
    _profile.count_original("torch.sparse.mm", why, time.perf_counter() - start)
    return out


_sparse_mm_uncompiled = torch._disable_dynamo(_sparse_mm)


def _kernel(*args: Any) -> Tensor:
    # torch.compile runs sparse operators eagerly, and must not compile the frames below them.
    # Saying so imports Dynamo, which takes seconds, so wait until the program has.
    return (_sparse_mm_uncompiled if "torch._dynamo" in sys.modules else _sparse_mm)(*args)


def register(library: torch.library.Library) -> None:
    for overload in (torch.ops.aten._sparse_mm.default, torch.ops.aten._sparse_mm.reduce):
        # Inference mode skips the autograd key and arrives at the other two.
        for key in ("AutogradCPU", "SparseCsrCPU", "SparseCPU"):
            kernel = functools.partial(_kernel, torch.library.get_kernel(overload, key))
            library.impl(overload, kernel, key, with_keyset=True)
