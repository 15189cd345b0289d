"""Group and apply for tables: after torch's sort, a row's owner sums and uses its gradient."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparsel._ops.checks import INT64
from sparsel._ops.tables import arguments
from sparsel._ops.tables.arguments import Bags, Optimizer, Tables
from sparsel._ops.tables.update import check_optimizer

from .calls import Declined, current, halves, kernel, require, vector
from .language import (
    entries_of,
    expm1,
    joined,
    load_tile,
    own_rows,
    own_steps,
    report,
    store_tile,
    wide,
)
from .layout import (
    MEANS,
    OWNER,
    ROWS,
    START,
    WIDTH,
    Layout,
    layout_for_gradient,
    load_row_id,
    place_of,
    word,
)
from .rounding import key_of_row, round_by_chance

_SGD, _ADAGRAD, _ROWWISE, _ADAM = map(
    tl.constexpr, (arguments.SGD, arguments.ADAGRAD, arguments.ROWWISE_ADAGRAD, arguments.ADAM)
)
_STORE = tl.constexpr(4)
"""Not an optimizer: the gradient itself is written."""


@kernel
def write_keys(
    faults, share, weights, described, offsets, ids, factors, has_factors, bags, batch, entries,
    size, pooling, offsets_check, id_check, keys, places, scales, owners, shape_check,
):  # fmt: skip
    """A key is where the id's row starts. That of an id without a row stays -1."""
    first_bag, end_bag = own_rows(offsets, bags, share)
    for bag in range(first_bag, end_bag):
        first, end = entries_of(offsets, bag, bags, entries, faults, offsets_check)
        feature = bag // batch
        start, rows = word(described, feature, START), word(described, feature, ROWS)
        width, owner = word(described, feature, WIDTH), word(described, feature, OWNER).to(tl.int32)
        agrees = (word(described, owner, WIDTH) == width) & (word(described, owner, ROWS) == rows)
        if (agrees == 0) & (width > 0) & (end > first):
            report(faults, shape_check, feature)
        divisor = tl.where(pooling == MEANS, end - first, 1).to(tl.float32)
        for entry in range(first, end):
            row = load_row_id(ids, entry, rows, faults, id_check)
            if (row >= 0) & (width > 0) & agrees:
                scale = 1 / divisor
                if has_factors != 0:
                    scale = tl.load(factors + entry) / divisor
                tl.store(keys + entry, (start + row * width).to(keys.dtype.element_ty))
                tl.store(places + entry, place_of(described, bag, entry, batch, size, pooling))
                tl.store(scales + entry, scale)
                tl.store(owners + entry, owner)


@triton.jit
def _lacks_room(starts, size, feature, needed, faults, check):
    start = tl.load(starts + feature)
    is_bad = (size >= 0) & ((start < 0) | (start > size - needed))
    if is_bad:
        report(faults, check, start)
    return is_bad


@kernel
def open_gate(
    faults, share, described, offsets, first_starts, second_starts, steps_starts, high0, low0,
    high1, low1, high2, low2, step, gate, features, batch, is_rowwise, has_step, counts_step,
    room_check, step_check,
):  # fmt: skip
    """One program decides, so that no update stops half way. `gate` gets the step, or 0."""
    size0, size1, size2 = joined(high0, low0), joined(high1, low1), joined(high2, low2)
    is_shut = tl.load(faults) != 0
    for feature in range(features):
        rows, width = word(described, feature, ROWS), word(described, feature, WIDTH)
        has_ids = tl.load(offsets + (feature + 1) * batch) > tl.load(offsets + feature * batch)
        if has_ids & (width > 0) & (word(described, feature, OWNER) == feature):
            needed = rows * tl.where(is_rowwise != 0, 1, width.to(tl.int32))
            is_shut |= _lacks_room(first_starts, size0, feature, needed, faults, room_check)
            is_shut |= _lacks_room(second_starts, size1, feature, rows * width, faults, room_check)
            is_shut |= _lacks_room(steps_starts, size2, feature, rows, faults, room_check)
    number = tl.load(step) * has_step + tl.where((has_step == 0) | (counts_step != 0), 1, 0)
    if number < 1:
        report(faults, step_check, number)
    tl.store(gate, number * wide((is_shut == 0) & (number >= 1)))


