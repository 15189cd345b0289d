"""A table's gradient as rows and their sums, and torch's optimizers on it.

src/ops/tables/row_gradients.h has the contracts.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..checks import (
    INDEX_DTYPES,
    check_dtype,
    check_ids,
    check_pointers,
    check_shape,
    check_size,
    check_vector,
    check_writable,
    first_true,
)
from ..chunks import chunks
from ..errors import bad_argument
from ..graph.convert import rows_of
from ..library import data_dependent_size, declare
from ..schemas import Size

SGD, ADAGRAD, ADAM, RMSPROP = range(4)


class RowSums(NamedTuple):
    rows: Tensor
    sums: Tensor


class States(NamedTuple):
    mean: Tensor | None = None
    squares: Tensor | None = None
    extra: Tensor | None = None


class Rule(NamedTuple):
    method: int
    sweeps: bool
    rate: float
    sign: float = 1.0
    decay: float = 0.0
    kept: float = 1.0
    eps: float = 0.0
    momentum: float = 0.0
    gain: float = 1.0
    square_kept: float = 0.0
    root_scale: float = 1.0
    nesterov: bool = False


def sum_rows(
    ids: Tensor, offsets: Tensor | None, weights: Tensor | None, grad: Tensor, count: int
) -> RowSums:
    """For any float dtype. Half types are summed in float32, and the sums stay in that."""
    if grad.dtype == torch.float64:
        return _summed(ids, offsets, weights, grad, count)
    weights = None if weights is None else weights.float()
    return RowSums(*sum_rows_kernel(ids, offsets, weights, grad.float(), count))


def merged(parts: Sequence[RowSums], count: int) -> RowSums:
    if len(parts) == 1:
        return parts[0]
    ids, terms = (torch.cat(each) for each in zip(*parts))
    return sum_rows(ids, None, None, terms, count)


def _shapes(grad: Tensor) -> tuple[Tensor, Tensor]:
    rows = data_dependent_size()
    return grad.new_empty(rows, dtype=torch.int64), grad.new_empty(rows, grad.size(1))


@declare(_shapes)
def sum_rows_kernel(
    ids: Tensor, offsets: Tensor | None, weights: Tensor | None, grad: Tensor, count: Size
) -> tuple[Tensor, Tensor]:
    check_dtype("grad", grad, (torch.float32,))
    return _summed(ids, offsets, weights, grad, count)


def _summed(
    ids: Tensor, offsets: Tensor | None, weights: Tensor | None, grad: Tensor, count: int
) -> RowSums:
    check_vector("ids", ids, INDEX_DTYPES)
    _check_matrix("grad", grad)
    check_shape("grad", grad, [ids.numel() if offsets is None else len(offsets) - 1, grad.size(1)])
    if weights is not None:
        check_vector("weights", weights, (grad.dtype,), ids.numel())
    check_size("count", count)
    if offsets is not None:
        check_pointers("offsets", offsets, ids.numel(), INDEX_DTYPES)
    ids = ids.long()
    if (at := first_true((ids < -1) | (ids >= count))) is not None:
        raise IndexError(
            f"ids[{at}] is {int(ids[at])}, but the table of feature 0 has {count} rows"
        )
    entries = (ids >= 0).nonzero().flatten()
    rows, groups = ids[entries].unique(return_inverse=True)
    bags = entries if offsets is None else rows_of(offsets.long(), ids.numel())[entries]
    sums = grad.new_zeros(len(rows), grad.size(1))
    for part in chunks(0, len(entries), grad.size(1)):
        terms = grad.index_select(0, bags[part])
        sums.index_add_(
            0, groups[part], terms if weights is None else terms * weights[entries[part], None]
        )
    return RowSums(rows, sums)


@declare(lambda: None, writes=("table",))
def set_rows(table: Tensor, cleared: Tensor, rows: Tensor, values: Tensor) -> None:
    check_writable("table", table)
    _check_matrix("table", table)
    check_dtype("values", values, (table.dtype,))
    check_shape("values", values, [rows.numel(), table.size(1)])
    for name, ids in (("cleared", cleared), ("rows", rows)):
        check_ids(name, ids, len(table))
        if bool((ids[1:] <= ids[:-1]).any()):
            raise bad_argument(name, " must ascend without repeats")
    table.index_fill_(0, cleared, 0).index_copy_(0, rows, values)


@declare(lambda: None, writes=("weights", *States._fields))
def step_rows(
    weights: Tensor, states: States, ids: Tensor | None, values: Tensor, rule: Rule
) -> None:
    _check_step(weights, states, rule.method)
    check_dtype("values", values, (torch.float32,))
    if ids is None:
        check_shape("values", values, list(weights.shape))
        return _step(weights, states, values, rule)
    _check_matrix("weights", weights)
    check_shape("values", values, [ids.numel(), weights.size(1)])
    check_ids("ids", ids, len(weights), INDEX_DTYPES)
    rows, sums = _summed(ids, None, None, values, len(weights))
    if rule.sweeps:
        return _step(weights, states, torch.zeros_like(weights).index_copy_(0, rows, sums), rule)
    parts = States(*(None if state is None else state[rows] for state in states))
    _step(read := weights[rows], parts, sums, rule)
    for whole, part in zip((weights, *states), (read, *parts)):
        if whole is not None and part is not None:
            whole.index_copy_(0, rows, part)


def _step(weights: Tensor, states: States, grad: Tensor, rule: Rule) -> None:
    mean, squares, extra = states
    grad = rule.sign * grad + rule.decay * weights if rule.decay else rule.sign * grad
    direction = grad
    if squares is None:
        if mean is not None:
            direction = mean.mul_(rule.momentum).add_(rule.gain * grad)
            direction = grad + rule.momentum * mean if rule.nesterov else mean
    elif rule.method == ADAGRAD:
        direction = grad / (squares.add_(grad * grad).sqrt() + rule.eps)
    else:
        squares.mul_(rule.square_kept).add_((1 - rule.square_kept) * grad * grad)
        if rule.method == ADAM and mean is not None:
            squares = (
                squares if extra is None else extra.copy_(extra.where(extra > squares, squares))
            )
            direction = mean.lerp_(grad, rule.gain) / (squares.sqrt() * rule.root_scale + rule.eps)
        else:
            if extra is not None:
                squares = squares - extra.lerp_(grad, 1 - rule.square_kept) * extra
            direction = grad / (squares.sqrt() + rule.eps)
            direction = direction if mean is None else mean.mul_(rule.momentum).add_(direction)
    weights.mul_(rule.kept).sub_(rule.rate * direction)


def _check_step(weights: Tensor, states: States, method: int) -> None:
    if method not in (SGD, ADAGRAD, ADAM, RMSPROP):
        raise bad_argument("method", " is none of the optimizers")
    if not (
        (states.squares is None) == (method == SGD)
        and method != (ADAM if states.mean is None else ADAGRAD)
        and (states.extra is None or method in (ADAM, RMSPROP))
    ):
        raise ValueError("these are not the states of this method")
    for name, array in zip(("weights", *States._fields), (weights, *states)):
        if array is not None:
            check_writable(name, array)
            check_dtype(name, array, (torch.float32,))
            check_shape(name, array, list(weights.shape))


def _check_matrix(name: str, tensor: Tensor) -> None:
    if tensor.dim() != 2:
        raise bad_argument(name, f" must be 2-D, but has shape {list(tensor.shape)}")
