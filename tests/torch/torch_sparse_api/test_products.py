"""Products, against loops over entries and dense float64."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import torch_sparse as ts
from tests.torch.torch_sparse_api.matrices import (
    FLOATS,
    INTEGERS,
    as_pair,
    assert_matches,
    dense,
    entries,
    example,
    from_entries,
    matrices,
    sizes,
    triples,
    whole_numbers,
)
from torch_sparse.matmul import spmm_add, spmm_max, spmm_mean, spmm_min, spmm_sum, spspmm_add

REDUCERS = {"sum": torch.sum, "mean": torch.mean, "min": torch.amin, "max": torch.amax}


def expected_product(a, x, reduce):
    out = torch.zeros(*x.shape[:-2], a.size(0), x.size(-1), dtype=torch.float64)
    for line in {row for row, _, _ in entries(a)}:
        terms = [value * x[..., col, :] for row, col, value in entries(a) if row == line]
        out[..., line, :] = REDUCERS[reduce](torch.stack(terms), 0)
    return out


@pytest.mark.parametrize("reduce", REDUCERS)
@given(
    a=matrices(),
    batch=st.sampled_from([(), (2,), (2, 0), (1, 3)]),
    width=st.sampled_from([0, 1, 3, 17]),
    dtype=st.sampled_from([*FLOATS, torch.int16, torch.int32, torch.int64]),
)
@settings(max_examples=60)
def test_matmul(reduce, a, batch, width, dtype):
    x = whole_numbers(*batch, a.size(1), width)
    expected = expected_product(a, x, reduce).to(dtype)
    a = a if dtype.is_floating_point else a.type(dtype)
    torch.testing.assert_close(a.matmul(x.to(dtype), reduce), expected)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_an_integer_operand_is_promoted(dtype):
    a = from_entries([(0, 0, 0.5), (0, 1, 2.5)], (1, 2))
    assert (a @ torch.full((2, 1), 3, dtype=dtype)).tolist() == [[9]]
    wide = from_entries([(0, 0, 2**40)], (1, 1), torch.int64)
    assert (wide @ torch.full((1, 1), 3, dtype=dtype)).tolist() == [[3 * 2**40]]


def test_each_spelling_of_the_dense_product():
    a, x = example(), whole_numbers(2, 4).t()
    for out in (a @ x, ts.matmul(a, x, "add"), a.spmm(x), spmm_sum(a, x), spmm_add(a, x)):
        torch.testing.assert_close(out, dense(a) @ x)
    torch.testing.assert_close(spmm_mean(a, x), expected_product(a, x, "mean"))


@pytest.mark.parametrize("product", [spmm_min, spmm_max])
def test_the_first_of_a_tie_wins(product):
    a = example().set_value(None)
    x = torch.ones(4, 1, requires_grad=True)
    out, arg = product(a, x)
    assert arg.tolist() == [[0], [a.nnz()], [2]]
    assert torch.autograd.grad(out.sum(), x)[0].tolist() == [[2], [0], [0], [0]]


@given(st.data(), sizes, st.sampled_from([torch.float16, torch.float64, torch.int32]))
def test_sparse_product(data, inner, dtype):
    a, b = data.draw(matrices(n=inner)), data.draw(matrices(m=inner))
    out = a.to(dtype) @ b.to(dtype)
    assert out.has_value() == (a.has_value() or b.has_value())
    if out.has_value():
        assert_matches(out, dense(a) @ dense(b))
    reached = {(r, c) for r, i, _ in entries(a) for j, c, _ in entries(b) if i == j}
    assert [item[:2] for item in entries(out)] == sorted(reached)


def test_sparse_product_promotes():
    a = example()
    for out in (a.int() @ a.t(), a.spspmm(a.t().float()), spspmm_add(a, a.t().long())):
        assert out.dtype() == torch.float64
        assert_matches(out, dense(a) @ dense(a).t())


@given(triples(4, 5), triples(5, 3))
@settings(max_examples=50)
def test_products_of_unsorted_pairs(left, right):
    a, b = dense(from_entries(left, (4, 5))), dense(from_entries(right, (5, 3)))
    torch.testing.assert_close(ts.spmm(*as_pair(left), 4, 5, b.long()), a @ b)
    torch.testing.assert_close(ts.spmm(*as_pair(left), 4, 5, b[:, :1]), a @ b[:, :1])
    index, value = ts.spspmm(*as_pair(left), *as_pair(right), 4, 5, 3)
    assert_matches(ts.SparseTensor.from_edge_index(index, value, (4, 3), is_sorted=True), a @ b)


def test_pair_product_of_complex_and_batched_values():
    a, x = example(), whole_numbers(4, 2)
    index, value = as_pair(entries(a))
    expected = dense(a) @ x
    torch.testing.assert_close(ts.spmm(index, value * 1j, 3, 4, x), expected * 1j)
    batched = ts.spmm(index, torch.stack([value, -value]), 3, 4, x)
    torch.testing.assert_close(batched, torch.stack([expected, -expected]))


def test_complex_sparse_times_sparse():
    a, b = torch.tensor([[1 + 2j, 3j], [0, 2]]), torch.tensor([[1j, 0], [4 - 1j, 1]])
    product = ts.SparseTensor.from_dense(a) @ ts.SparseTensor.from_dense(b)
    torch.testing.assert_close(product.to_dense(), a @ b)


@pytest.mark.parametrize("value", [torch.tensor(2.0), torch.tensor([2.0])])
def test_one_value_serves_every_entry_of_a_pair(value):
    index = torch.tensor([[0, 0], [0, 1]])
    assert ts.spmm(index, value, 1, 2, torch.ones(2, 2)).tolist() == [[4, 4]]
