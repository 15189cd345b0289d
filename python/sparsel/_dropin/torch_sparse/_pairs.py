"""Checks for the functions that take an index/value pair instead of a SparseTensor.

They make no SparseTensor, as a script that held one could not load with torch alone.
"""

from torch import Tensor

from sparsel._ops.graph import ops
from sparsel._ops.tracing import known_of_contents

from . import _checks


def unpack(
    index: Tensor, value: Tensor | None, m: int | None, n: int | None, suffix: str = ""
) -> tuple[Tensor, Tensor, tuple[int, int], int]:
    """Checks a pair whose argument names end in `suffix`. Returns row, col, sizes and order.

    The order is 0 if unsorted, 1 if sorted with duplicates, and 2 if strictly sorted.
    """
    row, col = _checks.split_index("index" + suffix, index)
    _checks.as_value("value" + suffix, value, col.size(0), col.device)
    found: list[int] = ops.survey(row, col).tolist()
    sizes = (
        _checks.size_holding(
            f"index{suffix}[0]", found[0], found[1], None if m is None else _checks.as_size("m", m)
        ),
        _checks.size_holding(
            f"index{suffix}[1]", found[2], found[3], None if n is None else _checks.as_size("n", n)
        ),
    )
    return row, col, sizes, found[4]


def sorted_entries(
    index: Tensor, value: Tensor | None, m: int, n: int, suffix: str = ""
) -> tuple[Tensor, Tensor, Tensor | None]:
    row, col, sizes, order = unpack(index, value, m, n, suffix)
    if known_of_contents(order >= 1):
        return row, col, value
    return ops.sort_coo(row, col, value, sizes[0], sizes[1])
