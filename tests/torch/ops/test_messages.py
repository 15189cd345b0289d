"""Messages against written rows in float64, whose gradients are torch's own."""

import pytest
import torch
from torch.nn.functional import softplus
from torch.testing import assert_close

from sparsel._ops import chunks
from sparsel._ops.graph import passing
from sparsel._ops.graph.formulas import Operation, encoded, step, times
from sparsel._ops.graph.messages import (
    FIRST_ROW,
    OWN_ROW,
    Encoded,
    reduce_messages,
    write_messages,
)
from sparsel._ops.graph.passing import Messages, Operand
from sparsel._ops.graph.select import select_edges
from sparsel._ops.graph.softmax import softmax
from sparsel._ops.reduce import CODES, MAX, SUM
from sparsel._ops.segments.ids import ids_of
from tests.torch.ops.cases import (
    PATTERNS,
    REDUCTIONS,
    assert_same,
    check_views,
    ids,
    strided,
    tensor,
    whole_numbers,
)

# Its tables: a row of each end, a row of the edge, a factor for each head, and one row for all.
RICH = times(times(step(Operation.LEAK, *[step(Operation.SUBTRACT, 0, 1)] * 2, 0.5), 3), 4)
FORMULAS = {
    "rows": (0, lambda j, i, e, h, c: j),
    "heads": (times(3, 0), lambda j, i, e, h, c: h * j),
    "heads alone": (times(3, 3), lambda j, i, e, h, c: h * h),
    "two ends": (times(0, 1), lambda j, i, e, h, c: j * i),
    "edge rows": (step(Operation.ADD, 0, 2), lambda j, i, e, h, c: j + e),
    "rich": (RICH, lambda j, i, e, h, c: torch.nn.functional.leaky_relu(j - i, 0.5) * h * c),
}
OPERATIONS = {
    Operation.ADD: lambda a, b: a + b,
    Operation.SUBTRACT: lambda a, b: a - b,
    Operation.MULTIPLY: lambda a, b: a * b,
    Operation.DIVIDE: lambda a, b: a / b,
    Operation.SCALE: lambda a, b: a * 0.25,
    Operation.SHIFT: lambda a, b: a + 0.25,
    Operation.EQUAL: lambda a, b: (a == b) + 0 * b.nan_to_num(),
    Operation.ABOVE: lambda a, b: torch.where(a <= 0, 0, b),
    Operation.BELOW: lambda a, b: torch.where(a > 0, 0, b),
    Operation.LEAK: lambda a, b: torch.where(a > 0, b, b * 0.25),
    Operation.EXP: lambda a, b: a.exp(),
    Operation.EXPM1: lambda a, b: a.expm1(),
    Operation.SIGMOID: lambda a, b: a.sigmoid(),
    Operation.TANH: lambda a, b: a.tanh(),
    Operation.ERF: lambda a, b: a.erf(),
    Operation.SOFTPLUS: lambda a, b: softplus(a, threshold=100),
}


class Graph:
    """A pattern's entries in random order, with the five tables."""

    def __init__(self, pattern, heads, span, dtype=torch.float32):
        order = torch.randperm(pattern.entries)
        self.source, self.target = pattern.col.cpu()[order], pattern.row.cpu()[order]
        self.m, self.entries, self.width, self.span = pattern.m, len(order), heads * span, span
        shapes = [(rows, self.width) for rows in (pattern.n, self.m, self.entries)]
        shapes += [(self.entries, heads), (1, self.width)]
        self.tables = [whole_numbers(shape, dtype).requires_grad_() for shape in shapes]
        self.exact = [each.detach().cpu().double().clone().requires_grad_() for each in self.tables]
        self.by = ids_of(tensor(self.target))

    def messages(self, formula):
        reads = ids_of(tensor(self.source)), self.by, OWN_ROW, OWN_ROW, FIRST_ROW
        return Messages(formula, tuple(map(Operand, self.tables, reads)), self.entries, self.width)

    def rows(self, function):
        j, i, e, h, c = self.exact
        return function(j[self.source], i[self.target], e, h.repeat_interleave(self.span, 1), c)

    def reduced(self, rows, reduce):
        index = self.target.view(-1, 1).expand_as(rows)
        name = {"min": "amin", "max": "amax"}.get(reduce, reduce)
        zeros = rows.new_zeros(self.m, self.width)
        return zeros.scatter_reduce(0, index, rows, name, include_self=False)

    def check(self, actual, expected, orders=1):
        assert_close(actual.cpu().double(), expected, rtol=1e-4, atol=1e-4)
        if orders > 0 and expected.requires_grad:
            weights = whole_numbers(actual.shape, actual.dtype)
            losses = (actual * weights).sum(), (expected * weights.cpu()).sum()
            grads = [
                torch.autograd.grad(loss, leaves, create_graph=orders > 1, materialize_grads=True)
                for loss, leaves in zip(losses, (self.tables, self.exact), strict=True)
            ]
            self.check(*(torch.cat([g.flatten() for g in each]) for each in grads), orders - 1)


