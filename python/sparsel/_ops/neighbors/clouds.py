"""A batch of clouds: points, and the pointers that a batch vector gives."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..autograd import has_values
from ..checks import check_dtype, check_pointers, first_true
from ..errors import bad_argument
from ..graph.convert import ind2ptr, saved_ind2ptr
from ..library import data_dependent_size, declare
from ..saving import saved_as
from ..schemas import Size


def as_points(*given: Tensor) -> list[Tensor]:
    """Matrices of one dtype that the kernels take. A vector holds points on a line."""
    is_single = all(each.is_floating_point() and each.element_size() <= 4 for each in given)
    dtype = torch.float32 if is_single else torch.float64
    points = [each.detach().to(dtype) for each in given]
    return [each.unsqueeze(1) if each.dim() == 1 else each for each in points]


def check_batch(function: str, name: str, batch: Tensor, points: Tensor) -> None:
    ids, count = batch.numel(), points.size(0)
    if has_values(batch) and ids != count:
        raise ValueError(f"{function}: {name} has {ids} ids for {count} points")
    torch._check(ids == count)


def _pointer_shapes(batch: Tensor, clouds: int | None) -> Tensor:
    return batch.new_empty(
        data_dependent_size() if clouds is None else clouds + 1, dtype=torch.int64
    )


def saved_batch_pointers(batch: Tensor, clouds: int | None) -> Tensor:
    if clouds is not None:
        return saved_ind2ptr(batch, clouds)
    return saved_ind2ptr(batch, int(batch.max()) + 1 if batch.numel() > 0 else 0)


@saved_as(saved_batch_pointers)
@declare(_pointer_shapes, is_native=False)
def batch_pointers(batch: Tensor, clouds: Size | None) -> Tensor:
    """Errors call the batch `ind`."""
    if clouds is None:
        clouds = max(int(batch.max()) + 1, 1) if batch.numel() > 0 else 0
    return ind2ptr(batch.long().flatten(), clouds)


class CheckedClouds(NamedTuple):
    """For the portable kernels."""

    points: Tensor
    ptr: Tensor
    largest: float

    @classmethod
    def of(cls, name: str, points: Tensor, ptr: Tensor | None) -> "CheckedClouds":
        check_dtype(name, points, (torch.float32, torch.float64))
        if points.dim() != 2:
            raise bad_argument(name, f" must be 2-D, but has shape {list(points.shape)}")
        if points.size(1) == 0:
            raise bad_argument(name, " must have a coordinate for each point")
        if ptr is None:
            ptr = torch.arange(2, device=points.device) * points.size(0)
        check_pointers(f"ptr_{name}", ptr, points.size(0))
        sizes = points.abs().flatten()
        if (at := first_true(~(sizes < 2.0**500))) is not None:
            what = "NaN" if sizes[at].isnan() else "infinite, or above 2^500"
            raise bad_argument(name, f"[{at // points.size(1)}] has a coordinate that is {what}")
        return cls(points, ptr, float(pad(sizes, [0, 1]).max()))


def measured_in(dtype: torch.dtype, largest: float) -> torch.dtype:
    """As src/ops/neighbors/distances.h chooses."""
    return dtype if largest == 0 or 2**-24 < largest < 2**48 else torch.float64
