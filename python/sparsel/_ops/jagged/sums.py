"""Running sums and sums of segments."""

import torch
from torch import Tensor

from ..checks import check_size, first_true
from ..graph.convert import rows_of
from ..library import declare
from ..reduce import widened
from ..schemas import Size
from .forms import flat
from .offsets import check_offsets, check_vector_or_matrix


@declare(lambda t_in: t_in.new_empty([*t_in.shape[:-1], t_in.size(-1) + 1]))
def complete_cumsum(t_in: Tensor) -> Tensor:
    _check_summable("t_in", t_in)
    check_vector_or_matrix("t_in", t_in)
    zeros = t_in.new_zeros([*t_in.shape[:-1], 1])
    terms = widened(t_in)
    sums = terms.cumsum(-1)
    out = sums.to(t_in.dtype)
    if _is_integer(t_in):
        has_wrapped = ((sums - terms) ^ sums) & (terms ^ sums) < 0
        if (at := first_true((has_wrapped | (out != sums)).flatten())) is not None:
            raise ValueError(
                f"t_in[{at}] is {int(terms.flatten()[at])}, "
                "which makes the running sum overflow its dtype"
            )
    return torch.cat([zeros, out], -1).contiguous()


@declare(lambda t_in: t_in.new_empty(t_in.shape))
def inclusive_cumsum(t_in: Tensor) -> Tensor:
    return complete_cumsum(t_in.reshape(-1))[1:].view(t_in.shape).clone()


@declare(lambda t_in: t_in.new_empty(t_in.shape))
def exclusive_cumsum(t_in: Tensor) -> Tensor:
    # The last element is in no sum, so it cannot make one overflow.
    return complete_cumsum(t_in.reshape(-1)[:-1])[: t_in.numel()].view(t_in.shape).clone()


@declare(lambda csr_seg, values: values.new_empty(csr_seg.numel() - 1))
def segment_sum_csr(batch_size: Size, csr_seg: Tensor, values: Tensor) -> Tensor:
    check_size("batch_size", batch_size)
    _check_summable("values", values)
    csr_seg = flat(csr_seg)
    check_offsets("csr_seg", csr_seg, values.numel() // batch_size if batch_size else None)
    ptr = csr_seg.long() * batch_size
    first, last = int(ptr[0]), int(ptr[-1])
    terms = widened(values.flatten()[first:last])
    zeros, segments = terms.new_zeros(ptr.numel() - 1), rows_of(ptr - first, last - first)
    sums = zeros.index_add(0, segments, terms)
    out = sums.to(values.dtype)
    if _is_integer(values):
        overflows = out != sums
        if values.dtype == torch.int64:
            # The high halves cannot wrap, and a true sum exceeds theirs only by the carry.
            overflows = ((sums >> 32) - zeros.index_add(0, segments, terms >> 32)) >> 32 != 0
        if (at := first_true(overflows)) is not None:
            raise ValueError(f"the sum of segment {at} overflows the dtype of values")
    return out


def _is_integer(tensor: Tensor) -> bool:
    return not tensor.is_floating_point() and not tensor.is_complex()


def _check_summable(name: str, tensor: Tensor) -> None:
    if tensor.dtype == torch.bool:
        raise ValueError(f"{name} must hold numbers, but has dtype bool")
