"""The CPU kernels that give `embedding` and `embedding_bag` their gradients."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from sparsel._ops.autograd import is_observed
from sparsel._ops.reduce import SUM
from sparsel._ops.segments.by_ids import segment_reduce_kernel
from sparsel._ops.tables import described
from sparsel._ops.tables.described import Described, Gradient, aten
from sparsel._ops.tables.row_gradients import RowSums, merged, sum_rows

from ..declining import declined
from . import buffers

# Torch's time in elements of a table that it zeroes: what it spends on an id, and what a call of
# ours costs.
_ID_ELEMENTS = 128
FEWEST_ELEMENTS = 1 << 17
# Below it, torch's sparse gradient is hardly larger than the result's, and the step sums it.
FEWEST_IDS_IN_A_BAG = 2

_MEAN, _MAX = 1, 2
_NODES = ("EmbeddingBackward0", "EmbeddingBagBackward0")
_DTYPES = (torch.float32, torch.float64, torch.float16, torch.bfloat16)


class _Rows(Gradient):
    """Its parts are `RowSums`. Autograd adds these up, and gets a plain tensor to store."""

    def __init__(self, like: Tensor | Gradient, buffer: buffers.Buffer, parts: list[Any]) -> None:
        super().__init__(like, parts)
        self.buffer = buffer

    def another(self, parts: list[Any]) -> Gradient:
        return _Rows(self, self.buffer, parts)

    def written(self) -> Tensor:
        called_as = "embedding.accumulate"  # noqa: F841 (for the profile)
        return self.buffer.lend(self.shape, self._merged(self.parts))

    def add_parts_to(self, dense: Tensor) -> None:
        called_as = "embedding.accumulate"  # noqa: F841
        if (known := buffers.known_rows(dense)) is not None:
            return buffers.rewrite(dense, self._merged([known, *self.parts]))
        for rows, sums in self.parts:
            dense.index_add_(0, rows, sums.to(self.dtype))

    def _merged(self, parts: Sequence[RowSums]) -> RowSums:
        rows, sums = merged(parts, self.shape[0])
        return RowSums(rows, sums if sums.dtype == self.dtype else sums.to(self.dtype))


def _nans(tensor: Described) -> Any:
    """Anomaly mode asks this of each gradient."""
    gradient = tensor.gradient
    if gradient.dense is not None or not all(part.sums.isfinite().all() for part in gradient.parts):
        return NotImplemented
    return Described.of(_NoNans(gradient))


class _NoNans(Gradient):
    def __init__(self, like: Gradient) -> None:
        super().__init__(like, [])
        self.dtype = torch.bool

    def add_parts_to(self, dense: Tensor) -> None:
        pass


def _none(tensor: Described) -> Any:
    return torch.tensor(False, device="cpu") if tensor.gradient.dense is None else NotImplemented


_NoNans.rules = {aten.any.default: _none, aten._is_any_true.default: _none}
_Rows.rules = {
    aten.add.Tensor: described.add,
    aten.add_.Tensor: described.add_in_place,
    aten.isnan.default: _nans,
}


def _serve(
    original: Callable[..., Tensor],
    args: Sequence[Any],
    count: int,
    is_sparse: bool,
    summed: Callable[[], RowSums],
    why: str | None = None,
    dense: Callable[[], Tensor] | None = None,
) -> Tensor:
    grad, ids = args[1:3]
    node: Any = torch._C._current_autograd_node()
    if why or (why := _why_not(node, grad, ids, 0 if is_sparse else count)):
        return declined(why, original, *args)
    nonzero = None
    with contextlib.suppress(IndexError, ValueError):
        if dense is not None and count * grad.size(-1) < FEWEST_ELEMENTS:
            return dense()  # Keeping track of so small a table's rows costs more than it saves.
        nonzero = summed()
    if nonzero is None:
        return declined("its ids or offsets are not sound", original, *args)
    if is_sparse:
        shape = count, grad.size(-1)
        values = nonzero.sums.to(grad.dtype)
        return torch.sparse_coo_tensor(
            nonzero.rows[None], values, shape, device="cpu", check_invariants=False
        )
    accumulator = node.next_functions[0][0]
    table = accumulator.variable
    gradient = _Rows(table, buffers.buffer_of(table), [nonzero])
    is_seen = table._backward_hooks or not _accumulates(accumulator)
    return gradient.elements() if is_seen else Described.of(gradient)


def _why_not(node: Any, grad: Tensor, ids: Tensor, zeroed_rows: int) -> str | None:
    if (
        grad.dim() == 0
        or zeroed_rows * grad.size(-1) + ids.numel() * _ID_ELEMENTS < FEWEST_ELEMENTS
    ):
        return "it is too small to gain"
    if zeroed_rows >= 2**31 - 1:
        return "the table has 2^31 rows"
    if node is None or node.name() not in _NODES:
        return "it is compiled, or not called by autograd"
    if torch.is_grad_enabled() or is_observed():
        return "the gradient is to be differentiated or traced"
    if grad.dtype not in _DTYPES:
        return f"the table has dtype {grad.dtype}"
    table: Any = getattr(node.next_functions[0][0], "variable", None)
    if type(table) not in (Tensor, torch.nn.Parameter):
        return "the table is computed, or of a tensor subclass"
    is_plain = table.dim() == 2 and (table.dtype, table.size(1)) == (grad.dtype, grad.size(-1))
    if not (is_plain and table.is_cpu and zeroed_rows in (0, table.size(0))):
        return "the table has changed since the lookup"
    return None


def _accumulates(accumulator: Any) -> bool:
    try:
        return torch._C._will_engine_execute_node(accumulator)
    except RuntimeError:  # That is its answer under `torch.autograd.grad`.
        return False


def _without_padding(ids: Tensor, padding: int) -> Tensor:
    ids = ids.reshape(-1)
    return ids if padding < 0 else ids.masked_fill(ids == padding, -1)


def embedding(original: Any, *args: Any) -> Tensor:
    called_as = "embedding.backward"  # noqa: F841
    _, grad, indices, count, padding, by_frequency = args

    def summed() -> RowSums:
        ids = _without_padding(indices, padding)
        terms = grad.reshape(ids.numel(), grad.size(-1))
        rows, sums = sum_rows(ids, None, None, terms, count)
        if by_frequency:
            sums /= sum_rows(ids, None, None, sums.new_ones(ids.numel(), 1), count).sums
        return RowSums(rows, sums)

    def dense() -> Tensor:
        ids = indices.reshape(-1)
        sums = segment_reduce_kernel(ids, grad.reshape(len(ids), grad.size(-1)), count, SUM)
        if 0 <= padding < count:
            sums[padding] = 0
        return sums

    return _serve(
        original.call_boxed, args, count, False, summed, None, None if by_frequency else dense
    )


def embedding_bag(original: Any, *args: Any) -> Tensor:
    called_as = "embedding_bag.backward"  # noqa: F841
    _, grad, indices, offsets, _, sizes, winners, count, by_frequency, mode, is_sparse, *rest = args
    weights, padding = rest[0], rest[1] if len(rest) > 1 else -1

    def summed() -> RowSums:
        bags = grad.size(0)
        if mode == _MAX:
            return _sums_of_winners(grad, winners, sizes[:bags] > 0)
        ends = offsets if offsets.numel() > bags else pad(offsets, (0, 1), value=indices.numel())
        terms = grad / sizes[:bags, None].clamp(min=1) if mode == _MEAN else grad
        return sum_rows(_without_padding(indices, padding), ends, weights, terms, count)

    why = None
    if is_sparse and indices.numel() < FEWEST_IDS_IN_A_BAG * len(grad):
        why = "its bags are too short to gain"
    elif is_sparse and mode == _MAX:
        why = "torch has no sparse gradient of a maximum"
    elif by_frequency:
        why = "it scales by frequency"
    return _serve(original.call_boxed, args, count, is_sparse, summed, why)


def _sums_of_winners(grad: Tensor, winners: Tensor, is_filled: Tensor) -> RowSums:
    rows, groups = winners[: len(grad)][is_filled].long().unique(return_inverse=True)
    sums = grad.new_zeros(len(rows), grad.size(1))
    return RowSums(rows, sums.scatter_add_(0, groups, grad[is_filled]))
