"""The operators that sum the gradient of each row that was read, and then do one thing with it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..checks import INDEX_DTYPES, check_dtype, check_vector, check_writable
from ..chunks import chunks
from ..library import declare
from .arguments import ADAGRAD, ADAM, ROWWISE_ADAGRAD, SGD, Bags, Optimizer, Tables
from .layout import Feature, Layout, Uses, layout_for_gradient
from .lookup import table_of
from .rounding import key_of_table, round_stochastically


class _States(NamedTuple):
    """One table's part of each state, with a row for each of its rows."""

    first: Any
    second: Any
    row_steps: Tensor | None


@declare(lambda tables: tables.weights.new_empty(tables.weights.shape))
def lookup_tables_grad(tables: Tables, bags: Bags, grad: Tensor) -> Tensor:
    grad = grad.contiguous()
    layout = layout_for_gradient(tables, bags, grad)
    out = tables.weights.new_zeros(tables.weights.shape)
    for features in _sharing_a_table(layout):
        table = features[0]
        for rows, sums in _row_gradients(layout, features, grad):
            table_of(out, table.start, table.rows, table.width)[rows] = sums.to(out.dtype)
    return out


@declare(lambda: None, writes=("weights", "first", "second", "row_steps"))
def update_tables(tables: Tables, bags: Bags, grad: Tensor, optimizer: Optimizer) -> None:
    grad = grad.contiguous()
    check_writable("weights", tables.weights)
    for name in ("first", "second", "row_steps"):
        if (state := getattr(optimizer, name)) is not None:
            check_writable(name, state)
    layout = layout_for_gradient(tables, bags, grad)
    step = 1 if optimizer.step is None else int(optimizer.step)
    check_optimizer(optimizer, step, tables)
    # Every table's state is checked before the first is changed.
    work = [(each, _states_of(optimizer, each[0])) for each in _sharing_a_table(layout)]
    for features, states in work:
        table = features[0]
        # Like a native kernel's, these writes leave the version alone, so a retained graph runs on.
        weights = table_of(tables.weights.data, table.start, table.rows, table.width)
        for rows, sums in _row_gradients(layout, features, grad):
            values = _updated(optimizer, step, states, rows, weights[rows].float(), sums)
            if optimizer.rounding_seed is not None and weights.dtype != torch.float32:
                key = key_of_table(int(optimizer.rounding_seed), step, table.start)
                values = round_stochastically(values, weights.dtype, key, rows)
            weights[rows] = values.to(weights.dtype)


@declare(lambda: None, writes=("weights", "step", "first", "second", "row_steps"))
def step_tables(tables: Tables, bags: Bags, grad: Tensor, optimizer: Optimizer) -> None:
    """`update_tables`, whose `step` holds the steps so far. It counts this one, unless refused."""
    taken = optimizer.step
    update_tables(tables, bags, grad, optimizer._replace(step=None if taken is None else taken + 1))
    if taken is not None:
        taken.data.add_(1)


def _updated(
    optimizer: Optimizer, step: int, states: _States, rows: Tensor, weights: Tensor, grad: Tensor
) -> Tensor:
    rate, eps, decay = optimizer.learning_rate.reshape(()), optimizer.eps, optimizer.weight_decay
    if optimizer.method == SGD:
        return weights - rate * grad
    if optimizer.method == ADAGRAD:
        states.first[rows] = squares = states.first[rows] + grad * grad
        return weights - rate * grad / (squares.sqrt() + eps)
    if optimizer.method == ROWWISE_ADAGRAD:
        if optimizer.decoupled:
            weights = weights * (1 - rate * decay)
        elif decay != 0:
            grad = grad + decay * weights
        states.first[rows] = squares = states.first[rows] + (grad * grad).mean(1, keepdim=True)
        weights = weights - rate * grad / (squares.sqrt() + eps)
        if optimizer.max_norm > 0:
            norms = (weights * weights).sum(1, keepdim=True).sqrt()
            weights = weights * (optimizer.max_norm / norms).clamp(max=1)
        return weights

    steps = rate.new_full((), step)
    if states.row_steps is not None:
        states.row_steps[rows] = steps = states.row_steps[rows] + 1
    moments = []
    for state, beta, sample in (
        (states.first, optimizer.beta1, grad),
        (states.second, optimizer.beta2, grad * grad),
    ):
        state[rows] = moment = state[rows].lerp(sample, 1 - beta)
        moments.append(moment / -(steps * rate.new_full((), beta - 1).log1p()).expm1())
    return weights * (1 - rate * decay) - rate * moments[0] / (moments[1].sqrt() + eps)


