"""Keeps one of each id that a table's features look up."""

import torch
from torch import Tensor

from sparsel._ops.checks import INDEX_DTYPES, check_pointers, check_vector, first_true
from sparsel._ops.graph.convert import rows_of
from sparsel._ops.jagged.offsets import check_offsets, equal_shares, offsets_of
from sparsel._ops.library import data_dependent_size

from ._serving import supply


def _shapes(_: Tensor, __: Tensor, offsets: Tensor, indices: Tensor) -> tuple[Tensor, ...]:
    return (
        offsets.new_empty(offsets.numel() - 1),
        offsets.new_empty(offsets.numel()),
        indices.new_empty(data_dependent_size()),
        indices.new_empty(indices.numel(), dtype=torch.int64),
    )


def _unique(
    first_rows: Tensor, first_features: Tensor, offsets: Tensor, indices: Tensor
) -> tuple[Tensor, ...]:
    """Gives lengths, offsets, the ids in order, and each old id's place among those.

    A table's ids are spread evenly over the bags of its features.
    """
    check_offsets("hash_size_cumsum", first_rows)
    check_pointers("hash_size_offsets", first_features, first_rows.numel() - 1, INDEX_DTYPES)
    check_vector("indices", indices, INDEX_DTYPES)
    check_pointers("offsets", offsets, indices.numel(), INDEX_DTYPES)
    bags, count = offsets.numel() - 1, indices.numel()
    first_bags = equal_shares("offsets", bags, "hash_size_cumsum", first_rows[1:])
    first_rows, first_features = first_rows.long(), first_features.long()
    feature = rows_of(offsets.long()[first_bags], count)
    table = rows_of(first_features, first_rows.numel() - 1)[feature]

    keys, following = first_rows[feature] + indices, first_features[table + 1]
    is_last = following == first_rows.numel() - 1  # Its ids cannot be taken for another table's.
    is_bad = (indices < 0) | (keys < 0) | ((keys >= first_rows[following]) & ~is_last)
    if (at := first_true(is_bad)) is not None:
        raise IndexError(f"indices[{at}] is {int(indices[at])}, outside its table")
    distinct, places = keys.unique(return_inverse=True)
    ids = indices.new_empty(distinct.shape).scatter_(0, places, indices)
    owners = table.new_empty(distinct.shape).scatter_(0, places, table)

    table_bags = first_bags[first_features]
    owner = rows_of(table_bags, bags)
    totals, shares = owners.bincount(minlength=table_bags.numel())[owner], table_bags.diff()[owner]
    turn = torch.arange(bags, device=indices.device) - table_bags[owner]
    lengths = totals // shares + (turn < totals % shares)
    return lengths.to(offsets.dtype), offsets_of(lengths).to(offsets.dtype), ids, places


supply(
    "jagged_unique_indices(Tensor hash_size_cumsum, Tensor hash_size_offsets, Tensor offsets,"
    " Tensor indices) -> (Tensor, Tensor, Tensor, Tensor)",
    _unique,
    fake=_shapes,
)
