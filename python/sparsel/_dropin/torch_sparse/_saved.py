"""What a saved program calls for a SparseTensor's kernels: the operators that the original has too.

If only `sparsel run` provides torch_sparse, PyG's layers would have needed nothing but torch. Then
they get ATen's operators.
"""

import torch
from torch import Tensor

from sparsel._ops.graph import ops
from sparsel._ops.graph.convert import saved_ptr2ind
from sparsel._ops.graph.transpose import saved_transpose_order
from sparsel._ops.reduce import product_dtype
from sparsel._ops.saving import native_form, saved_as
from sparsel._takeover import dropins


def _raw_pointers(row: Tensor, size: int) -> Tensor:
    return torch.ops.torch_sparse.ind2ptr(row, size)


def _needs_hints() -> bool:
    """Whether the original serves its operators. Unlike ours, its max of only -inf is finite."""
    if not torch.jit.is_scripting():
        return True
    ids, lowest = torch.arange(2), torch.full([1, 1], -float("inf"))
    return bool(torch.ops.torch_sparse.spmm_max(ids, ids[:1], None, lowest)[0].isfinite())


def _raw_product_with_arg(
    rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: str
) -> tuple[Tensor, Tensor]:
    if value is not None:
        mat = mat.to(product_dtype(value, mat))
        value = value.to(mat.dtype)
    if reduce == "min":
        return torch.ops.torch_sparse.spmm_min(rowptr, col, value, mat)
    return torch.ops.torch_sparse.spmm_max(rowptr, col, value, mat)


def _raw_product(
    rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: str
) -> Tensor:
    if reduce in ["min", "max"]:
        return _raw_product_with_arg(rowptr, col, value, mat, reduce)[0]
    if not torch.jit.is_scripting():
        if torch.jit.is_tracing():  # A trace may be trained later, so it must keep the branches.
            return torch.jit.script(_raw_product)(rowptr, col, value, mat, reduce)
    has_gradient = mat.requires_grad
    if value is not None:
        mat = mat.to(product_dtype(value, mat))
        value = value.to(mat.dtype)
        has_gradient = has_gradient or value.requires_grad
    row: Tensor | None = None
    rowcount: Tensor | None = None
    colptr: Tensor | None = None
    order: Tensor | None = None
    if has_gradient and _needs_hints():
        row, rowcount = saved_ptr2ind(rowptr, col.size(0)), rowptr.diff()
        colptr, _, order = saved_transpose_order(rowptr, col, mat.size(-2))
    if reduce == "mean":
        return torch.ops.torch_sparse.spmm_mean(
            row, rowptr, col, value, rowcount, colptr, order, mat
        )
    return torch.ops.torch_sparse.spmm_sum(row, rowptr, col, value, colptr, order, mat)


pointers, product, product_with_arg = ops.ind2ptr, ops.spmm, ops.spmm_with_arg
if dropins.plain_import_path("torch_sparse") is not None:
    pointers = saved_as(_raw_pointers)(native_form(pointers))
    product = saved_as(_raw_product)(native_form(product))
    product_with_arg = saved_as(_raw_product_with_arg)(native_form(product_with_arg))
