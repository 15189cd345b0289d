"""Addition."""

from torch import Tensor

from ._arithmetic import combine, combine_entries
from .tensor import SparseTensor


def add(src: SparseTensor, other: Tensor | SparseTensor | int | float) -> SparseTensor:
    """Adds a sparse matrix, or adds a scalar, [M, 1] or [1, N] operand to each stored entry.

    The sum of two sparse matrices is coalesced. Missing values count as ones.
    """
    return combine(src, other, "add", in_place=False)


def add_(src: SparseTensor, other: Tensor | SparseTensor | int | float) -> SparseTensor:
    return combine(src, other, "add", in_place=True)


def add_nnz(src: SparseTensor, other: Tensor, layout: str | None = None) -> SparseTensor:
    """The values plus `other`, whose entries are in the order that `layout` names."""
    return combine_entries(src, other, layout, "add", in_place=False)


def add_nnz_(src: SparseTensor, other: Tensor, layout: str | None = None) -> SparseTensor:
    return combine_entries(src, other, layout, "add", in_place=True)
