"""Fresh tensors that ask for huge pages. Filling a large one otherwise is mostly page faults."""

from torch import Tensor

from .autograd import has_values
from .graph.carry import is_kernel_dtype
from .library import declare
from .schemas import Size

_LARGE_BYTES = 1 << 22


@declare(lambda like, shape: like.new_empty(shape))
def allocate(like: Tensor, shape: list[Size]) -> Tensor:
    return like.new_empty(shape)


def new_empty(like: Tensor, shape: list[int]) -> Tensor:
    is_served = like.is_cpu and has_values(like) and is_kernel_dtype(like)
    return allocate(like.new_empty(0), shape) if is_served else like.new_empty(shape)


def copied(tensor: Tensor) -> Tensor:
    """A contiguous clone, if it is large."""
    if not has_values(tensor) or tensor.nbytes < _LARGE_BYTES:
        return tensor.clone()
    return new_empty(tensor, list(tensor.shape)).copy_(tensor)