def check_all_sinks(graph, name, reductions=REDUCTIONS):
    formula, function = FORMULAS[name]
    messages, dtype = graph.messages(formula), graph.tables[0].dtype
    for reduce in reductions:
        actual = passing.reduced(messages, graph.by, graph.m, CODES[reduce], dtype)
        graph.check(actual, graph.reduced(graph.rows(function), reduce))
    for heads in {1, graph.width // graph.span, graph.width}:
        sums = graph.rows(function).unflatten(1, (heads, -1)).sum(2)
        graph.check(passing.written(messages, heads, dtype), sums)


@pytest.mark.parametrize("name", FORMULAS)
def test_every_formula(name):
    for heads, span in [(1, 1), (4, 1), (4, 16), (3, 7)]:
        check_all_sinks(Graph(PATTERNS["mixed"], heads, span), name)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("heads", [1, 2, 5, 8])
def test_every_width_of_a_head(heads, dtype):
    for span in [2, 3, 4, 5, 8, 12, 16, 17, 24, 32, 47, 64, 67] + [513] * (heads == 1):
        check_all_sinks(Graph(PATTERNS["mixed"], heads, span, dtype), "rich", ["sum", "max"])


@pytest.mark.parametrize("pattern", PATTERNS)
def test_every_pattern(pattern):
    graph = Graph(PATTERNS[pattern], 2, 2, torch.float64)
    check_all_sinks(graph, "rich", ["mean", "min"])


def test_a_row_may_span_the_chunks_of_the_portable_kernel(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_ELEMENTS", 400)
    check_all_sinks(Graph(PATTERNS["mixed"], 2, 2), "rich")


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda each: each.name)
def test_every_operation_and_its_second_derivative(operation):
    graph = Graph(PATTERNS["mixed"], 1, 5, torch.float64)
    for table in (graph.tables[2], graph.exact[2]):
        table.detach().add_(0.5 * (operation == Operation.DIVIDE))
    inner = step(operation, 0, 2, 0.25)
    actual = passing.reduced(graph.messages(times(inner, 0)), graph.by, graph.m, SUM, torch.float64)
    rows = graph.rows(lambda j, i, e, h, c: OPERATIONS[operation](j, e) * j)
    graph.check(actual, graph.reduced(rows, "sum"), orders=2)


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda each: each.name)
def test_special_values(operation):
    values = torch.tensor([0, 1e-8, -0.3, 5, -30, 200, -200, torch.inf, -torch.inf, torch.nan])
    a, b = torch.cartesian_prod(values, values).t().reshape(2, 20, 5)
    words = [operation, 0, 1, encoded(step(operation, 0, 1, 0.25))[3]]
    actual = write_messages(Encoded([tensor(a), tensor(b)], [OWN_ROW] * 2, [], words, 20, 5), 5)
    assert_close(actual.cpu(), OPERATIONS[operation](a, b), rtol=1e-5, atol=1e-30, equal_nan=True)


@pytest.mark.parametrize("reduce", ["min", "max"])
def test_nan_wins_and_infinities_stay(reduce):
    rows = tensor(
        [[1, -torch.inf, torch.inf], [torch.nan, -torch.inf, torch.inf], [3, -torch.inf, 0]]
    )
    messages = Encoded([rows], [OWN_ROW], [], encoded(times(0, 0)), 3, 3)
    expected = [[torch.nan, torch.inf, 0 if reduce == "min" else torch.inf], [0, 0, 0]]
    assert_same(reduce_messages(ids([0, 3, 3]), messages, CODES[reduce]), torch.tensor(expected))


