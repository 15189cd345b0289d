"""FBGEMM's sparse and jagged operators, against fbgemm_gpu."""

import importlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from benchmarks.harness import bandwidth
from benchmarks.harness.cases import Case, Contender, Group, Work, against, on_sparsel
from benchmarks.harness.selection import Selection
from benchmarks.inputs import operands
from benchmarks.inputs.graphs import Graph

_FBGEMM = "fbgemm_gpu"
_GROUP = Group(
    "Sparse and jagged operators", (against(_FBGEMM), bandwidth.AGAINST_MEMCPY), "operations"
)
_ROWS = 10**7
_SHARDS = 8
_WIDTH = 32
_PADDED_LENGTH = 50

_ops = torch.ops.fbgemm


@dataclass(frozen=True)
class BatchShape:
    """One step's bags. Their lengths are all 1, or skewed, or those of a graph's rows."""

    features: int
    size: int
    lengths: str
    histories: Graph | None = None


class JaggedIds(NamedTuple):
    lengths: Tensor  # [features, batch]
    offsets: Tensor
    ids: Tensor


def cases(selection: Selection) -> Iterator[Case]:
    for batch in _batches(selection):
        for operation, (_, applies) in _OPERATIONS.items():
            if applies(batch):
                yield _case(operation, batch)


def _batches(selection: Selection) -> Iterator[BatchShape]:
    if selection.quick:
        yield BatchShape(3, 64, "skewed")
        return
    for lengths in ("1", "skewed"):
        for features in (26, 200):
            for size in (512, 16384):
                yield BatchShape(features, size, lengths)
    if "wiki_vote" in selection.catalogue.data_files:
        for size in (512, 16384):
            yield BatchShape(26, size, "wiki_vote", selection.catalogue.load("wiki_vote"))


def _case(operation: str, batch: BatchShape) -> Case:
    prepare = partial(_work, operation, batch)
    ours = on_sparsel(partial(prepare, "sparsel.fbgemm"))
    peer = Contender(_FBGEMM, partial(prepare, _FBGEMM))
    contenders = [ours, peer]
    if operation in _COPIES:
        contenders.append(
            Contender(bandwidth.MEMCPY, partial(_copy_of_result, prepare), is_checked=False)
        )
    name = batch.lengths if batch.histories else f"lengths {batch.lengths}"
    size = f"{batch.features} features x {batch.size:,} samples"
    return Case(_GROUP, operation, name, tuple(contenders), (peer,), variant=size)


def _work(operation: str, batch: BatchShape, library: str) -> Work:
    importlib.import_module(library)
    torch.manual_seed(0)
    return Work(_OPERATIONS[operation][0](_bags(batch)))


def _copy_of_result(prepare: Callable[[str], Work]) -> Work:
    results = torch.utils._pytree.tree_leaves(prepare(_FBGEMM).call())
    return bandwidth.memcpy(sum(each.nbytes for each in results if each is not None)).prepare()