@triton.jit
def _gradient(grad, order, places, scales, first, end, column, width, BLOCK: tl.constexpr):
    total = tl.zeros([BLOCK], tl.float32)
    for at in range(first, end):
        entry = tl.load(order + at)
        given = grad + tl.load(places + entry) + column
        total += load_tile(given, width - column, BLOCK) * tl.load(scales + entry)
    return total


@triton.jit
def _moved(state, left, sample, gain, BLOCK: tl.constexpr):
    moment = load_tile(state, left, BLOCK)
    moment += gain * (sample - moment)
    store_tile(state, left, moment, BLOCK)
    return moment


@kernel
def apply_to_rows(
    faults, share, weights, described, keys, order, places, scales, owners, grad, entries, gate,
    rates, seeds, first_state, first_starts, second_state, second_starts, row_steps, steps_starts,
    steps_taken, counts_step, has_seed, has_row_steps, eps, l2_decay, decay, max_norm, gain1, gain2,
    log_beta1, log_beta2, METHOD: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    step = tl.load(gate)
    if (tl.program_id(0) == 0) & (counts_step != 0) & (step > 0):
        tl.store(steps_taken, step)
    begin, stop = own_steps(share, tl.where(step > 0, entries, 0))
    for at in range(begin, stop):
        key = tl.load(keys + at)
        if (key >= 0) & ((tl.load(keys + tl.maximum(at - 1, 0)) != key) | (wide(at) == 0)):
            end = tl.cast(at, tl.int32) + 1
            while (end < entries) & (tl.load(keys + tl.minimum(end, entries - 1)) == key):
                end += 1
            owner = tl.load(owners + tl.load(order + at))
            start, width = word(described, owner, START), word(described, owner, WIDTH).to(tl.int32)
            row, stored = (wide(key) - start) // width, weights + wide(key)
            rate = tl.load(rates)
            kept, second_scale = 1 - rate * decay, rate * 0 + 1
            head = _gradient(grad, order, places, scales, at, end, 0, width, BLOCK)

            if METHOD == _ADAM:
                steps = step.to(tl.float32)
                if has_row_steps != 0:
                    counter = row_steps + tl.load(steps_starts + owner) + row
                    steps = tl.load(counter) + 1
                    tl.debug_barrier()
                    tl.store(counter, steps)
                rate /= -expm1(steps * log_beta1)
                second_scale /= -expm1(steps * log_beta2)
            if METHOD == _ROWWISE:
                # The first turn finds the rate, and a second the norm that the row would get.
                for turn in range(tl.where(tl.cast(max_norm, tl.float32) > 0, 2, 1)):
                    squares = tl.zeros([BLOCK], tl.float32)
                    for column in range(0, width, BLOCK):
                        change = head
                        if column > 0:
                            change = _gradient(
                                grad, order, places, scales, at, end, column, width, BLOCK
                            )
                        values = load_tile(stored + column, width - column, BLOCK)
                        if l2_decay != 0:
                            change += l2_decay * values
                        if turn > 0:
                            change = kept * values - rate * change
                        squares += change * change
                    total = tl.sum(squares, 0)
                    if turn == 0:
                        state = first_state + tl.load(first_starts + owner) + row
                        total = tl.load(state) + total / width.to(tl.float32)
                        tl.debug_barrier()
                        tl.store(state, total)
                        rate /= tl.sqrt(total) + eps
                    elif tl.sqrt(total) > max_norm:
                        rate *= max_norm / tl.sqrt(total)
                        kept *= max_norm / tl.sqrt(total)

            for column in range(0, width, BLOCK):
                left, change = width - column, head
                if column > 0:
                    change = _gradient(grad, order, places, scales, at, end, column, width, BLOCK)
                if METHOD == _STORE:
                    values = change
                else:
                    values = load_tile(stored + column, left, BLOCK)
                    own = row * width + column
                    if METHOD == _ADAGRAD:
                        sums = first_state + tl.load(first_starts + owner) + own
                        summed = load_tile(sums, left, BLOCK) + change * change
                        store_tile(sums, left, summed, BLOCK)
                        change /= tl.sqrt(summed) + eps
                    elif METHOD == _ADAM:
                        means = first_state + tl.load(first_starts + owner) + own
                        spreads = second_state + tl.load(second_starts + owner) + own
                        spread = _moved(spreads, left, change * change, gain2, BLOCK)
                        change = _moved(means, left, change, gain1, BLOCK)
                        change /= tl.sqrt(spread * second_scale) + eps
                    elif l2_decay != 0:
                        change += l2_decay * values
                    values = kept * values - rate * change
                    if weights.dtype.element_ty != tl.float32:
                        if has_seed != 0:
                            row_key = key_of_row(tl.load(seeds), step, start, row)
                            values = round_by_chance(
                                values,
                                row_key + column + tl.arange(0, BLOCK),
                                weights.dtype.element_ty == tl.float16,
                            )
                store_tile(stored + column, left, values, BLOCK)


def _sorted_uses(layout: Layout) -> tuple[Tensor, ...]:
    ids = layout.ids
    dtype = torch.int32 if len(layout.weights) < 2**31 else torch.int64
    keys = ids.new_full(ids.shape, -1, dtype=dtype)
    uses = [torch.empty_like(ids, dtype=each) for each in (torch.int64, torch.float32, torch.int32)]
    layout.launch(write_keys, keys, *uses, current.get().check("the shape of a shared table"))
    return *keys.sort(stable=True), *uses


def lookup_tables_grad(tables: Tables, bags: Bags, grad: Tensor) -> Tensor:
    layout, grad = layout_for_gradient(tables, bags, grad), grad.contiguous()
    out, gate = torch.zeros_like(layout.weights), layout.offsets.new_ones(1)
    current.get().launch(
        apply_to_rows,
        layout.entries,
        *(out, layout.described, *_sorted_uses(layout), grad, layout.entries, gate, grad, gate),
        *((grad, gate) * 3 + (gate, False, False, False) + (0.0,) * 8),
        METHOD=_STORE.value,
        BLOCK=layout.block(),
    )
    return out


def _scalar(tensor: Tensor | None, dtypes: tuple[torch.dtype, ...], unused: Tensor) -> Tensor:
    return unused if tensor is None else vector(tensor.view(-1), dtypes, 1)


def _update(tables: Tables, bags: Bags, grad: Tensor, given: Optimizer, counts_step: bool) -> None:
    try:
        check_optimizer(given, 1, tables)
    except ValueError:
        raise Declined from None
    states = given.first, given.second, given.row_steps
    require(all(each.is_contiguous() for each in (tables.weights, *states) if each is not None))
    require(all(each is None or len(each) > 0 for each in states))
    call, layout = current.get(), layout_for_gradient(tables, bags, grad)
    grad, gate = grad.contiguous(), layout.offsets.new_empty(1)
    rate = _scalar(given.learning_rate, (torch.float32,), grad)
    step, seed = (
        _scalar(each, INT64, call.faults[1:]) for each in (given.step, given.rounding_seed)
    )
    given_starts = given.first_starts, given.second_starts, given.row_steps_starts
    starts = [layout.offsets if each is None else vector(each).long() for each in given_starts]
    sizes = [half for each in states for half in halves(-1 if each is None else len(each))]

    uses = _sorted_uses(layout)
    call.launch(
        open_gate,
        1,
        *(layout.described, layout.offsets, *starts, *sizes, step, gate, len(layout.described)),
        *(layout.batch, given.method == arguments.ROWWISE_ADAGRAD, given.step is not None),
        *(counts_step, call.check("the start of a state"), call.check("step")),
    )
    is_decoupled = given.decoupled or given.method == arguments.ADAM
    decays = (0.0, given.weight_decay) if is_decoupled else (given.weight_decay, 0.0)
    betas = (given.beta1, given.beta2) if given.method == arguments.ADAM else (0.0, 0.0)
    call.launch(
        apply_to_rows,
        layout.entries,
        *(tables.weights, layout.described, *uses, grad, layout.entries, gate, rate, seed),
        *(x for pair in zip(states, starts, strict=True) for x in _or(*pair, grad)),
        *(step, counts_step and given.step is not None),
        *(given.rounding_seed is not None, given.row_steps is not None),
        *map(float, (given.eps, *decays, given.max_norm, *(1 - beta for beta in betas))),
        *(math.log(max(beta, 1e-300)) for beta in betas),
        METHOD=given.method,
        BLOCK=layout.block(),
    )


def _or(state: Tensor | None, starts: Tensor, unused: Tensor) -> tuple[Tensor, Tensor]:
    return unused if state is None else state, starts


def update_tables(tables: Tables, bags: Bags, grad: Tensor, optimizer: Optimizer) -> None:
    _update(tables, bags, grad, optimizer, counts_step=False)


def step_tables(tables: Tables, bags: Bags, grad: Tensor, optimizer: Optimizer) -> None:
    _update(tables, bags, grad, optimizer, counts_step=True)
