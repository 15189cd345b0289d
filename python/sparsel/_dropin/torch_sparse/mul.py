"""Elementwise multiplication."""

from torch import Tensor

from ._arithmetic import combine, combine_entries
from .tensor import SparseTensor


def mul(src: SparseTensor, other: Tensor | SparseTensor | int | float) -> SparseTensor:
    """Multiplies each entry by a scalar, an [M, 1] or [1, N] operand, or a sparse matrix.

    Two sparse matrices must be coalesced and have values. Places that both fill remain.
    """
    return combine(src, other, "mul", in_place=False)


def mul_(src: SparseTensor, other: Tensor | SparseTensor | int | float) -> SparseTensor:
    return combine(src, other, "mul", in_place=True)


def mul_nnz(src: SparseTensor, other: Tensor, layout: str | None = None) -> SparseTensor:
    """The values times `other`, whose entries are in the order that `layout` names."""
    return combine_entries(src, other, layout, "mul", in_place=False)


def mul_nnz_(src: SparseTensor, other: Tensor, layout: str | None = None) -> SparseTensor:
    return combine_entries(src, other, layout, "mul", in_place=True)
