import itertools

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from sparsel._ops.tables.row_gradients import (
    ADAGRAD,
    ADAM,
    RMSPROP,
    SGD,
    Rule,
    States,
    set_rows,
    step_rows,
    sum_rows,
)
from tests.torch.ops.cases import (
    PATTERNS,
    assert_same,
    check_views,
    expanded,
    ids,
    strided,
    tensor,
    whole_numbers,
)


@pytest.mark.parametrize("name", PATTERNS)
@pytest.mark.parametrize("width", [0, 1, 19, 64])
def test_sums_against_numpy(name, width):
    bags = PATTERNS[name]
    given = bags.col.masked_fill(bags.col == 1, -1)
    grad, weights = (
        whole_numbers(shape, torch.float32) for shape in ([bags.m, width], given.shape)
    )
    terms = (grad[bags.row] * weights[:, None]).cpu()
    dense = np.zeros((bags.n + 1, width), np.float32)
    np.add.at(dense, given.cpu().numpy(), terms.numpy())
    rows = torch.from_numpy(np.setdiff1d(given.cpu().numpy(), [-1]))
    for actual in (
        sum_rows(given, bags.rowptr, weights, grad, bags.n),
        sum_rows(given.int(), None, None, tensor(terms), bags.n),
    ):
        assert_same(actual.rows, rows)
        assert_same(actual.sums, torch.from_numpy(dense)[rows])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_rows_are_cleared_and_then_set(dtype):
    table = tensor([[1, 1], [2, 2], [3, 3], [4, 4]], dtype)
    set_rows(table, ids([0, 2]), ids([2, 3]), tensor([[7, 8], [9, 0]], dtype))
    assert_same(table, tensor([[0, 0], [2, 2], [7, 8], [9, 0]], dtype))


def stepped(rule, w, m, v, e, g):
    """The formulas of the header, in float64."""
    g = rule.sign * g + rule.decay * w
    d = g
    if rule.method == SGD and m is not None:
        m = rule.momentum * m + rule.gain * g
        d = g + rule.momentum * m if rule.nesterov else m
    elif rule.method == ADAGRAD:
        v = v + g**2
        d = g / (v.sqrt() + rule.eps)
    elif rule.method == ADAM:
        m, v = m + rule.gain * (g - m), v.lerp(g**2, 1 - rule.square_kept)
        e = None if e is None else e.maximum(v)
        d = m / (rule.root_scale * (v if e is None else e).sqrt() + rule.eps)
    elif rule.method == RMSPROP:
        v = v.lerp(g**2, 1 - rule.square_kept)
        e = None if e is None else e.lerp(g, 1 - rule.square_kept)
        d = g / ((v if e is None else v - e**2).sqrt() + rule.eps)
        d = m = d if m is None else rule.momentum * m + d
    return rule.kept * w - rule.rate * d, m, v, e


STATES = [(SGD, ""), (SGD, "m"), (ADAGRAD, "v"), (ADAM, "mv"), (ADAM, "mve")]
STATES += [(RMSPROP, "v"), (RMSPROP, "mve")]


@pytest.mark.parametrize(("method", "names"), STATES)
@pytest.mark.parametrize("shape", [(0, 3), (4, 0), (3000, 1), (900, 67), (5, 2500)])
def test_steps_against_the_formulas(method, names, shape):
    rows, width = shape
    rule = Rule(method, True, 0.1, -1.0, 0.3, 0.99, 0.01, 0.8, 0.4, 0.9, 1.5, width == 67)
    repeated = torch.randint(max(rows, 1), [rows // 2 + (rows > 0)])
    for given, sweeps in itertools.product([repeated, repeated.unique(), None], [True, False]):
        start = [torch.randn(shape), torch.randn(shape), torch.rand(shape) + 2, torch.rand(shape)]
        start = [
            each if name in f"w{names}" else None for name, each in zip("wmve", start, strict=True)
        ]
        values = torch.randn(rows if given is None else len(given), width)
        grad = values if given is None else torch.zeros(shape).index_add(0, given, values)
        wide = [None if each is None else each.double() for each in start]
        expected = stepped(rule, *wide, grad.double())
        weights, *states = arrays = [
            None if each is None else tensor(each.clone()) for each in start
        ]
        where = None if given is None else ids(given)
        step_rows(weights, States(*states), where, tensor(values), rule._replace(sweeps=sweeps))
        is_visited = torch.full([rows, 1], sweeps or given is None)
        is_visited[given] |= given is not None
        for actual, before, after in zip(arrays, start, expected, strict=True):
            if actual is not None:
                assert_close(actual.cpu(), after.float().where(is_visited, before))


def test_steps_repeat_on_any_number_of_threads(set_threads):
    given, values, results = ids(torch.randint(20_000, [9000])), tensor(torch.randn(9000, 7)), []
    for threads in (1, 3):
        set_threads(threads)
        weights, mean, squares = (tensor(torch.ones(20_000, 7)) for _ in range(3))
        rule = Rule(ADAM, True, 0.1, eps=1e-8, gain=0.1, square_kept=0.99)
        step_rows(weights, States(mean, squares), given, values, rule)
        results.append(weights)
    assert_same(*results)


def test_subnormal_numbers_count_where_eps_lets_them_and_after_a_step():
    weights, squares = tensor([0.0]), tensor([1e-40])
    step_rows(tensor([0.0]), States(), None, tensor([1.0]), Rule(SGD, True, 1.0))
    step_rows(weights, States(squares=squares), None, tensor([1e-20]), Rule(ADAGRAD, True, 1.0))
    assert weights.item() == pytest.approx(-(0.5**0.5), rel=1e-3)


def step(weights, given, values=None, states=None, method=SGD):
    values = tensor(torch.ones(len(given), 2)) if values is None else values
    step_rows(weights, states or States(), ids(given), values, Rule(method, False, 1.0))


MISTAKES = {
    r"step_rows: ids\[1\] is 3, outside \[0, 3\)": lambda w: step(w, [0, 3]),
    r"step_rows: ids\[0\] is -1": lambda w: step(w, [-1]),
    r"values must have shape \[1, 2\]": lambda w: step(w, [0], w.clone()),
    "not the states of this method": lambda w: step(w, [0], method=ADAM),
    "method is none of the optimizers": lambda w: step(w, [0], method=4),
    r"mean must have shape \[3, 2\]": lambda w: step(w, [0], states=States(w[:2].clone())),
    "weights is written in place": lambda w: step(w[::2], [0]),
    "rows must ascend without repeats": lambda w: set_rows(w, ids([0]), ids([1, 1]), w[:2] + 1),
    r"cleared\[0\] is 3": lambda w: set_rows(w, ids([3]), ids([1]), w[:1] + 1),
    r"sum_rows: ids\[2\] is 5": lambda w: sum_rows(ids([0, 1, 5]), None, None, w, 5),
    "offsets must run from 0 to 1": lambda w: sum_rows(ids([0]), ids([0, 0, 1, 2]), None, w, 5),
    r"grad must have shape \[1, 2\]": lambda w: sum_rows(ids([0]), None, None, w, 5),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named_and_changes_nothing(message):
    weights = tensor(torch.ones(3, 2))
    with pytest.raises((IndexError, ValueError), match=message):
        MISTAKES[message](weights)
    assert_same(weights, torch.ones(3, 2))


@pytest.mark.parametrize("view", [strided, expanded])
def test_views(view):
    bags = ids([2, 0, 2]), ids([0, 1, 3]), tensor([1.0, 2, 3])
    check_views(torch.ops.sparsel.sum_rows, (*bags, tensor([[1.0, 2], [3, 4]]), 3), view)
