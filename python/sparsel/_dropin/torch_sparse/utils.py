"""Small helpers that the original exposes."""

from typing import Any, Final

from torch import Tensor

__all__ = ["Final", "index_sort", "is_scalar"]


def index_sort(inputs: Tensor, max_value: int | None = None) -> tuple[Tensor, Tensor]:
    """The sorted ids and the stable order that sorts them. The hint `max_value` is not needed."""
    ids, order = inputs.sort(stable=True)
    return ids, order


def is_scalar(other: Any) -> bool:
    return isinstance(other, (int, float))
