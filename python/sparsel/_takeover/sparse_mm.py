"""Sends products of a sparse and a dense CPU matrix to our SpMM.

`torch.sparse.mm` of a CSR matrix is ours with its gradients. All else is served below autograd, in
`mm` and `addmm`, where torch's backward pass arrives too and no dense product does.

The kernels are registered with the dispatcher, so they also serve TorchScript and names that were
bound earlier. Calls that torch would refuse go to torch, which words its own errors.
"""

import contextlib
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from sparsel._ops.graph import ops
from sparsel._ops.graph.consuming import Sink, consume
from sparsel._ops.graph.formulas import times
from sparsel._ops.graph.messages import OWN_ROW
from sparsel._ops.graph.spmm import spmm_kernel, spmm_transposed
from sparsel._ops.reduce import SUM
from sparsel._ops.segments.ids import ids_of

from .declining import declined
from .kernels import replace_kernel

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

_LAYOUTS = (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc)
# The entries times width from which a call of ours takes less time than torch's.
FEWEST_ELEMENTS = 1 << 16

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
    called_as = "torch.sparse.mm"  # noqa: F841 (for the profile)
    reduce = rest[0] if rest else None
    why = _why_not_ours(sparse, dense, reduce)
    if why is None:
        rowptr, col = sparse.crow_indices(), sparse.col_indices()
        return ops.spmm(rowptr, col, sparse.values(), dense, _REDUCTIONS[reduce])
    if reduce is None and sparse.layout in _LAYOUTS and dense.layout == torch.strided:
        return original.call_boxed(keys, sparse, dense)  # It comes back through `addmm`.
    return declined(why, original.call_boxed, keys, sparse, dense, *rest)


def _why_not_below(sparse: Tensor, dense: Tensor) -> str | None:
    if sparse.layout not in _LAYOUTS or dense.layout != torch.strided:
        return "the operands are not a COO, CSR or CSC matrix and a dense one"
    if sparse.dim() != 2 or sparse.dense_dim() > 0 or dense.dim() != 2:
        return "the operands are not two matrices"
    if sparse.size(1) != dense.size(0) or not (sparse.is_cpu and dense.is_cpu):
        return "the operands do not match"
    if sparse.dtype != dense.dtype or dense.dtype not in _FULL_TYPES:
        return f"the dtypes are {sparse.dtype} and {dense.dtype}"
    if max(sparse._nnz(), *sparse.shape) >= 2**31 - 1:
        return "there are 2^31 entries, rows or columns"
    return None if sparse._nnz() * dense.size(1) >= FEWEST_ELEMENTS else "it is too small to gain"


def _product(sparse: Tensor, dense: Tensor) -> Tensor:
    rows, width = sparse.size(0), dense.size(1)
    if sparse.layout == torch.sparse_csr:
        indices = sparse.crow_indices(), sparse.col_indices()
        return spmm_kernel(*indices, sparse.values(), None, dense, SUM)
    if sparse.layout == torch.sparse_csc:
        indices = sparse.ccol_indices(), sparse.row_indices()
        return spmm_transposed(*indices, sparse.values(), dense, rows)
    row, col = map(ids_of, sparse._indices())
    tables = dense, sparse._values().unsqueeze(1)
    return consume(times(0, 1), tables, (col, OWN_ROW), sparse._nnz(), width, Sink(row, rows, SUM))


def _mm(original: Any, keys: Any, sparse: Tensor, dense: Tensor) -> Tensor:
    called_as = "sparse@dense"  # noqa: F841
    if (why := _why_not_below(sparse, dense)) is None:
        with contextlib.suppress(IndexError):  # Torch words that.
            return _product(sparse, dense)
    return declined(why or "an index is out of range", original.call_boxed, keys, sparse, dense)


def _addmm(
    original: Any, keys: Any, added: Tensor, sparse: Tensor, dense: Tensor, **factors: Any
) -> Tensor:
    called_as = "sparse@dense"  # noqa: F841
    why, beta = _why_not_below(sparse, dense), factors.get("beta", 1)
    shapes = [(sparse.size(0), dense.size(1)), (dense.size(1),), ()] if why is None else []
    is_dense = added.layout == torch.strided and added.is_cpu and added.dtype == dense.dtype
    if not (is_dense and added.shape in shapes and factors.get("alpha", 1) == 1 and beta in (0, 1)):
        why = why or "the product is scaled, or added to another kind of tensor"
    if why is None:
        with contextlib.suppress(IndexError):
            product = _product(sparse, dense)
            return product.add_(added) if beta == 1 else product
    why = why or "an index is out of range"
    return declined(why, original.call_boxed, keys, added, sparse, dense, **factors)


def register(library: torch.library.Library) -> None:
    aten, below = torch.ops.aten, ("SparseCsrCPU", "SparseCPU")
    # Inference mode skips the autograd key and arrives at the other two.
    for function, overload, keys in (
        (_sparse_mm, aten._sparse_mm.default, ("AutogradCPU", *below)),
        (_sparse_mm, aten._sparse_mm.reduce, ("AutogradCPU", *below)),
        (_mm, aten.mm.default, below),
        (_addmm, aten.addmm.default, below),
    ):
        for key in keys:
            replace_kernel(library, overload, key, function)
