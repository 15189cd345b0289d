"""A dense product for each run of rows. The two operators are each other's gradients."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..allocate import new_empty
from ..autograd import apply, has_values, is_transformed, save, saved, skips_absent_gradient
from ..checks import INDEX_DTYPES, check_dtype, check_pointers, check_shape
from ..errors import bad_argument
from ..library import KERNELS, declare
from ..reduce import widened
from ..saving import is_recorded

# A BLAS is quicker for larger matrices than this, if the average segment has enough multiplications
# to pay for a call.
_SMALL_MATRIX = 128 * 128
_WORTH_A_CALL = 1 << 22


def _lengths(ptr: Tensor, left: Tensor) -> list[int]:
    check_pointers("ptr", ptr, left.size(0), INDEX_DTYPES)
    return ptr.diff().tolist()


@declare(lambda left, right: left.new_empty(left.size(0), right.size(2)))
def segment_matmul_kernel(ptr: Tensor, left: Tensor, right: Tensor) -> Tensor:
    lengths, out = _lengths(ptr, left), new_empty(left, [left.size(0), right.size(2)])
    for rows, matrix, results in zip(left.split(lengths), right, out.split(lengths)):
        torch.mm(rows, matrix, out=results)
    return out


@declare(lambda ptr, left, right: left.new_empty(ptr.size(0) - 1, left.size(1), right.size(1)))
def segment_outer_kernel(ptr: Tensor, left: Tensor, right: Tensor) -> Tensor:
    lengths = _lengths(ptr, left)
    out = left.new_empty(len(lengths), left.size(1), right.size(1))
    for columns, rows, result in zip(left.T.split(lengths, 1), right.split(lengths), out):
        torch.mm(columns, rows, out=result)
    return out


def _multiplied(kernel: Callable[..., Tensor], ptr: Tensor, left: Tensor, right: Tensor) -> Tensor:
    is_large = has_values(left) and left.numel() * right.size(-1) >= _WORTH_A_CALL * (len(ptr) - 1)
    if is_large and (left.size(1) * right.size(-1) > _SMALL_MATRIX or left.element_size() < 4):
        return KERNELS[kernel].portable(ptr, left.detach(), right.detach())
    if not left.is_cpu:
        return kernel(ptr, left, right)
    return kernel(ptr, widened(left), widened(right)).to(left.dtype)


def segment_matmul(ptr: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """left[ptr[s]:ptr[s + 1]] @ right[s] for each s."""
    if left.dim() != 2 or right.dim() != 3:
        shapes = f"{list(left.shape)} and {list(right.shape)}"
        raise bad_argument("left", f" must be 2-D and the matrices 3-D, but they are {shapes}")
    if torch.is_autocast_enabled(left.device.type):
        dtype = torch.promote_types(left.dtype, right.dtype)
        left, right = left.to(dtype), right.to(dtype)
    check_dtype("right", right, (left.dtype,))
    check_shape("right", right, [ptr.numel() - 1, left.size(1), right.size(2)])
    if is_transformed() or is_recorded() or not left.is_floating_point():
        parts = left.split(ptr.diff().tolist())
        return torch.cat([left.new_empty(0, right.size(2)), *map(torch.mm, parts, right)])
    return apply(_Matmul, ptr.to(left.device), left, right)


class _Matmul(torch.autograd.Function):
    @staticmethod
    def compute(ptr: Tensor, left: Tensor, right: Tensor) -> Tensor:
        return _multiplied(segment_matmul_kernel, ptr, left, right)

    @staticmethod
    def forward(ctx: Any, ptr: Tensor, left: Tensor, right: Tensor) -> Tensor:
        save(ctx, ptr, left, right)
        ctx.set_materialize_grads(False)
        return _Matmul.compute(ptr, left, right)

    @staticmethod
    @skips_absent_gradient
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        ptr, left, right = saved(ctx)
        _, for_left, for_right = ctx.needs_input_grad
        grad = grad.contiguous()
        grad_left = apply(_Matmul, ptr, grad, right.mT) if for_left else None
        return None, grad_left, apply(_Outer, ptr, left, grad) if for_right else None


class _Outer(torch.autograd.Function):
    @staticmethod
    def compute(ptr: Tensor, left: Tensor, right: Tensor) -> Tensor:
        return _multiplied(segment_outer_kernel, ptr, left, right)

    @staticmethod
    def forward(ctx: Any, ptr: Tensor, left: Tensor, right: Tensor) -> Tensor:
        save(ctx, ptr, left, right)
        ctx.set_materialize_grads(False)
        return _Outer.compute(ptr, left, right)

    @staticmethod
    @skips_absent_gradient
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        ptr, left, right = saved(ctx)
        _, for_left, for_right = ctx.needs_input_grad
        grad_left = apply(_Matmul, ptr, right, grad.mT) if for_left else None
        return None, grad_left, apply(_Matmul, ptr, left, grad) if for_right else None
