"""Portable running sums and sums of segments."""

import torch
from torch import Tensor

from sparsel._torch.portable.checks import check_size
from sparsel._torch.portable.convert import rows_of
from sparsel._torch.reduce import widened

from .segments import check_offsets, check_vector_or_matrix


def complete_cumsum(t_in: Tensor) -> Tensor:
    _check_summable("t_in", t_in)
    check_vector_or_matrix("t_in", t_in)
    zeros = t_in.new_zeros([*t_in.shape[:-1], 1])
    return torch.cat([zeros, widened(t_in).cumsum(-1).to(t_in.dtype)], -1).contiguous()


def inclusive_cumsum(t_in: Tensor) -> Tensor:
    return complete_cumsum(t_in.reshape(-1))[1:].view(t_in.shape).clone()


def exclusive_cumsum(t_in: Tensor) -> Tensor:
    return complete_cumsum(t_in.reshape(-1))[:-1].view(t_in.shape).clone()


def segment_sum_csr(batch_size: int, csr_seg: Tensor, values: Tensor) -> Tensor:
    check_size("batch_size", batch_size)
    _check_summable("values", values)
    check_offsets("csr_seg", csr_seg, values.numel() // batch_size if batch_size else None)
    ptr = csr_seg.long() * batch_size
    first, last = int(ptr[0]), int(ptr[-1])
    terms = widened(values.flatten()[first:last])
    sums = terms.new_zeros(ptr.numel() - 1).index_add(0, rows_of(ptr - first, last - first), terms)
    return sums.to(values.dtype)


def _check_summable(name: str, tensor: Tensor) -> None:
    if tensor.dtype == torch.bool:
        raise ValueError(f"{name} must hold numbers, but has dtype bool")
