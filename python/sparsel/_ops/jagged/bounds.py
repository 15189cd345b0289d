"""The checking and repair of the bags of a lookup."""

import sys

import torch
from torch import Tensor

from ..checks import (
    INDEX_DTYPES,
    INT64,
    check_dtype,
    check_pointers,
    check_shape,
    check_vector,
    first_true,
)
from ..graph.convert import rows_of
from ..library import declare
from ..schemas import Size
from .forms import leading
from .offsets import check_countable, check_not_negative, check_offsets, equal_shares

_FATAL, _WARNING, _IGNORE, _NONE = range(4)


@declare(lambda: None, writes=("indices", "offsets", "warning"))
def bounds_check_indices(
    rows_per_table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    mode: int,
    warning: Tensor,
    weights: Tensor | None,
    B_offsets: Tensor | None,
    max_b: Size,
    b_t_map: Tensor | None,
    info_b_num_bits: int,
    info_b_mask: int,
    version: int,
    prefetch_pipeline: bool,
) -> None:
    """The arguments after `B_offsets` only shape the launch of FBGEMM's own kernel."""
    _check_options(mode, warning, weights, indices.numel())
    if mode == _NONE:
        return
    first_bags = _first_bags(rows_per_table, indices, offsets, B_offsets)
    for name, tensor in (("indices", indices), ("offsets", offsets)):
        if _is_expanded(tensor):
            _, first = _check(rows_per_table, indices.clone(), offsets.clone(), first_bags, mode)
            if first:
                raise ValueError(
                    f"{name} is expanded, so nothing can be repaired in place: {first}"
                )
    faults, first = _check(rows_per_table, indices, offsets, first_bags, mode)
    if mode == _WARNING:
        warning.zero_()[(0,) * warning.dim()].fill_(faults)
        if faults:
            print(f"bounds_check_indices: {first}; repaired {faults} in all", file=sys.stderr)


def _is_expanded(tensor: Tensor) -> bool:
    return any(tensor.size(dim) > 1 and tensor.stride(dim) == 0 for dim in range(tensor.dim()))


def _check(
    rows_per_table: Tensor, indices: Tensor, offsets: Tensor, first_bags: Tensor, mode: int
) -> tuple[int, str]:
    """Returns the number of faults that it repaired, and the first of them."""
    faults, first = 0, ""
    try:
        check_offsets("offsets", offsets)
        if (last := int(offsets[-1])) != indices.numel():
            raise ValueError(f"offsets ends at {last}, but there are {indices.numel()} indices")
    except ValueError as fault:
        if mode == _FATAL:
            raise
        faults, first = _repair_offsets(offsets, indices.numel()), str(fault)

    start = int(offsets[0])
    ids = indices[start:]
    rows = rows_per_table[rows_of(offsets[first_bags] - start, ids.numel())]
    is_bad = (ids < -1) | (ids >= rows)
    if (at := first_true(is_bad)) is not None:
        first = first or f"indices[{start + at}] is {int(ids[at])}, outside [0, {int(rows[at])})"
        if mode == _FATAL:
            raise IndexError(first)
        faults += int(is_bad.sum())
        ids.masked_fill_(is_bad, 0)
    return faults, first


def _check_options(mode: int, warning: Tensor, weights: Tensor | None, ids: int) -> None:
    if not _FATAL <= mode <= _NONE:
        raise ValueError(f"bounds_check_mode must be 0 to 3, but is {mode}")
    check_dtype("warning", warning, INT64)
    if mode == _WARNING and warning.numel() == 0:
        raise ValueError("warning must not be empty")
    if _is_expanded(warning):
        raise ValueError("warning is written in place, so it must not be expanded")
    if weights is not None and weights.numel() > 0 and weights.shape[:1] != (ids,):
        raise ValueError(f"weights has shape {list(weights.shape)}, but there are {ids} indices")


def _first_bags(rows: Tensor, indices: Tensor, offsets: Tensor, b_offsets: Tensor | None) -> Tensor:
    check_vector("rows_per_table", rows, INDEX_DTYPES)
    check_not_negative("rows_per_table", rows)
    check_vector("indices", indices, INDEX_DTYPES)
    check_vector("offsets", offsets, INDEX_DTYPES)
    if offsets.numel() == 0:
        raise ValueError("offsets must not be empty")
    check_countable("offsets", offsets, indices.numel() + 1)
    if b_offsets is None:
        return equal_shares("offsets", offsets.numel() - 1, "rows_per_table", rows)
    b_offsets = leading(b_offsets, rows.numel() + 1)
    check_shape("B_offsets", b_offsets, [rows.numel() + 1])
    check_pointers("B_offsets", b_offsets, offsets.numel() - 1, INDEX_DTYPES)
    return b_offsets.long()


def _repair_offsets(offsets: Tensor, ids: int) -> int:
    """Returns the number of faults."""
    wrong_end = int(offsets[-1]) != ids
    offsets[-1:].fill_(ids)
    repaired = offsets.clamp(0, ids).cummax(0).values
    # Each bag starts where the repair of the one before has left it.
    starts, ends = torch.cat([offsets[:1], repaired[1:]])[:-1], offsets[1:]
    faults = wrong_end + int(((starts < 0) | (starts > ends) | (ends > ids)).sum())
    offsets.copy_(repaired)
    return faults
