"""Tables and batches for the embedding cases, and float64 oracles that go one id at a time."""

from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np
import torch
from hypothesis import strategies as st

from sparsel._ops.tables import arguments
from sparsel._ops.tables.arguments import ADAGRAD, ADAM, MEAN, NONE, ROWWISE_ADAGRAD, SGD, SUM
from tests.torch.ops.cases import tensor

METHODS = {"sgd": SGD, "adagrad": ADAGRAD, "rowwise": ROWWISE_ADAGRAD, "adam": ADAM}


def running(counts):
    return [0, *accumulate(counts)]


@dataclass
class Batch:
    """`lengths[feature][rank]` are the lengths of that rank's bags."""

    sizes: list
    lengths: list
    feature_tables: list | None = None
    pooling: int = SUM
    is_weighted: bool = False
    is_variable: bool = False
    has_pruned: bool = False
    index_dtype: torch.dtype = torch.int64
    seed: int = 0
    uses: list = field(init=False)  # (table, id, bag's length, where its result starts)

    def __post_init__(self):
        rng = np.random.default_rng(self.seed)
        self.feature_tables = self.feature_tables or list(range(len(self.sizes)))
        self.widths = [self.sizes[table][1] for table in self.feature_tables]
        self.counts = [[len(bags) for bags in ranks] for ranks in self.lengths]
        self.out_starts = running((np.array(self.counts).T * self.widths).flatten().tolist())
        self.uses = []
        for feature, table in enumerate(self.feature_tables):
            for rank, bags in enumerate(self.lengths[feature]):
                for bag, length in enumerate(bags):
                    for id in rng.integers(-self.has_pruned, self.sizes[table][0], length):
                        self.uses.append((table, int(id), length, self._start(feature, rank, bag)))
        count = len(self.uses)
        self.weights = rng.integers(-4, 5, count) / 2 if self.is_weighted else np.ones(count)

    def _start(self, feature, rank, bag):
        if self.is_variable:
            return self.out_starts[rank * len(self.widths) + feature] + bag * self.widths[feature]
        if self.pooling == NONE:
            return len(self.uses) * self.widths[feature]
        return bag * sum(self.widths) + sum(self.widths[:feature])

    @property
    def shape(self):
        if self.is_variable:
            return (self.out_starts[-1],)
        if self.pooling == NONE:
            return len(self.uses), self.widths[0]
        return self.counts[0][0], sum(self.widths)

    def index(self, values):
        return tensor(values, self.index_dtype)

    def starts(self, elements):
        starts = running(elements)
        return self.index([starts[table] for table in self.feature_tables])

    def tables(self, stored):
        """`stored` holds each table as the kernels read it."""
        first_rows = running(rows for rows, _ in self.sizes)
        return arguments.Tables(
            tensor(torch.cat([table.flatten() for table in stored])),
            self.starts(table.numel() for table in stored),
            self.index(running(self.widths)),
            self.index([first_rows[table] for table in [*self.feature_tables, -1]]),
        )

    def bags(self):
        variable = [
            self.index(running(map(sum, self.counts))),
            self.index([running(counts) for counts in self.counts]),
            self.index(self.out_starts),
        ]
        return arguments.Bags(
            self.index([id for _, id, _, _ in self.uses]),
            self.index(running(n for ranks in self.lengths for bags in ranks for n in bags)),
            self.pooling,
            tensor(self.weights, torch.float32) if self.is_weighted else None,
            variable if self.is_variable else [],
        )

    def terms(self):
        """For each id that is not pruned: its place, table, row, divisor and result."""
        for at, (table, id, length, start) in enumerate(self.uses):
            if id >= 0:
                divisor = length if self.pooling == MEAN else 1
                yield at, table, id, divisor, slice(start, start + self.sizes[table][1])

    def lookup(self, values):
        out = np.zeros(self.shape).ravel()
        for at, table, id, divisor, result in self.terms():
            out[result] += values[table][id] * self.weights[at] / divisor
        return torch.from_numpy(out).view(self.shape)

    def weights_grad(self, values, grad):
        out, grad = np.zeros(len(self.uses)), as_numpy(grad).ravel()
        for at, table, id, divisor, result in self.terms():
            out[at] = values[table][id] @ grad[result] / divisor
        return torch.from_numpy(out)

    def row_grads(self, grad):
        """{(table, row): gradient} for the rows that are read."""
        sums, grad = {}, as_numpy(grad).ravel()
        for at, table, id, divisor, result in self.terms():
            sums[table, id] = sums.get((table, id), 0) + grad[result] * self.weights[at] / divisor
        return sums


def uniform(sizes, lengths, **options):
    """Every feature has bags of these lengths."""
    features = len(options.get("feature_tables") or sizes)
    return Batch(sizes, [[lengths]] * features, **options)


