"""Sorts entries by the segment that each names."""

import torch
from torch import Tensor

from ..checks import INDEX_DTYPES, check_ids, check_pointers, check_shape
from ..graph.convert import pointers_of, rows_of, saved_ind2ptr
from ..library import declare
from ..schemas import Size


def _shapes(ids: Tensor, count: int) -> tuple[Tensor, Tensor]:
    ptr = ids.new_empty(count + 1, dtype=torch.int64)
    return ptr, ids.new_empty(ids.numel(), dtype=torch.int32)


def saved_group_ids(ids: Tensor, count: int) -> tuple[Tensor, Tensor]:
    sorted_ids, order = ids.sort(stable=True)
    return saved_ind2ptr(sorted_ids, count), order


@declare(_shapes)
def group_ids(ids: Tensor, count: Size) -> tuple[Tensor, Tensor]:
    """(ptr, order): segment s holds the entries order[ptr[s]:ptr[s + 1]], which ascend."""
    for things, number in (("entries", ids.numel()), ("segments", count)):
        if not 0 <= number < 2**31:
            raise ValueError(f"the number of {things} must be from 0 to 2^31 - 1, but is {number}")
    check_ids("ids", ids, count, INDEX_DTYPES)
    sorted_ids, order = ids.sort(stable=True)
    return pointers_of(sorted_ids, count), order.int()


@declare(lambda: None, writes=("ptr", "order", "row", "watch"))
def refresh_grouping(
    ids: Tensor,
    rowptr: Tensor | None,
    ptr: Tensor,
    order: Tensor,
    row: Tensor | None,
    watch: Tensor,
) -> None:
    """Makes a kept grouping that of the present ids. `watch[2]` counts the times that it was not.

    With `rowptr` it is a transpose, which also holds the `row` of each entry.
    """
    entries, count = ids.numel(), ptr.numel() - 1
    check_ids("ids", ids, count, INDEX_DTYPES)
    check_shape("order", order, [entries])
    check_shape("watch", watch, [3])
    if not torch.equal(ids[order].long(), rows_of(ptr, entries)):
        for kept, fresh in zip((ptr, order), group_ids(ids, count)):
            kept.data.copy_(fresh)
        watch.data[2] += 1
    if rowptr is not None and row is not None:
        check_pointers("rowptr", rowptr, entries, INDEX_DTYPES)
        row.data.copy_(rows_of(rowptr, entries)[order])