@pytest.mark.parametrize("heads", [1, 3, 4, 8, 20])
@pytest.mark.parametrize("pattern", ["mixed", "block edges", "no entries"])
def test_softmax(pattern, heads):
    graph = Graph(PATTERNS[pattern], heads, 1)
    scores = graph.exact[2] * 30
    powers = (scores - graph.reduced(scores.detach(), "max")[graph.target]).exp()
    expected = powers / graph.reduced(powers, "sum")[graph.target]
    graph.check(softmax(graph.tables[2] * 30, graph.by, graph.m), expected)
    expected = graph.exact[2].exp() / graph.reduced(graph.exact[2].exp(), "sum")[graph.target]
    graph.check(softmax(graph.tables[2], graph.by, graph.m), expected, orders=2)


def test_half_types_are_summed_in_float32():
    table, index = tensor(torch.ones(1, 2, dtype=torch.bfloat16)), ids_of(ids([0] * 1000))
    for formula in (0, times(0, 0)):
        messages = Messages(formula, (Operand(table, index),), 1000, 2)
        assert passing.reduced(messages, index, 1, SUM, table.dtype).tolist() == [[1000, 1000]]


def test_results_do_not_depend_on_the_threads(set_threads):
    graph = Graph(PATTERNS["one huge row"], 2, 4)
    graph.tables = [tensor(torch.randn(each.shape)) for each in graph.tables]
    results = []
    for threads in (1, 3):
        set_threads(threads)
        results.append(passing.reduced(graph.messages(RICH), graph.by, graph.m, SUM, torch.float32))
    assert_same(*results)


def valid(**changes):
    tables = [whole_numbers((3, 4), torch.float32), whole_numbers((2, 2), torch.float32)]
    messages = Encoded(tables, [0, OWN_ROW], [ids([2, 0]).int()], encoded(times(0, 1)), 2, 4)
    return messages._replace(**changes)


def test_views_of_any_argument():
    check_views(reduce_messages, (ids([0, 1, 2]), valid(), MAX), strided)
    check_views(write_messages, (valid(), 2), strided)


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"ids": [ids([2, 3]).int()]}, IndexError, r"ids\[1\] is 3, outside \[0, 3\)"),
        ({"ids": [ids([2, 0])]}, ValueError, "ids must have dtype int32"),
        ({"entries": 3}, ValueError, "must have shape"),
        ({"width": 6}, ValueError, r"tables\[0\] must be a matrix whose width divides 6"),
        ({"width": 0}, ValueError, "width must be positive"),
        ({"reads": [1, OWN_ROW]}, ValueError, r"reads\[0\] is 1, outside"),
        ({"reads": [0, FIRST_ROW]}, ValueError, r"tables\[1\] must have shape \[1, 2\]"),
        ({"reads": [0]}, ValueError, "reads must have 2 numbers"),
        ({"steps": [2, 0, 2, 0]}, ValueError, r"steps\[0\] must be a known operation"),
        ({"steps": [99, 0, 1, 0]}, ValueError, r"steps\[0\] must be a known operation"),
        ({"steps": [2, 0]}, ValueError, "four numbers"),
    ],
)
def test_bad_arguments(changes, error, words):
    with pytest.raises(error, match=f"write_messages: .*{words}"):
        write_messages(valid(**changes), 2)
    with pytest.raises(error, match=f"reduce_messages: .*{words}"):
        reduce_messages(ids([0, changes.get("entries", 2)]), valid(**changes), SUM)


@pytest.mark.parametrize("size", [0, 1, 9, 40_000])
@pytest.mark.parametrize("nodes", [1, 3, 100_000])
def test_select_edges(size, nodes):
    edges, mask = torch.randint(nodes, (2, size)), torch.rand(size) < 0.5
    for given, keep in ((None, edges[0] != edges[1]), (tensor(mask), mask)):
        selected, positions = select_edges(tensor(edges), given, 2, True)
        assert_same(selected, torch.cat([edges[:, keep], torch.tensor([[0, 1], [0, 1]])], 1))
        assert_same(positions, keep.nonzero().flatten())
