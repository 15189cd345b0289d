"""Numbers the cells of a regular grid that points lie in."""

import itertools
import math
import operator

import torch
from torch import Tensor

from ..checks import first_true
from ..errors import bad_argument
from ..library import declare
from ..reduce import widened


def _cell_of(offsets: Tensor, size: Tensor) -> Tensor:
    return torch.div(offsets, size, rounding_mode="trunc")


def grid_cells(pos: Tensor, size: Tensor, start: Tensor | None, end: Tensor | None) -> Tensor:
    """The first axis counts fastest. The bounds are those of the points, unless given."""
    given = (None if each is None else widened(each.detach()) for each in (pos, size, start, end))
    return grid_cells_kernel(*given)  # type: ignore[arg-type]


@declare(lambda pos: pos.new_empty(pos.size(0), dtype=torch.int64), is_native=False)
def grid_cells_kernel(
    pos: Tensor, size: Tensor, start: Tensor | None, end: Tensor | None
) -> Tensor:
    pos = pos.unsqueeze(-1).flatten(1)
    for name, given in (("size", size), ("start", start), ("end", end)):
        if given is not None and given.numel() != pos.size(1):
            raise bad_argument(name, f" must have {pos.size(1)} numbers, but has {given.numel()}")
    if not all(each > 0 for each in size.flatten().tolist()):
        raise bad_argument("size", f" must be positive, but is {size.tolist()}")
    if pos.size(0) == 0:
        return pos.new_empty(0, dtype=torch.int64)
    lowest, highest = torch.aminmax(pos.T.contiguous(), dim=1)
    if not all(map(math.isfinite, torch.cat([lowest, highest]).tolist())):
        at = first_true((pos - pos).isnan().any(1))
        raise bad_argument("pos", f"[{at}] has a coordinate that is NaN or infinite")
    size, start = size.flatten(), lowest if start is None else start.flatten()
    last_cells = _cell_of((highest if end is None else end.flatten()) - start, size).tolist()
    if not abs(math.prod(last + 1.0 for last in last_cells)) < 2**63:
        raise bad_argument("size", " and the bounds give 2^63 cells or more, or no number")
    strides = itertools.accumulate((int(last) + 1 for last in last_cells), operator.mul, initial=1)
    cells = _cell_of(pos - start, size).long()
    return (cells * cells.new_tensor(list(strides)[:-1])).sum(1)
