"""The jagged copies, with their totals given, so that neither side waits for the card."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from benchmarks.inputs import operands
from benchmarks.suites.gpu import Bench, Figure, fbgemm_calls
from benchmarks.suites.gpu.fbgemm_calls import Call

_LONGEST = 200
_WIDTH = 64


def report(bench: Bench) -> Iterator[Figure]:
    yield from fbgemm_calls.report(
        "Jagged copies", calls(3, 8) if bench.is_trial else calls(), bench
    )


def calls(features: int = 200, batch: int = 16_384) -> Iterator[Call]:
    ones = torch.ones(features, batch, dtype=torch.int32)
    skewed = (_LONGEST ** torch.rand(features, batch) ** 3).int()
    for name, lengths in (("lengths of 1", ones), ("skewed lengths", skewed)):
        yield from _permutations(f"{features} x {batch:,}, {name}", lengths)

    lengths = skewed[0]
    offsets, rows = [operands.offsets(lengths)], torch.randn(int(lengths.sum()), _WIDTH)
    data = f"{batch:,} skewed bags x {_WIDTH}"
    yield _call("jagged_to_padded_dense_forward", data, rows, offsets, [_LONGEST], 0.0)
    dense = torch.randn(batch, _LONGEST, _WIDTH)
    covered = rows.nbytes + offsets[0].nbytes
    yield Call("dense_to_jagged_forward", data, (dense, offsets, len(rows)), covered)

    order, columns = torch.randperm(features), torch.arange(features + 1) * _WIDTH
    pooled, lists = (
        torch.randn(batch, features * _WIDTH),
        (columns, order, columns, order.argsort()),
    )
    yield _call("permute_pooled_embs", f"{batch:,} x {features} x {_WIDTH}", pooled, *lists)


def _permutations(data: str, lengths: Tensor) -> Iterator[Call]:
    (features, batch), total = lengths.shape, int(lengths.sum())
    ids, flat = torch.randint(10**7, [total]), lengths.view(-1)
    of_features, of_bags = torch.randperm(features).int(), torch.randperm(len(flat)).int()
    yield _call("permute_2D_sparse_data", data, of_features, lengths, ids, None, total)
    yield _call("permute_1D_sparse_data", data, of_bags, flat, ids, None, total)
    picks = operands.offsets(flat), torch.randperm(batch), batch
    yield _call("keyed_jagged_index_select_dim1", data, ids, flat, *picks, None, total)


def _call(operator: str, data: str, *arguments: Any) -> Call:
    """For a call that reads all of its arguments."""
    tensors = [leaf for leaf in tree_leaves(arguments) if isinstance(leaf, Tensor)]
    return Call(operator, data, arguments, sum(tensor.nbytes for tensor in tensors))
