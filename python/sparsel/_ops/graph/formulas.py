"""Elementwise formulas, their derivatives, and the steps that the message kernels take.

A formula is the number of a table, or a Step on other formulas. Derivatives are formulas again, so
one pair of kernels gives gradients of any order.
"""

import functools
import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum

import torch
from torch import Tensor


class Operation(IntEnum):
    """As in include/sparsel/messages.h, which has their meanings."""

    ADD = 0
    SUBTRACT = 1
    MULTIPLY = 2
    DIVIDE = 3
    SCALE = 4
    SHIFT = 5
    EQUAL = 6
    ABOVE = 7
    BELOW = 8
    LEAK = 9
    EXP = 10
    EXPM1 = 11
    SIGMOID = 12
    TANH = 13
    ERF = 14
    SOFTPLUS = 15


@dataclass(frozen=True, eq=False, slots=True)
class Step:
    operation: Operation
    a: "Formula"
    b: "Formula"
    number: float


Formula = int | Step

# Bounded, as a program may use a new number in every step.
_remembered = functools.lru_cache(maxsize=4096)
_step = _remembered(Step)


def step(operation: Operation, a: Formula, b: Formula | None = None, number: float = 0.0) -> Step:
    """Equal steps are one object, so that each is evaluated once."""
    return _step(operation, a, a if b is None else b, number)


def times(a: Formula, b: Formula) -> Step:
    return step(Operation.MULTIPLY, a, b)


def scaled(a: Formula, number: float) -> Step:
    return step(Operation.SCALE, a, number=number)


def shifted(a: Formula, number: float) -> Step:
    return step(Operation.SHIFT, a, number=number)


@_remembered
def parts_of(formula: Formula) -> tuple[tuple[int, ...], tuple[Step, ...]]:
    """The tables that it reads, and its steps, each after those that it needs."""
    seen: dict[Formula, None] = {}

    def visit(part: Formula) -> None:
        if part not in seen and isinstance(part, Step):
            visit(part.a)
            visit(part.b)
        seen[part] = None

    visit(formula)
    tables = tuple(part for part in seen if isinstance(part, int))
    return tables, tuple(part for part in seen if isinstance(part, Step))


@_remembered
def substituted(formula: Formula, tables: tuple[Formula, ...]) -> Formula:
    """With tables[i] in the place of table i."""
    new: dict[Formula, Formula] = dict(enumerate(tables))
    for each in parts_of(formula)[1]:
        new[each] = step(each.operation, new[each.a], new[each.b], each.number)
    return new[formula]


@_remembered
def derivatives(formula: Formula, grad: Formula) -> dict[Formula, Formula]:
    """For each table that the formula varies with, `grad` times the derivative by it."""
    found = {formula: grad}
    for each in reversed(parts_of(formula)[1]):
        for part, term in _chain(each, found.pop(each)) if each in found else ():
            found[part] = step(Operation.ADD, found[part], term) if part in found else term
    return found


def _chain(result: Step, grad: Formula) -> list[tuple[Formula, Formula]]:
    a, b = result.a, result.b
    match result.operation:
        case Operation.ADD:
            return [(a, grad), (b, grad)]
        case Operation.SUBTRACT:
            return [(a, grad), (b, scaled(grad, -1.0))]
        case Operation.MULTIPLY:
            return [(a, times(grad, b)), (b, times(grad, a))]
        case Operation.DIVIDE:
            by_b = times(scaled(grad, -1.0), step(Operation.DIVIDE, result, b))
            return [(a, step(Operation.DIVIDE, grad, b)), (b, by_b)]
        case Operation.SCALE:
            return [(a, scaled(grad, result.number))]
        case Operation.SHIFT:
            return [(a, grad)]
        case Operation.EQUAL:
            return []
        case Operation.ABOVE | Operation.BELOW | Operation.LEAK:
            return [(b, step(result.operation, a, grad, result.number))]
    return [(a, times(grad, _SLOPES[result.operation](a, result)))]


_SLOPES: dict[Operation, Callable[[Formula, Step], Formula]] = {
    Operation.EXP: lambda x, y: y,
    Operation.EXPM1: lambda x, y: step(Operation.EXP, x),
    Operation.SIGMOID: lambda x, y: times(y, shifted(scaled(y, -1.0), 1.0)),
    Operation.TANH: lambda x, y: shifted(scaled(times(y, y), -1.0), 1.0),
    Operation.ERF: lambda x, y: scaled(
        step(Operation.EXP, scaled(times(x, x), -1.0)), 2 / math.sqrt(math.pi)
    ),
    Operation.SOFTPLUS: lambda x, y: step(Operation.SIGMOID, x),
}


@_remembered
def encoded(formula: Formula) -> list[int]:
    """Four words for each step, on the tables of `parts_of` in their order."""
    tables, steps = parts_of(formula)
    place = {part: at for at, part in enumerate((*tables, *steps))}
    words = []
    for each in steps:
        (bits,) = struct.unpack("q", struct.pack("d", each.number))
        words += [int(each.operation), place[each.a], place[each.b], bits]
    return words


def evaluated(words: Sequence[int], tables: Sequence[Tensor]) -> Tensor:
    """What `encoded` steps make of tensors that broadcast, by ATen's operators."""
    values = list(tables)
    for at in range(0, len(words), 4):
        operation, a, b, bits = words[at : at + 4]
        (number,) = struct.unpack("d", struct.pack("q", bits))
        values.append(_IN_ATEN[operation](values[a], values[b], number))
    return values[-1]


_IN_ATEN: dict[int, Callable[[Tensor, Tensor, float], Tensor]] = {
    Operation.ADD: lambda a, b, p: a + b,
    Operation.SUBTRACT: lambda a, b, p: a - b,
    Operation.MULTIPLY: lambda a, b, p: a * b,
    Operation.DIVIDE: lambda a, b, p: a / b,
    Operation.SCALE: lambda a, b, p: a * p,
    Operation.SHIFT: lambda a, b, p: a + p,
    Operation.EQUAL: lambda a, b, p: (a == b).to(a.dtype),
    Operation.ABOVE: lambda a, b, p: torch.where(a <= 0, 0, b),
    Operation.BELOW: lambda a, b, p: torch.where(a > 0, 0, b),
    Operation.LEAK: lambda a, b, p: torch.where(a > 0, b, b * p),
    Operation.EXP: lambda a, b, p: a.exp(),
    Operation.EXPM1: lambda a, b, p: a.expm1(),
    Operation.SIGMOID: lambda a, b, p: a.sigmoid(),
    Operation.TANH: lambda a, b, p: a.tanh(),
    Operation.ERF: lambda a, b, p: a.erf(),
    Operation.SOFTPLUS: lambda a, b, p: torch.where(a > 40, a, a.clamp(max=40).exp().log1p()),
}
