"""Whatever asks for no output as long as a dimension works on a 2^40 x 2^40 matrix."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import torch_sparse as ts
from tests.torch.torch_sparse_api.matrices import entries, from_entries, ids, triples
from torch_sparse import SparseTensor

STEP = 2**38
SIZE = 4 * STEP


def stretched(items):
    return [(row * STEP, col * STEP, value) for row, col, value in items]


OPERATIONS = {
    "transpose": lambda a, step: a.t(),
    "coalesce": lambda a, step: a.coalesce("max"),
    "symmetrise": lambda a, step: a.to_symmetric(),
    "add": lambda a, step: a - a.t() * 2,
    "mul": lambda a, step: a.coalesce() * a.t().coalesce(),
    "matmul": lambda a, step: a @ a.t(),
    "rows": lambda a, step: a[step : 3 * step],
    "columns": lambda a, step: a[:, step:],
    "remove_diag": lambda a, step: a.remove_diag(step),
    "by column": lambda a, step: a.set_value(torch.arange(a.nnz()), "csc"),
    "mask": lambda a, step: a.masked_select_nnz(torch.arange(a.nnz()) % 2 == 0, "csc"),
    "shrink": lambda a, step: a.sparse_resize((2 * step, 3 * step)),
    "cat": lambda a, step: ts.cat([ts.cat([ts.cat([a, a], 0), a], 1), a], (0, 1)),
}


@given(triples(4, 4), st.sampled_from(list(OPERATIONS)))
def test_stretching_the_ids_stretches_the_result(items, name):
    small = OPERATIONS[name](from_entries(items, (4, 4)), 1)
    vast = OPERATIONS[name](from_entries(stretched(items), (SIZE, SIZE)), STEP)
    assert entries(vast) == stretched(entries(small))
    assert vast.sizes() == [size * STEP for size in small.sizes()]


@pytest.fixture
def vast():
    return from_entries([(SIZE - 1, 0, 2), (0, SIZE - 1, 2), (7, 7, 3)], (SIZE, SIZE))


def test_selection_by_position(vast):
    assert entries(vast[ids(-1, 5, 7)]) == [(0, 0, 2), (2, 7, 3)]
    assert entries(vast[:, ids(7, -1)]) == [(0, 1, 2), (7, 0, 3)]
    assert entries(vast.permute(ids(-1, 0))) == [(0, 1, 2), (1, 0, 2)]
    assert entries(vast[-1]) == [(0, 0, 2)]


def test_queries(vast):
    assert vast.is_symmetric()
    assert vast == vast.clone()
    assert (vast.bandwidth(), vast.density(), vast.sum().item()) == (SIZE - 1, 3 / SIZE**2, 7)
    assert f"size=({SIZE}, {SIZE})" in repr(vast)


def test_one_vast_dimension(vast):
    tall = vast[:, :2]
    assert entries(tall.fill_diag(5.0)) == [(0, 0, 5), (1, 1, 5), (SIZE - 1, 0, 2)]
    assert entries(tall.t().fill_diag(5.0)) == [(0, 0, 5), (0, SIZE - 1, 2), (1, 1, 5)]
    assert tall.get_diag().tolist() == [0, 0]
    assert tall.max(0).tolist() == tall.sum(0).tolist() == tall.t().sum(1).tolist() == [2, 0]
    assert entries(SparseTensor.eye(SIZE, 1)) == [(0, 0, 1)]
    assert entries(SparseTensor.eye(1).sparse_resize((SIZE, SIZE)).t()) == [(0, 0, 1)]


@given(st.data(), st.lists(st.integers(1, 2**31), min_size=4, max_size=4))
def test_reshape_matches_python_integers(data, factors):
    a, b, c, d = factors
    m, n, width = a * b, c * d, a * c
    row, col = data.draw(st.integers(0, m - 1)), data.draw(st.integers(0, n - 1))
    out = from_entries([(row, col, 1)], (m, n)).sparse_reshape(-1, width)
    assert out.sizes() == [b * d, width]
    assert entries(out) == [(*divmod(row * n + col, width), 1)]