@st.composite
def batches(draw):
    pooling = draw(st.sampled_from([SUM, MEAN, NONE]))
    widths = st.just(draw(st.integers(1, 20))) if pooling == NONE else st.integers(1, 40)
    sizes = draw(st.lists(st.tuples(st.integers(1, 9), widths), min_size=1, max_size=3))
    more = draw(st.lists(st.integers(0, len(sizes) - 1), max_size=2))
    feature_tables = draw(st.permutations([*range(len(sizes)), *more]))
    is_variable = pooling != NONE and draw(st.booleans())
    ranks, count = draw(st.integers(1, 3)) if is_variable else 1, draw(st.integers(0, 4))
    bags = st.lists(st.integers(0, 5), min_size=0 if is_variable else count, max_size=count)
    return Batch(
        sizes,
        [[draw(bags) for _ in range(ranks)] for _ in feature_tables],
        feature_tables,
        pooling,
        is_weighted=draw(st.booleans()),
        is_variable=is_variable,
        has_pruned=draw(st.booleans()),
        index_dtype=draw(st.sampled_from([torch.int32, torch.int64])),
        seed=draw(st.integers(0, 999)),
    )


def as_numpy(values):
    return values.detach().cpu().double().numpy()


def random_tables(sizes, dtype=torch.float32):
    """The tables as stored, and their values."""
    stored = [torch.randn(size).to(dtype) for size in sizes]
    return stored, [as_numpy(table) for table in stored]


def flat(tables):
    return torch.from_numpy(np.concatenate([table.ravel() for table in tables]))


def assert_near(actual, expected, tolerance=1e-5):
    tolerance = max(tolerance, torch.finfo(actual.dtype).eps)
    torch.testing.assert_close(actual.cpu().double(), expected, rtol=tolerance, atol=tolerance)


class Reference:
    """An optimizer as its formulas state it."""

    def __init__(
        self,
        values,
        method,
        lr,
        eps=0,
        weight_decay=0,
        decoupled=False,
        max_norm=0,
        beta1=0,
        beta2=0,
        counts_rows=False,
    ):
        self.values = [table.copy() for table in values]
        shapes = [(len(t), 1) if method == ROWWISE_ADAGRAD else t.shape for t in values]
        self.first = [np.zeros(shape) for shape in shapes]
        self.second = [np.zeros(shape) for shape in shapes]
        self.row_steps = [np.zeros(len(table)) for table in values]
        self.method, self.lr, self.eps, self.decay = method, lr, eps, weight_decay
        self.decoupled, self.max_norm, self.counts_rows = decoupled, max_norm, counts_rows
        self.betas, self.steps = (beta1, beta2), 0

    def step(self, batch, grad):
        self.steps += 1
        for (table, row), g in batch.row_grads(grad).items():
            w, m, v = self.values[table][row], self.first[table][row], self.second[table][row]
            if self.method == SGD:
                w -= self.lr * g
            elif self.method == ADAGRAD:
                m += g**2
                w -= self.lr * g / (np.sqrt(m) + self.eps)
            elif self.method == ROWWISE_ADAGRAD:
                m += np.mean((g if self.decoupled else g + self.decay * w) ** 2)
                k = self.lr / (np.sqrt(m) + self.eps)
                w[:] = (1 - (self.lr if self.decoupled else k) * self.decay) * w - k * g
                if 0 < self.max_norm < np.linalg.norm(w):
                    w *= self.max_norm / np.linalg.norm(w)
            else:
                self.row_steps[table][row] += 1
                n = self.row_steps[table][row] if self.counts_rows else self.steps
                b1, b2 = self.betas
                m[:], v[:] = b1 * m + (1 - b1) * g, b2 * v + (1 - b2) * g**2
                change = m / (1 - b1**n) / (np.sqrt(v / (1 - b2**n)) + self.eps)
                w -= self.lr * (change + self.decay * w)


def optimizer_for(batch, method, lr, counts_rows=False, **settings):
    """The kernel's twin of `Reference`, with fresh state."""
    per_row = [rows for rows, _ in batch.sizes]
    per_element = [rows * width for rows, width in batch.sizes]
    layouts = {
        SGD: [],
        ADAGRAD: [per_element],
        ROWWISE_ADAGRAD: [per_row],
        ADAM: [per_element, per_element] + [per_row] * counts_rows,
    }[method]
    for name, elements in zip(("first", "second", "row_steps"), layouts, strict=False):
        settings[name] = tensor(torch.zeros(sum(elements)))
        settings[f"{name}_starts"] = batch.starts(elements)
    return arguments.Optimizer(method, tensor(lr, torch.float32), **settings)
