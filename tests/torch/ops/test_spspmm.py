import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.autograd import gradcheck, gradgradcheck

from sparsel._ops.graph import ops
from tests.torch.ops.cases import (
    FLOATS,
    INTEGERS,
    PATTERNS,
    Pattern,
    assert_same,
    ids,
    pattern,
    rounded,
    small_patterns,
    tensor,
    to_dense,
    whole_numbers,
)


def product(a, value_a, b, value_b):
    rowptr, col, value = ops.spspmm(a.rowptr, a.col, value_a, b.rowptr, b.col, value_b, b.n)
    return Pattern(rowptr, col, b.n), value


def to_scipy(matrix, value=None):
    data = np.ones(matrix.entries) if value is None else value.double().cpu().numpy()
    indices = matrix.col.cpu().numpy(), matrix.rowptr.cpu().numpy()
    return scipy.sparse.csr_array((data, *indices), shape=(matrix.m, matrix.n), copy=True)


def check(a, b, dtype):
    value_a, value_b = whole_numbers([a.entries], dtype), whole_numbers([b.entries], dtype)
    expected = (to_scipy(a) @ to_scipy(b)).sorted_indices()  # Of ones, so that nothing cancels.
    for given_a in (value_a, None):
        c, value = product(a, given_a, b, value_b)
        assert_same(c.rowptr, ids(expected.indptr))
        assert_same(c.col, ids(expected.indices))
        exact = (to_scipy(a, given_a) @ to_scipy(b, value_b)).sorted_indices()
        numbers = exact[expected.tocoo().coords] if c.entries else np.zeros(0)
        assert_same(value, rounded(torch.from_numpy(numbers), dtype))
    c, value = product(a, None, b, None)
    assert value is None
    assert_same(c.col, ids(expected.indices))


@pytest.mark.parametrize("name", PATTERNS)
@pytest.mark.parametrize("n", [9, 5000, 300_000])
def test_every_pattern(name, n):
    a = PATTERNS[name]
    check(a, pattern(np.arange(a.n) % 19, n, seed=1), torch.float32)


@given(small_patterns, st.integers(1, 200), st.sampled_from(FLOATS + INTEGERS))
def test_small_matrices(a, n, dtype):
    check(a, pattern(np.arange(a.n) % 5, n, seed=n), dtype)


def test_more_columns_than_memory():
    a, b = Pattern(ids([0, 2]), ids([1, 0]), 2), Pattern(ids([0, 2, 3]), ids([2**61, 5, 5]), 2**62)
    value_a = tensor([2.0, 3.0]).requires_grad_()
    c, value = product(a, value_a, b, tensor([1.0, 10.0, 100.0]))
    assert (c.col.tolist(), value.tolist()) == ([5, 2**61], [230, 3])
    assert torch.autograd.grad(value.sum(), value_a)[0].tolist() == [100, 11]


def test_first_and_second_derivatives():
    a, b = pattern([3, 0, 2], 4), pattern([2, 1, 0, 4], 3, seed=1)
    values = [tensor(torch.randn(each.entries).double()).requires_grad_() for each in (a, b)]
    assert gradcheck(lambda x, y: product(a, x, b, y)[1], values)
    assert gradgradcheck(lambda x, y: product(a, x, b, y)[1], values)


def test_gradients_of_a_larger_product():
    a, b = pattern(np.arange(300) % 40, 200), pattern(np.arange(200) % 30, 250, seed=1)
    values = [whole_numbers([each.entries], torch.float64).requires_grad_() for each in (a, b)]
    weights = whole_numbers([a.m, b.n], torch.float64)
    sparse = to_dense(*product(a, values[0], b, values[1]))
    dense = to_dense(a, values[0]) @ to_dense(b, values[1])
    actual, expected = (torch.autograd.grad(out, values, weights) for out in (sparse, dense))
    for got, wanted in zip(actual, expected, strict=True):
        assert_same(got, wanted)
