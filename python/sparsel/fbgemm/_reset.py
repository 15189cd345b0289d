"""Zeroes evicted rows, with their state in row-wise Adagrad."""

from typing import Any

from torch import Tensor

from sparsel._ops.checks import INDEX_DTYPES, check_ids, check_vector
from sparsel._ops.jagged.offsets import check_offsets

from ._serving import supply


def _reset(weights: Tensor, managed: Tensor, cache: Tensor, _: Tensor, *args: Any) -> None:
    starts, sums, managed_sums, _, sum_starts, columns, ids, offsets, tables, lists = args[:10]
    if managed.numel() or cache.numel() or managed_sums.numel():
        raise NotImplementedError("reset_weight_momentum: sparsel has no cached or managed tables")
    check_offsets("D_offsets", columns)
    check_offsets("pruned_indices_offsets", offsets, ids.numel())
    check_vector("weights_offsets", starts, INDEX_DTYPES, columns.numel() - 1)
    check_vector("momentum1_offsets", sum_starts, INDEX_DTYPES, starts.numel())
    check_ids("logical_table_ids", tables, starts.numel(), INDEX_DTYPES)
    check_ids("buffer_ids", lists, offsets.numel() - 1, INDEX_DTYPES)

    # Everything is checked before anything changes.
    firsts, bounds, widths = sum_starts.tolist(), offsets.tolist(), columns.diff().tolist()
    work = []
    for table, at in zip(tables.tolist(), lists.tolist(), strict=True):
        first, start, width = firsts[table], int(starts[table]), widths[table]
        rows = min((each for each in firsts if each > first), default=sums.numel()) - first
        if min(first, start, rows) < 0 or start + rows * width > weights.numel():
            raise ValueError(f"table {table} does not lie within dev_weights and momentum1_dev")
        chosen = ids[bounds[at] : bounds[at + 1]]
        check_ids("pruned_indices", chosen, rows, INDEX_DTYPES)
        work.append((weights.detach().narrow(0, start, rows * width).view(rows, width), chosen))
        work.append((sums.detach().narrow(0, first, rows), chosen))
    for tensor, chosen in work:
        tensor.index_fill_(0, chosen.long(), 0)


supply(
    "reset_weight_momentum(Tensor dev_weights, Tensor uvm_weights, Tensor lxu_cache_weights,"
    " Tensor weights_placements, Tensor weights_offsets, Tensor momentum1_dev,"
    " Tensor momentum1_uvm, Tensor momentum1_placements, Tensor momentum1_offsets,"
    " Tensor D_offsets, Tensor pruned_indices, Tensor pruned_indices_offsets,"
    " Tensor logical_table_ids, Tensor buffer_ids, Tensor cache_hash_size_cumsum,"
    " Tensor lxu_cache_state, int total_cache_hash_size) -> ()",
    _reset,
)
