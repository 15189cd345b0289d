"""Arithmetic, merging and reductions, against dense tensors and plain Python."""

import math
import operator
import statistics

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import torch_sparse as ts
from tests.torch.torch_sparse_api.matrices import (
    as_pair,
    assert_matches,
    dense,
    entries,
    example,
    from_entries,
    matrices,
    triples,
    whole_numbers,
)

MERGERS = {
    "add": sum,
    "sum": sum,
    "mean": statistics.mean,
    "min": min,
    "max": max,
    "mul": math.prod,
}
IN_PLACE = {
    operator.add: operator.iadd,
    operator.sub: operator.isub,
    operator.mul: operator.imul,
    operator.truediv: operator.itruediv,
}


def merged(items, reduce):
    places = sorted({item[:2] for item in items})
    return [
        (*at, MERGERS[reduce]([v for *place, v in items if tuple(place) == at])) for at in places
    ]


def assert_entries(matrix, expected):
    assert [item[:2] for item in entries(matrix)] == [item[:2] for item in expected]
    assert [item[2] for item in entries(matrix)] == pytest.approx([item[2] for item in expected])


@given(triples(3, 4), st.sampled_from(list(MERGERS)))
def test_merging_duplicates(items, reduce):
    a = from_entries(items, (3, 4))
    mirrored = [(col, row, value) for row, col, value in items]
    assert a.is_coalesced() == (len(merged(items, reduce)) == len(items))
    assert_entries(a.coalesce(reduce), merged(items, reduce))
    assert_entries(a.to_symmetric(reduce), merged(items + mirrored, reduce))
    assert a.to_symmetric(reduce).is_symmetric()
    for pair, expected in [
        (ts.coalesce(*as_pair(items), 3, 4, reduce), merged(items, reduce)),
        (ts.transpose(*as_pair(items), 3, 4), merged(mirrored, "sum")),
        (ts.transpose(*as_pair(merged(items, "sum")), 3, 4), merged(mirrored, "sum")),
        (ts.transpose(*as_pair(items), 3, 4, coalesced=False), mirrored),
        (ts.spadd(*as_pair(items), *as_pair(items[:3]), 3, 4), merged(items + items[:3], "sum")),
    ]:
        assert_entries(ts.SparseTensor.from_edge_index(*pair, is_sorted=True), expected)


@given(matrices(square=True, duplicates=False, patterns=False))
def test_is_symmetric(a):
    assert a.is_symmetric() == all((c, r, v) in entries(a) for r, c, v in entries(a))


@pytest.mark.parametrize("operation", IN_PLACE)
@given(a=matrices(), by_row=st.booleans())
@settings(max_examples=30)
def test_dense_operands_touch_stored_entries(operation, a, by_row):
    shape = (a.size(0), 1) if by_row else (1, a.size(1))
    other = whole_numbers(*shape) + 0.5
    full = other.expand(a.sizes())
    expected = [(r, c, operation(v, full[r, c].item())) for r, c, v in entries(a)]
    assert_entries(operation(a, other), expected)
    assert IN_PLACE[operation](a, other) is a
    assert_entries(a, expected)


@pytest.mark.parametrize("operation", IN_PLACE)
@pytest.mark.parametrize("dtype", [torch.float16, torch.float64, torch.uint8, torch.int32])
def test_scalars_promote_as_with_dense_tensors(operation, dtype):
    a = example(dtype)
    for scalar in (2, 0.1, torch.tensor(0.3), np.int64(2), np.float32(0.5)):
        plain = scalar.item() if isinstance(scalar, np.generic) else scalar
        expected = operation(a.storage.value(), plain)
        torch.testing.assert_close(operation(a, scalar).storage.value(), expected, rtol=0, atol=0)


def test_reflected_operators_and_patterns():
    a = example()
    values = a.storage.value()
    column = whole_numbers(3, 1)
    assert (column * a, column + a, 2 * a, 2 + a) == (a * column, a + column, a * 2, a + 2)
    assert torch.equal((10 - a).storage.value(), 10 - values)
    assert torch.equal((a * 1j).storage.value(), values * 1j)
    assert torch.equal((-a).storage.value(), -values)
    assert_matches(a.set_value(None) * 3, (dense(a) != 0) * 3)
    assert (a.set_value(None) * 3).dtype() == torch.float32


def test_dense_operands_take_the_dtype_of_the_values():
    assert (example(torch.float32) * whole_numbers(3, 1)).dtype() == torch.float32
    assert (example().set_value(None) * whole_numbers(3, 1).int()).dtype() == torch.int32


