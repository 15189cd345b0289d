"""Sparse times dense in ATen operators, which `torch.func` and forward mode can see through.

Unlike the kernels, this takes memory in proportion to entries times width.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from .convert import ptr2ind
from .portable.spmm import product_shape
from .reduce import MEAN, SUM, divide_by_lengths, widened


def composed_spmm(
    rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: int
) -> Tensor:
    products = widened(mat).index_select(-2, col)
    if value is not None:
        products = products * value.view(col.numel(), 1)
    if reduce in (SUM, MEAN):
        out = products.new_zeros(product_shape(mat, rowptr.numel() - 1))
        out = out.index_add(-2, ptr2ind(rowptr.long(), col.numel()), products)
        return (divide_by_lengths(out, rowptr) if reduce == MEAN else out).to(mat.dtype)
    weights = None if value is None else value.detach()
    arg = torch.ops.sparsel.spmm_with_arg(rowptr, col, weights, mat.detach(), reduce)[1]
    return pad(products, (0, 0, 0, 1)).gather(-2, arg).to(mat.dtype)
