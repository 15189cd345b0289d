"""The last result of a kernel that rearranges entries."""

from torch import Tensor

from ..checks import NUMBERS, check_vector


def carried(value: Tensor | None, positions: bool, source: Tensor, entries: int) -> Tensor:
    """The values at `source`, or `source` itself, or nothing."""
    if value is None:
        return source if positions else source.new_empty(0)
    check_vector("value", value, NUMBERS, entries)
    return value.index_select(0, source)