def test_operands_line_up_with_features():
    a = example().set_value(whole_numbers(5, 5), "coo")
    column, row = whole_numbers(3, 1, seed=1), whole_numbers(1, 4, 5, seed=2)
    assert_matches(a * column, dense(a) * column[..., None])
    assert_matches(a * row, dense(a) * row)
    assert_matches(a.mul_nnz(row[0, 0], "csc"), dense(a) * row[0, 0])


@pytest.mark.parametrize("name", ["add_nnz", "add_nnz_", "mul_nnz", "mul_nnz_"])
@pytest.mark.parametrize("layout", ["coo", "csc"])
def test_operands_per_entry(name, layout):
    a, other = example(), torch.tensor([10, 20, 30, 40, 50])
    spread = dense(a.set_value(other, layout))
    expected = dense(a) + spread if "add" in name else dense(a) * spread
    out = getattr(ts, name)(a, other, layout)
    assert_matches(out, expected)
    assert (out is a) == name.endswith("_")


@given(matrices(patterns=False), matrices(patterns=False))
def test_two_sparse_operands(a, b):
    size = (max(a.size(0), b.size(0)), max(a.size(1), b.size(1)))
    left, right = dense(a.sparse_resize(size)), dense(b.sparse_resize(size))
    for operation in (operator.add, operator.sub, operator.mul):
        x, y = (a.coalesce(), b.coalesce()) if operation is operator.mul else (a, b)
        assert_matches(operation(x, y), operation(left, right))
        assert_matches(IN_PLACE[operation](x.clone(), y), operation(left, right))


def test_sparse_operands_without_values_or_of_another_dtype():
    a, pattern = example(), example().set_value(None)
    assert_matches(a + pattern, dense(a) + dense(pattern))
    assert_matches(a - pattern, dense(a) - dense(pattern))
    assert_matches(a * 0.5 - a.byte(), dense(a) * -0.5)
    assert a.float().add_(a).dtype() == torch.float32


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
@given(a=matrices(patterns=False), dim=st.sampled_from([0, 1, -1]))
@settings(max_examples=40)
def test_reductions_see_stored_entries(reduce, a, dim):
    kept = 0 if dim != 0 else 1
    lines = [[e[2] for e in entries(a) if e[kept] == line] for line in range(a.size(kept))]
    expected = [MERGERS[reduce](line) if line else 0 for line in lines]
    assert getattr(a, reduce)(dim).tolist() == pytest.approx(expected)
    if a.nnz() > 0:
        total = MERGERS[reduce]([item[2] for item in entries(a)])
        assert getattr(ts, reduce)(a).item() == pytest.approx(total)


def test_reductions_of_patterns_features_and_integers():
    pattern = example().set_value(None)
    assert (pattern.sum().item(), pattern.sum(1).tolist()) == (5, [2, 0, 3])
    assert (pattern.sum(0).tolist(), pattern.max(1).tolist()) == ([2, 1, 1, 1], [1, 0, 1])
    value = whole_numbers(5, 2)
    a = pattern.set_value(value, "coo")
    torch.testing.assert_close(a.sum(0), dense(a).sum(0))
    torch.testing.assert_close(a.min(2), value.amin(1))
    negative = from_entries([(0, 0, -1), (1, 0, -2)], (2, 1), torch.int64)
    assert negative.mean(0).tolist() == negative.t().mean(1).tolist() == [-1]


@pytest.mark.parametrize(
    "derive",
    [lambda a: a[:, :2], lambda a: a.remove_diag(5), lambda a: a.set_diag(k=5)],
    ids=["columns", "remove_diag", "set_diag"],
)
def test_a_result_that_happens_to_keep_every_entry_has_its_own_values(derive):
    a = ts.SparseTensor.from_dense(torch.tensor([[1.0, 2.0, 0.0]]))
    derive(a).mul_(10)
    assert a.storage.value().tolist() == [1, 2]


def test_adding_a_pattern_in_place_keeps_the_values():
    a = ts.SparseTensor.from_dense(torch.tensor([[5.0, 2.0], [0.0, 0.0]]))
    a += ts.SparseTensor.eye(2, has_value=False)
    assert a.to_dense().tolist() == [[6, 2], [0, 1]]


def test_a_complex_column_is_not_cast_away():
    with pytest.raises(ValueError, match="complex64"):
        ts.SparseTensor.eye(2) * torch.full((2, 1), 1j)
