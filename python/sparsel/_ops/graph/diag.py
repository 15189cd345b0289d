"""Inserts diagonals."""

import torch
from torch import Tensor

from .. import plain
from ..library import data_dependent_size, kernel
from ..portable import diag as portable
from ..saving import saved_as
from .carry import carried_shape, carried_value, carry_arguments


def diagonal_length(m: int, n: int, k: int) -> int:
    """How many places diagonal k has in an m by n matrix."""
    return max(min(m + k, n) if k < 0 else min(m, n - k), 0)


@saved_as(plain.set_diag)
def set_diag(
    rowptr: Tensor, col: Tensor, value: Tensor | None, diagonal: Tensor | None, n: int, k: int
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Replaces diagonal k. Its values, `diagonal`, are given exactly when `value` is."""
    own: Tensor | None = None
    positions = False
    if value is not None:
        length = diagonal_length(rowptr.numel() - 1, n, k)
        if diagonal is None or diagonal.dim() == 0 or diagonal.size(0) != length:
            raise ValueError(f"set_diag: diagonal {k} needs {length} values")
        if value.dim() == 0 or value.size(0) != col.numel():
            raise ValueError(
                f"set_diag: value has shape {list(value.shape)}, not {col.numel()} rows"
            )
        value = torch.cat([value, diagonal.to(value.dtype)])
        own, positions = carry_arguments(value, col.numel() + length)
    rowptr, col, carried = torch.ops.sparsel.set_diag(rowptr, col, own, positions, n, k)
    return rowptr, col, carried_value(value, carried, positions)


def non_diag_mask(row: Tensor, col: Tensor, m: int, n: int, k: int) -> Tensor:
    """For sorted entries that avoid diagonal k: False where its entries would be inserted."""
    return torch.ops.sparsel.non_diag_mask(row, col, m, n, k)


@kernel(
    "set_diag(Tensor rowptr, Tensor col, Tensor? value, bool positions, SymInt n, SymInt k)"
    " -> (Tensor, Tensor, Tensor)",
    portable.set_diag,
)
def _set_diag_shapes(
    rowptr: Tensor, col: Tensor, value: Tensor | None, positions: bool, n: int, k: int
) -> tuple[Tensor, ...]:
    entries = data_dependent_size()
    carried = carried_shape(col, value, positions, entries)
    return rowptr.new_empty(rowptr.numel()), col.new_empty(entries), carried


@kernel(
    "non_diag_mask(Tensor row, Tensor col, SymInt m, SymInt n, SymInt k) -> Tensor",
    portable.non_diag_mask,
)
def _mask_shapes(row: Tensor, col: Tensor, m: int, n: int, k: int) -> Tensor:
    length = torch.sym_min(m + torch.sym_min(k, 0), n - torch.sym_max(k, 0))
    return col.new_empty(col.numel() + torch.sym_max(length, 0), dtype=torch.bool)
