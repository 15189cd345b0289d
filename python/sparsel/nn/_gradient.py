"""The gradient of fused tables: the batches that read them, each with its result's gradient.

A step hands these to the kernel that updates in the backward pass, so it costs no more. Scaling and
clipping work on them as they are.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.utils._pytree import tree_map_only

from sparsel._ops.allocate import copied
from sparsel._ops.jagged.offsets import offsets_of
from sparsel._ops.jagged.permute import permute_1d
from sparsel._ops.tables import described, ops
from sparsel._ops.tables.arguments import MEAN, NONE, Bags, Tables
from sparsel._ops.tables.described import Described, Gradient, aten
from sparsel._ops.tables.row_gradients import RowSums, merged, sum_rows

# Beyond this many, batches are summed by row, so that a gradient never outgrows its tables by much.
_MOST_BATCHES = 64


class Lookup(NamedTuple):
    bags: Bags
    grad: Tensor

    @classmethod
    def copied(cls, bags: Bags, grad: Tensor) -> "Lookup":
        """A program may refill its batch before it steps."""
        weights = None if bags.sample_weights is None else bags.sample_weights.detach().clone()
        return cls(
            Bags(bags.ids.clone(), bags.offsets.clone(), bags.pooling, weights, []), copied(grad)
        )

    def to(self, device: torch.device) -> "Lookup":
        return tree_map_only(Tensor, lambda tensor: tensor.to(device), self)


class _Table(NamedTuple):
    start: int
    rows: int
    width: int
    features: list[int]


@dataclass
class Progress:
    """What all gradients of one module share."""

    lock: Any = field(default_factory=threading.RLock)  # Held by a step.
    has_stepped: bool = False
    is_waiting: bool = False  # Whether a gradient has come before the first step.


class BatchGradient(Gradient):
    """Its parts are `Lookup`s. Once it is dense, they only tell which rows were read."""

    def __init__(self, tables: Tables, pooling: int, parts: list[Lookup]) -> None:
        super().__init__(tables.weights, parts)
        self.tables, self.pooling = tables, pooling
        # What a GradScaler has multiplied it by. It comes once for each optimizer that holds it.
        self.unscaled_by: Tensor | None = None
        self.found_inf: Tensor | None = None
        self.progress = Progress()

    def another(self, parts: list[Any]) -> "BatchGradient":
        gradient = BatchGradient(self.tables, self.pooling, parts)
        gradient.progress = self.progress
        return gradient

    def add_parts_to(self, dense: Tensor) -> None:
        if self.parts:
            dense.add_(self.written())

    def written(self) -> Tensor:
        if not self.parts:
            return torch.zeros_like(self.tables.weights)
        return ops.lookup_tables_grad(self.tables, *self._joined())

    def absorb(self, other: Gradient | Tensor) -> None:
        with self.progress.lock:
            super().absorb(other)
            self.unscaled_by = None
            if len(self.parts) > _MOST_BATCHES:
                self.parts = [self.lookup_of(self._sums_of_parts())]

    def clear(self) -> None:
        self.parts, self.unscaled_by = [], None
        if self.dense is not None:
            self.dense.zero_()

    def values_to_scale(self) -> list[Tensor]:
        """The tensors that it is linear in. Parts are copied first, as a sum shares its terms'."""
        if self.dense is not None:
            return [self.dense]
        self.parts = [part._replace(grad=copied(part.grad)) for part in self.parts]
        return [part.grad for part in self.parts]

    def as_one_lookup(self) -> Lookup:
        return self._joined() if self.dense is None else self.lookup_of(self.row_sums())

    def row_sums(self) -> list[RowSums]:
        """For each table: the rows that were read, or else have a gradient other than zero."""
        sums = self._sums_of_parts()
        if self.dense is None:
            return sums
        for at, (start, rows, width, _) in enumerate(self._distinct_tables()):
            matrix = self.dense[start : start + rows * width].view(rows, width)
            used = (matrix != 0).any(1).index_fill_(0, sums[at].rows, True).nonzero().flatten()
            sums[at] = RowSums(used, matrix[used].float())
        return sums

    def lookup_of(self, sums: Sequence[RowSums]) -> Lookup:
        """A batch in which each table's first feature reads its rows, each in a bag of its own."""
        columns = self.tables.columns.tolist()
        firsts = {
            table.features[0]: each
            for table, each in zip(self._distinct_tables(), sums, strict=True)
        }
        ordered = sorted(firsts.items())
        batch = max(len(rows) for rows, _ in sums)
        ids = torch.cat([rows for _, (rows, _) in ordered])
        lengths = ids.new_zeros(len(columns) - 1, batch)
        for feature, (rows, _) in ordered:
            lengths[feature, : len(rows)] = 1
        if self.pooling == NONE:
            grad = torch.cat([values for _, (_, values) in ordered])
        else:
            grad = sums[0].sums.new_zeros(batch, columns[-1])
            for feature, (rows, values) in ordered:
                grad[: len(rows), columns[feature] : columns[feature + 1]] = values
        return Lookup(Bags(ids, offsets_of(lengths.flatten()), self.pooling, None, []), grad)

    def _distinct_tables(self) -> list[_Table]:
        starts, columns = self.tables.starts.tolist(), self.tables.columns.tolist()
        first_rows = sorted(set(cast(Tensor, self.tables.first_rows).tolist()))
        tables = []
        for start, (first, end) in zip(sorted(set(starts)), pairwise(first_rows), strict=True):
            features = [at for at, each in enumerate(starts) if each == start]
            width = columns[features[0] + 1] - columns[features[0]]
            tables.append(_Table(start, end - first, width, features))
        return tables

    def _sums_of_parts(self) -> list[RowSums]:
        tables = self._distinct_tables()
        if not self.parts:
            none = self.tables.starts[:0]
            return [RowSums(none, none.new_zeros(0, each.width).float()) for each in tables]
        bags, grad = self._joined()
        columns = self.tables.columns.tolist()
        batch = (len(bags.offsets) - 1) // (len(columns) - 1)
        ends = bags.offsets[::batch].tolist() if batch else [0] * len(columns)

        def of_feature(at: int, rows: int) -> RowSums:
            own = slice(ends[at], ends[at + 1])
            if self.pooling == NONE:
                return sum_rows(bags.ids[own], None, None, grad[own], rows)
            offsets = bags.offsets[at * batch : (at + 1) * batch + 1] - own.start
            terms = grad[:, columns[at] : columns[at + 1]]
            if self.pooling == MEAN:
                terms = terms / offsets.diff().clamp(min=1)[:, None]
            weights = None if bags.sample_weights is None else bags.sample_weights[own]
            return sum_rows(bags.ids[own], offsets, weights, terms, rows)

        return [
            merged([of_feature(at, table.rows) for at in table.features], table.rows)
            for table in tables
        ]

    def _joined(self) -> Lookup:
        """One batch of all. Nothing here waits for a device."""
        if len(self.parts) == 1:
            return self.parts[0]
        features, batches = len(self.tables.starts), [part.bags for part in self.parts]
        lengths = [
            each.offsets.long().diff().view(features, (len(each.offsets) - 1) // features)
            for each in batches
        ]
        ids = torch.cat([each.ids.long() for each in batches])
        blocks = torch.arange(len(batches) * features, device=ids.device).view(-1, features)
        entries = torch.arange(len(ids), device=ids.device)
        sizes = torch.cat([each.sum(1) for each in lengths])
        order = permute_1d(blocks.T.flatten(), sizes, entries, None, len(ids))[1]
        order.clamp_(0, len(ids) - 1)  # A GPU tells of bad offsets only later.
        weights = None
        if any(each.sample_weights is not None for each in batches):
            weights = torch.cat([_weights_of(each) for each in batches])[order]
        grad = torch.cat([part.grad for part in self.parts])
        bags = Bags(
            ids[order], offsets_of(torch.cat(lengths, 1).flatten()), self.pooling, weights, []
        )
        return Lookup(bags, grad.index_select(0, order) if self.pooling == NONE else grad)


def _weights_of(bags: Bags) -> Tensor:
    given = bags.sample_weights
    return torch.ones_like(bags.ids, dtype=torch.float32) if given is None else given


def _alias(tensor: Described) -> Tensor:
    return Described.of(tensor.gradient)


def _zero(tensor: Any) -> Tensor:
    tensor.gradient.clear()
    return tensor


def _zero_each(tensors: list[Tensor]) -> None:
    for tensor in tensors:
        _zero(tensor) if type(tensor) is Described else tensor.zero_()


def _scaling(operator: Any) -> Any:
    def scale(tensor: Any, factor: Any) -> Any:
        if type(tensor) is not Described or getattr(factor, "shape", ()) != ():
            return NotImplemented
        for each in tensor.gradient.values_to_scale():
            operator(each, factor)
        return tensor

    return scale


def _norm(
    tensor: Any, order: float = 2, dim: Any = None, keepdim: bool = False, **options: Any
) -> Any:
    if tensor.gradient.dense is not None or order < 0 or dim is not None or keepdim:
        return NotImplemented
    values = pad(torch.cat([sums.flatten() for _, sums in tensor.gradient.row_sums()]), (0, 1))
    return torch.linalg.vector_norm(values, order).to(options.get("dtype") or tensor.dtype)


def _clamp(tensor: Any, min: Any = None, max: Any = None) -> Any:
    gradient = tensor.gradient
    if gradient.dense is not None or not (min or 0) <= 0 <= (max or 0):
        return NotImplemented
    if gradient.parts:
        gradient.parts = [gradient.lookup_of(gradient.row_sums())]
        gradient.parts[0].grad.clamp_(min, max)
    return tensor


def unscale(tensors: list[Any], found_inf: Tensor, inverse_scale: Tensor) -> None:
    check = torch._amp_foreach_non_finite_check_and_unscale_
    if plain := [each for each in tensors if type(each) is not Described]:
        check(plain, found_inf, inverse_scale)
    for gradient in (each.gradient for each in tensors if type(each) is Described):
        gradient.progress.is_waiting = False  # The scaler is about to step, or to skip that.
        done = gradient.unscaled_by
        factor = inverse_scale if done is None else inverse_scale.masked_fill(done != 1, 1)
        gradient.unscaled_by = factor.clone() if done is None else factor * done
        gradient.found_inf = found_inf
        if values := gradient.values_to_scale():
            check(values, found_inf, factor)


BatchGradient.rules = {
    aten.add.Tensor: described.add,
    aten.add_.Tensor: described.add_in_place,
    aten.alias.default: _alias,
    aten.detach.default: _alias,
    aten.zero_.default: _zero,
    aten._foreach_zero_.default: _zero_each,
    aten.mul_.Tensor: _scaling(Tensor.mul_),
    aten.div_.Tensor: _scaling(Tensor.div_),
    aten.linalg_vector_norm.default: _norm,
    aten.clamp_.default: _clamp,
    aten._amp_foreach_non_finite_check_and_unscale_.default: unscale,
}