@lru_cache(maxsize=1)
def _bags(batch: BatchShape) -> JaggedIds:
    rng = np.random.default_rng(0)
    count = batch.features * batch.size
    if batch.histories:
        users = batch.histories.pattern()[rng.integers(batch.histories.rows, size=count)]
        lengths, ids = np.diff(users.indptr), users.indices * (_ROWS // batch.histories.columns)
    else:
        lengths = (
            np.minimum(rng.zipf(1.7, count), 200) if batch.lengths == "skewed" else [1] * count
        )
        ids = rng.integers(_ROWS, size=np.sum(lengths))
    matrix = torch.tensor(np.asarray(lengths), dtype=torch.int32).view(batch.features, -1)
    return JaggedIds(matrix, operands.offsets(matrix), torch.from_numpy(ids).long())


def _shuffle(count: int) -> Tensor:
    return torch.randperm(count, dtype=torch.int32)


def _with_backward(call: Callable[[], Tensor], leaf: Tensor) -> Callable[[], Any]:
    leaf.requires_grad_()
    grad = torch.rand_like(call())
    return lambda: torch.autograd.grad(call(), leaf, grad)


def _cumsum(bags: JaggedIds) -> Callable[[], Any]:
    return partial(_ops.asynchronous_complete_cumsum, bags.lengths.flatten())


def _sum_per_feature(bags: JaggedIds) -> Callable[[], Any]:
    features, size = bags.lengths.shape
    return partial(
        _ops.segment_sum_csr, 1, torch.arange(features + 1) * size, bags.lengths.flatten()
    )


def _sum_per_bag(bags: JaggedIds) -> Callable[[], Any]:
    return partial(_ops.segment_sum_csr, 1, bags.offsets, torch.rand(len(bags.ids)))


def _permute_features(bags: JaggedIds) -> Callable[[], Any]:
    return partial(_ops.permute_2D_sparse_data, _shuffle(len(bags.lengths)), bags.lengths, bags.ids)


def _permute_weights_and_back(bags: JaggedIds) -> Callable[[], Any]:
    weights = torch.rand(len(bags.ids))
    call = partial(_ops.permute_2D_sparse_data, _shuffle(len(bags.lengths)), bags.lengths, weights)
    return _with_backward(lambda: call()[1], weights)


def _permute_bags(bags: JaggedIds) -> Callable[[], Any]:
    lengths = bags.lengths.flatten()
    return partial(_ops.permute_1D_sparse_data, _shuffle(len(lengths)), lengths, bags.ids)


def _regroup_ranks(bags: JaggedIds) -> Callable[[], Any]:
    """From rank-major to feature-major order, as after an all-to-all."""
    lengths = bags.lengths.flatten()
    order = torch.arange(len(lengths), dtype=torch.int32).view(_SHARDS, len(bags.lengths), -1)
    weights = torch.rand(len(bags.ids))
    return partial(
        _ops.permute_1D_sparse_data, order.transpose(0, 1).flatten(), lengths, bags.ids, weights
    )


def _expand(bags: JaggedIds) -> Callable[[], Any]:
    order = _shuffle(bags.lengths.numel())
    offsets = bags.offsets.int(), operands.offsets(bags.lengths.flatten()[order]).int()
    return partial(_ops.expand_into_jagged_permute, order, *offsets, len(bags.ids))


def _invert(bags: JaggedIds) -> Callable[[], Any]:
    return partial(_ops.invert_permute, _shuffle(bags.lengths.numel()))


def _positions(bags: JaggedIds) -> Callable[[], Any]:
    return partial(_ops.offsets_range, bags.offsets[:-1], len(bags.ids))


def _bucketize(bags: JaggedIds, everything: bool = False) -> Callable[[], Any]:
    sizes = torch.full([len(bags.lengths)], _ROWS // _SHARDS)
    weights = torch.rand(len(bags.ids)) if everything else None
    arguments = bags.lengths.flatten(), bags.ids, everything, everything, sizes, _SHARDS, weights
    return partial(_ops.block_bucketize_sparse_features, *arguments)


def _check_bounds(bags: JaggedIds) -> Callable[[], Any]:
    rows, warning = torch.full([len(bags.lengths)], _ROWS), torch.ones(1, dtype=torch.int64)

    def call() -> Tensor:
        _ops.bounds_check_indices(rows, bags.ids, bags.offsets, 1, warning)
        return warning

    return call


def _first_feature(bags: JaggedIds) -> tuple[Tensor, int, int]:
    """Its offsets, its number of ids, and the length to pad it to."""
    offsets = operands.offsets(bags.lengths[0])
    return offsets, int(offsets[-1]), min(int(bags.lengths[0].max()), _PADDED_LENGTH)


def _pad_ids(bags: JaggedIds) -> Callable[[], Any]:
    offsets, total, length = _first_feature(bags)
    return partial(_ops.jagged_1d_to_dense, bags.ids[:total], offsets, length, -1)


def _pad_rows(bags: JaggedIds, backward: bool = False) -> Callable[[], Any]:
    offsets, total, length = _first_feature(bags)
    rows = torch.rand(total, _WIDTH)
    call = partial(_ops.jagged_to_padded_dense, rows, [offsets], [length])
    return _with_backward(call, rows) if backward else call


def _unpad_rows(bags: JaggedIds) -> Callable[[], Any]:
    offsets, total, length = _first_feature(bags)
    dense = torch.rand(len(offsets) - 1, length, _WIDTH)
    return lambda: _ops.dense_to_jagged(dense, [offsets], total)[0]


def _permute_pooled(bags: JaggedIds, backward: bool = False) -> Callable[[], Any]:
    features, size = bags.lengths.shape
    widths, order = 8 * torch.randint(1, 5, [features]), torch.randperm(features)
    pooled = torch.rand(size, int(widths.sum()))
    lists = operands.offsets(widths), order, operands.offsets(widths[order]), order.argsort()
    call = partial(_ops.permute_pooled_embs_auto_grad, pooled, *lists)
    return _with_backward(call, pooled) if backward else call


# Which batches differ, for an operation that ignores the lengths or takes a single feature.
def _every(batch: BatchShape) -> bool:
    return True


def _one_per_shape(batch: BatchShape) -> bool:
    return batch.lengths == "skewed"


def _one_feature(batch: BatchShape) -> bool:
    return batch.features < 200


_Operation = tuple[Callable[[JaggedIds], Callable[[], Any]], Callable[[BatchShape], bool]]

_COPIES: dict[str, _Operation] = {
    "permute_2D": (_permute_features, _every),
    "permute_1D, shuffled": (_permute_bags, _every),
    "permute_1D, by rank, weighted": (_regroup_ranks, _every),
    "jagged_1d_to_dense": (_pad_ids, _one_feature),
    "jagged_to_padded_dense": (_pad_rows, _one_feature),
    "dense_to_jagged": (_unpad_rows, _one_feature),
    "permute_pooled_embs": (_permute_pooled, _one_per_shape),
}
_OPERATIONS: dict[str, _Operation] = _COPIES | {
    "permute_2D + backward": (_permute_weights_and_back, _every),
    "jagged_to_padded_dense + backward": (partial(_pad_rows, backward=True), _one_feature),
    "permute_pooled_embs + backward": (partial(_permute_pooled, backward=True), _one_per_shape),
    "complete_cumsum": (_cumsum, _one_per_shape),
    "segment_sum_csr, per feature": (_sum_per_feature, _one_per_shape),
    "segment_sum_csr, per bag": (_sum_per_bag, _every),
    "expand_into_jagged_permute": (_expand, _every),
    "invert_permute": (_invert, _one_per_shape),
    "offsets_range": (_positions, _every),
    "block_bucketize": (_bucketize, _every),
    "block_bucketize, all results": (partial(_bucketize, everything=True), _every),
    "bounds_check_indices": (_check_bounds, _every),
}
