"""Portable gradients of min and max. They can be differentiated again.

The `arg` of an empty row is one past the last entry. It leads to a spare element, which is dropped.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from .spmm import product_shape


def extreme_value_grad(col: Tensor, arg: Tensor, grad: Tensor, mat: Tensor) -> Tensor:
    winners = pad(mat, (0, 0, 0, 1)).gather(-2, pad(col, (0, 1), value=mat.size(-2))[arg])
    out = grad.new_zeros(col.numel() + 1)
    return out.index_add(0, arg.flatten(), (winners * grad).flatten())[:-1]


def extreme_mat_grad(
    col: Tensor, value: Tensor | None, arg: Tensor, grad: Tensor, n: int
) -> Tensor:
    if value is not None:
        grad = grad * pad(value, (0, 1))[arg]
    out = grad.new_zeros(product_shape(grad, n + 1))
    out = out.scatter_add(-2, pad(col, (0, 1), value=n)[arg], grad)
    return out[..., :n, :].clone(memory_format=torch.contiguous_format)