def _sharing_a_table(layout: Layout) -> list[list[Feature]]:
    """The features that have ids, table by table."""
    groups: dict[int, list[Feature]] = {}
    for feature in layout.features:
        if feature.entries and feature.width > 0:
            group = groups.setdefault(feature.start, [])
            group.append(feature)
            shapes = [[each.rows, each.width] for each in (group[0], feature)]
            if shapes[0] != shapes[1]:
                raise ValueError(
                    f"features {group[0].number} and {feature.number} share a table, "
                    f"but one gives it shape {shapes[0]} and the other {shapes[1]}"
                )
    return list(groups.values())


def _row_gradients(
    layout: Layout, features: list[Feature], grad: Tensor
) -> Iterator[tuple[Tensor, Tensor]]:
    """The distinct rows that the features read from their table, and each one's gradient."""
    blocks = [layout.uses(block) for feature in features for block in feature.blocks]
    uses = Uses(*map(torch.cat, zip(*blocks)))
    ids, order = uses.ids.sort(stable=True)
    is_first = ids != pad(ids, (1, 0), value=-1)[:-1]  # Pruned ids come first, and start no group.
    firsts, group = is_first.nonzero().flatten(), is_first.cumsum(0) - 1
    ptr = pad(firsts, (0, 1), value=ids.numel())
    width = features[0].width
    columns = torch.arange(width, device=grad.device)
    for groups in chunks(0, firsts.numel(), width):
        sums = grad.new_zeros(groups.stop - groups.start, width)
        for entries in chunks(int(ptr[groups.start]), int(ptr[groups.stop]), width):
            at = order[entries].unsqueeze(1)
            terms = grad.view(-1)[uses.out_starts[at] + columns] / uses.divisors[at]
            sums.index_add_(0, group[entries] - groups.start, terms * uses.weights[at])
        yield ids[firsts[groups]], sums


def _named_states(optimizer: Optimizer) -> list[tuple[str, Tensor | None, Any]]:
    return [
        ("first state", optimizer.first, optimizer.first_starts),
        ("second state", optimizer.second, optimizer.second_starts),
        ("row steps", optimizer.row_steps, optimizer.row_steps_starts),
    ]


def _states_of(optimizer: Optimizer, table: Feature) -> _States:
    widths = (1 if optimizer.method == ROWWISE_ADAGRAD else table.width, table.width, 1)
    parts: list[Tensor | None] = []
    for (name, values, starts), width in zip(_named_states(optimizer), widths):
        if values is None:
            parts.append(None)
            continue
        start, elements = int(starts[table.number]), table.rows * width
        if not 0 <= start <= values.numel() - elements:
            raise ValueError(
                f"the table of feature {table.number} needs {elements} elements of the {name} "
                f"from {start} on, but that has {values.numel()}"
            )
        parts.append(table_of(values, start, table.rows, width))
    return _States(*parts)


def check_optimizer(optimizer: Optimizer, step: int, tables: Tables) -> None:
    method = optimizer.method
    if method not in (SGD, ADAGRAD, ROWWISE_ADAGRAD, ADAM):
        raise ValueError("method is none of the optimizers")
    check_dtype("learning_rate", optimizer.learning_rate, (torch.float32,))
    wanted = (method != SGD, method == ADAM, method == ADAM and optimizer.row_steps is not None)
    for (name, values, starts), is_wanted in zip(_named_states(optimizer), wanted):
        if (values is not None and starts is not None) != is_wanted:
            raise ValueError(f"this method {'needs' if is_wanted else 'has no'} {name}")
        if values is not None and is_wanted:
            check_vector(name, values, (torch.float32,))
            check_vector(f"the starts of {name}", starts, INDEX_DTYPES, tables.starts.numel())
    if step < 1:
        raise ValueError(f"step counts from 1, but is {step}")
    if optimizer.max_norm > 0 and method != ROWWISE_ADAGRAD:
        raise ValueError("only row-wise Adagrad has max_norm")
    if optimizer.weight_decay != 0 and method not in (ROWWISE_ADAGRAD, ADAM):
        raise ValueError("only row-wise Adagrad and Adam have weight decay")
    if method == ADAM and not (0 <= optimizer.beta1 < 1 and 0 <= optimizer.beta2 < 1):
        raise ValueError("beta1 and beta2 must lie in [0, 1)")
