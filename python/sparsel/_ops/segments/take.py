"""Reads rows by id. A large result asks for huge pages, which `index_select` does not."""

import torch
from torch import Tensor

from ..autograd import is_observed, needs_gradient
from ..checks import INDEX_DTYPES, check_ids
from ..graph.carry import is_kernel_dtype
from ..library import declare

_FEWEST_ELEMENTS = 1 << 15


@declare(lambda ids, table: table.new_empty(ids.size(0), table.size(1)))
def take_rows_kernel(ids: Tensor, table: Tensor) -> Tensor:
    check_ids("ids", ids, table.size(0), INDEX_DTYPES)
    return table.index_select(0, ids)


def spread_gradient(ids: Tensor, grad: Tensor) -> Tensor:
    """`grad[ids]`, for ids that a forward pass has checked."""
    is_plain = type(grad) is torch.Tensor and grad.is_cpu and is_kernel_dtype(grad)
    if not is_plain or is_observed() or needs_gradient(grad):
        return grad.index_select(0, ids)
    is_small = ids.size(0) * grad.size(1) < _FEWEST_ELEMENTS
    return grad.index_select(0, ids) if is_small else take_rows_kernel(ids, grad)
