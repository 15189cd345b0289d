"""Messages as a description: a formula over tables, and the row of each that an entry reads.

`reduced` and `written` consume one. Their gradients are more such descriptions, so no
pass of any order holds a row for each entry unless a table does.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor

from ..autograd import is_transformed, release, save, saved
from ..backends import is_native
from ..reduce import MAX, MEAN, MIN, SUM, widened
from ..segments.ids import AnyIds, counted
from .consuming import Read, Sink, consume, in_aten, is_product
from .formulas import Formula, Operation, derivatives, parts_of, step, substituted, times
from .messages import FIRST_ROW, OWN_ROW


class Operand:
    """A matrix, and its row for each entry."""

    __slots__ = ("is_borrowed", "read", "table")

    def __init__(self, table: Tensor, read: Read, is_borrowed: bool = False) -> None:
        self.table, self.read = table, read
        # The program may write to a borrowed table before the backward pass.
        self.is_borrowed = is_borrowed

    def make_own(self) -> None:
        if self.is_borrowed:
            self.table, self.is_borrowed = self.table.clone(), False


class Messages(NamedTuple):
    formula: Formula
    operands: tuple[Operand, ...]
    entries: int
    width: int


class Detour(NamedTuple):
    """A tensor that stands for the written messages, and takes their gradient if it is wanted."""

    stand_in: Tensor
    is_wanted: Callable[[], bool]


def rows_of(table: Tensor, is_borrowed: bool = False) -> Messages:
    return Messages(0, (Operand(table, OWN_ROW, is_borrowed),), table.size(0), int(table.size(1)))


def gathered(table: Tensor, ids: AnyIds, entries: int) -> Messages:
    return Messages(0, (Operand(table, ids),), entries, int(table.size(1)))


def combined(formula: Formula, parts: Sequence[Messages], entries: int, width: int) -> Messages:
    """The messages that `formula` makes of `parts`, which take the place of its tables."""
    place: dict[Operand, int] = {}
    inner = tuple(
        substituted(part.formula, tuple(place.setdefault(o, len(place)) for o in part.operands))
        for part in parts
    )
    return Messages(substituted(formula, inner), tuple(place), entries, width)


def reduced(
    messages: Messages,
    ids: AnyIds,
    count: int,
    reduce: int,
    dtype: torch.dtype,
    detour: Detour | None = None,
) -> Tensor:
    """Reduces the messages with the same id, as `scatter_reduce` does into zeros that it omits.

    So ties share the gradient of a min or a max, and a result of 0 ties with one more.
    """
    if reduce in (MIN, MAX) and not _repeats_exactly(messages, dtype):
        messages, detour = rows_of(written(messages, messages.width, dtype, detour)), None
    return _pass(messages, Sink(ids, count, reduce), dtype, detour)


def written(
    messages: Messages, heads: int, dtype: torch.dtype, detour: Detour | None = None
) -> Tensor:
    """[entries, heads], where each element is the sum of as many neighbours as that takes."""
    return _pass(messages, Sink(None, heads, SUM), dtype, detour)


def shaped(table: Tensor, row: Sequence[int]) -> Tensor:
    """For a new table that nothing has saved. It is no view, which could not be detached."""
    if len(row) == 1:
        return table
    return cast(Tensor, torch.ops.aten._unsafe_view.default(table, (table.size(0), *row)))


def gradient_of(terms: Messages, read: Read, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """Adds up the terms that belong to each element of a table that was read so."""
    rows, width = shape[0], int(shape[1])
    used = [terms.operands[at] for at in parts_of(terms.formula)[0]]
    ends = [(o.read, o.table.size(0)) for o in used if not isinstance(o.read, int)]
    if not isinstance(read, int):
        sums = reduced(terms, read, rows, SUM, dtype)
    elif read == FIRST_ROW and ends:  # Any grouping will do, to keep the partial sums few.
        sums = reduced(terms, *ends[0], SUM, dtype)
    elif isinstance(terms.formula, int) and not ends and used[0].table.size(1) == terms.width:
        sums = used[0].table
    else:
        sums = written(terms, width, dtype)
    sums = sums.sum(0, keepdim=True) if read == FIRST_ROW else sums
    return (
        sums if sums.size(1) == width else sums.reshape(rows, width, sums.size(1) // width).sum(2)
    )


def _repeats_exactly(messages: Messages, dtype: torch.dtype) -> bool:
    """Whether the backward pass will find the winners again, and the same ties as written rows."""
    steps = parts_of(messages.formula)[1]
    if dtype.itemsize < 4:
        return not steps
    # ATen's functions round an element by where it lies in a tensor.
    is_exact = is_native("reduce_messages", messages.operands[0].table)
    return is_exact or all(each.operation < Operation.EXP for each in steps)


def _pass(messages: Messages, sink: Sink, dtype: torch.dtype, detour: Detour | None) -> Tensor:
    formula, operands, entries, width = messages
    used = parts_of(formula)[0]
    if len(used) < len(operands):
        places = tuple(used.index(at) if at in used else 0 for at in range(len(operands)))
        formula, operands = substituted(formula, places), tuple(operands[at] for at in used)
    form = _Form(formula, tuple(operand.read for operand in operands), entries, width, sink)
    wanted = tuple(operand.table.requires_grad for operand in operands)
    has_gradient = any(wanted) and torch.is_grad_enabled()
    for at in _plan(formula, wanted, sink.reduce).kept if has_gradient else ():
        operands[at].make_own()

    tables = [operand.table for operand in operands]
    is_sum = sink.ids is not None and sink.reduce in (SUM, MEAN)
    stays_half = dtype.itemsize < 4 and is_sum and is_product(formula, tables, form.reads, width)
    wide = dtype if stays_half else torch.promote_types(dtype, torch.float32)
    tables = [table if table.dtype is wide else table.to(wide) for table in tables]
    if is_transformed() or any(map(_is_batched, tables)):
        out = in_aten(formula, tables, *form[1:])
    elif has_gradient:
        out = _Pass.apply(form, *(detour or (None, None)), *tables)
    else:
        out = consume(formula, tables, *form[1:])
    return out if wide is dtype else out.to(dtype)


_is_batched = torch._C._functorch.is_legacy_batchedtensor


class _Form(NamedTuple):
    formula: Formula
    reads: tuple[Read, ...]
    entries: int
    width: int
    sink: Sink


class _Plan(NamedTuple):
    """Formulas over the tables, the result's gradient and the result."""

    incoming: Formula
    terms: dict[int, Formula]
    kept: tuple[int, ...]


@functools.lru_cache(maxsize=1024)
def _plan(formula: Formula, wanted: tuple[bool, ...], reduce: int) -> _Plan:
    count = len(wanted)
    incoming: Formula = count
    if reduce in (MIN, MAX):
        incoming = times(step(Operation.EQUAL, formula, count + 1), count)
    found = derivatives(formula, incoming)
    terms = {at: found[at] for at in range(count) if wanted[at] and at in found}
    read = {at for term in (incoming, *terms.values()) for at in parts_of(term)[0]}
    return _Plan(incoming, terms, tuple(sorted(read - {count, count + 1})))


class _Pass(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, form: _Form, stand_in: Tensor | None, is_wanted: Any, *tables: Tensor
    ) -> Tensor:
        out = consume(form.formula, tables, *form[1:])
        ctx.plan = plan = _plan(form.formula, ctx.needs_input_grad[3:], form.sink.reduce)
        ctx.form, ctx.is_wanted, ctx.shapes = form, is_wanted, [table.shape for table in tables]
        ctx.detour_shape = None if stand_in is None else stand_in.shape
        ctx.set_materialize_grads(False)
        kept = (table if at in plan.kept else None for at, table in enumerate(tables))
        save(ctx, *kept, out if form.sink.reduce in (MIN, MAX) else None)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        grads: list[Tensor | None] = [None] * len(ctx.needs_input_grad)
        form, is_wanted = ctx.form, ctx.is_wanted
        release(ctx, "form", "is_wanted")
        if grad is None:
            return tuple(grads)
        *tables, out = saved(ctx)
        formula, reads, entries, width, (ids, count, reduce) = form
        dtype = grad.dtype
        operands = [Operand(table, read) for table, read in zip(tables, reads)]
        if reduce == MEAN:
            grad = (widened(grad) / counted(ids, count).clamp_(min=1).unsqueeze(1)).to(dtype)
        elif reduce in (MIN, MAX):
            out = out.detach()
            wins = step(Operation.EQUAL, formula, len(operands))
            with torch.no_grad():
                winners = Messages(wins, (*operands, Operand(out, ids)), entries, width)
                ties = reduced(winners, ids, count, SUM, dtype) + (out == 0)
            grad = grad / ties
        by = OWN_ROW if ids is None else ids
        known = (*operands, Operand(grad.contiguous(), by), Operand(out, by))

        if ctx.needs_input_grad[1] and is_wanted():
            incoming = Messages(ctx.plan.incoming, known, entries, width)
            grads[1] = written(incoming, width, dtype).view(ctx.detour_shape)
            return tuple(grads)
        shared: dict[Formula, Messages] = {}
        for at, term in ctx.plan.terms.items():
            terms = shared.get(term) or Messages(term, known, entries, width)
            is_shared = list(ctx.plan.terms.values()).count(term) > 1 and term not in shared
            if is_shared and _has_a_row_for_each_entry(terms):
                terms = shared[term] = rows_of(written(terms, width, dtype))
            grads[3 + at] = gradient_of(terms, reads[at], ctx.shapes[at], dtype)
        return tuple(grads)


def _has_a_row_for_each_entry(messages: Messages) -> bool:
    used = [messages.operands[at] for at in parts_of(messages.formula)[0]]
    is_full = (each.read == OWN_ROW and each.table.size(1) == messages.width for each in used)
    return not isinstance(messages.formula, int) and any(is_full)
