"""The operators that rearrange entries, against NumPy."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sparsel._ops.graph import ops
from sparsel._ops.graph.diag import saved_set_diag
from tests.torch.ops.cases import (
    PATTERNS,
    assert_same,
    ids,
    pattern,
    small_patterns,
    strided,
    tensor,
)

LARGE = pattern(np.random.default_rng(0).geometric(0.1, 20_000) - 1, 30_000)
each_pattern = pytest.mark.parametrize(
    "matrix", [*PATTERNS.values(), LARGE], ids=[*PATTERNS, "large"]
)


def numpy(*tensors):
    return [each.cpu().numpy() for each in tensors]


def pointers(row, m):
    return ids(np.cumsum([0, *np.bincount(row, minlength=m)]))


def values_of_every_kind(entries):
    """Each size that kernels move themselves, and those that go by position."""
    numbers = tensor(torch.randperm(entries))
    yield from (numbers.to(dtype) for dtype in (torch.uint8, torch.bfloat16, torch.float32))
    yield from (strided(numbers), numbers > 3, numbers * 1j, torch.stack([numbers, -numbers], 1))
    yield numbers.double().requires_grad_()


def check(operator, entries, indices, source):
    """operator(value) must give `indices`, and then value[source]."""
    assert operator(None)[-1] is None
    for value in values_of_every_kind(entries):
        *actual, moved = operator(value)
        for each, expected in zip(actual, indices, strict=True):
            assert_same(each, ids(expected))
        assert_same(moved, value[ids(source)])
        assert moved.requires_grad == value.requires_grad


@each_pattern
def test_ind2ptr_and_ptr2ind(matrix):
    assert_same(ops.ind2ptr(matrix.row, matrix.m), matrix.rowptr)
    assert_same(ops.ptr2ind(matrix.rowptr, matrix.entries), matrix.row)


@given(
    st.lists(st.tuples(st.integers(-2, 3), st.integers(-(2**63), 2**63 - 1) | st.just(0))),
    st.booleans(),
)
def test_survey(pairs, presorted):
    pairs = sorted(pairs) if presorted else pairs
    row, col = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    order = (pairs == sorted(pairs)) + (pairs == sorted(set(pairs)))
    cols = [min(col, default=0), max(col, default=-1)]
    rows = [min(row, default=0), max(row, default=-1)]
    assert ops.survey(ids(row), ids(col)).tolist() == [*rows, *cols, order]
    assert ops.survey(None, ids(col)).tolist() == [0, -1, *cols, 0]


@pytest.mark.parametrize("at", [0, 1023, 1024, 24_999, 25_000, 49_998])
def test_survey_sees_one_swap_anywhere(at):
    row = ids(np.arange(50_000))
    row[[at, at + 1]] = row[[at + 1, at]]
    assert ops.survey(row, torch.zeros_like(row)).tolist() == [0, 49_999, 0, 0, 0]


def check_sorting(row, col, m, n):
    order = np.lexsort((col, row))
    check(
        lambda value: ops.sort_coo(ids(row), ids(col), value, m, n),
        len(row),
        (row[order], col[order]),
        order,
    )
    unique, counts = np.unique(np.stack([row, col]), axis=1, return_counts=True)
    expected = (*unique, np.cumsum([0, *counts]), order)
    for actual, each in zip(ops.group_coo(ids(row), ids(col), m, n), expected, strict=True):
        assert_same(actual, ids(each))


@each_pattern
@pytest.mark.parametrize("shuffled", [False, True])
def test_sort_and_group(matrix, shuffled):
    row, col = numpy(matrix.row, matrix.col)
    order = np.random.default_rng(0).permutation(len(row)) if shuffled else slice(None)
    check_sorting(row[order], col[order], matrix.m, matrix.n)


@pytest.mark.parametrize(
    "bits", [(0, 0), (0, 32), (16, 16), (16, 17), (32, 32), (32, 33), (63, 63)], ids=str
)
@pytest.mark.parametrize("entries", [20, 3000])
def test_sort_with_keys_of_any_width(bits, entries):
    rng = np.random.default_rng(0)
    m, n = (min(2**width, 2**63 - 1) for width in bits)
    row, col = (rng.choice([size - 1, *rng.integers(0, size, 40)], entries) for size in (m, n))
    check_sorting(row, col, m, n)


def test_sort_when_most_entries_share_a_row():
    rng = np.random.default_rng(0)
    row = np.where(rng.random(100_000) < 0.9, 7, rng.integers(0, 2**30, 100_000))
    col = rng.integers(0, 5000, 100_000)
    assert_same(ops.sort_order(ids(row), ids(col), 2**30, 5000), ids(np.lexsort((col, row))))


@pytest.mark.parametrize(
    ("reduce", "merged"), [("sum", 5), ("mean", 2.5), ("min", 2), ("max", 3), ("mul", 6)]
)
def test_coalesce(reduce, merged):
    row, col, value = ops.coalesce(
        ids([1, 0, 1]), ids([2, 2, 2]), tensor([2.0, 7, 3]), 2, 3, reduce
    )
    assert (row.tolist(), col.tolist(), value.tolist()) == ([0, 1], [2, 2], [7, merged])


@each_pattern
def test_transpose(matrix):
    row, col = numpy(matrix.row, matrix.col)
    order = np.argsort(col, kind="stable")
    expected = pointers(col, matrix.n), row[order]
    check(lambda value: ops.transpose(*matrix[:2], value, matrix.n), len(col), expected, order)
    assert_same(ops.transpose_order(*matrix)[2], ids(order))


@each_pattern
def test_select_rows(matrix):
    rowptr, col = numpy(matrix.rowptr, matrix.col)
    index = np.random.default_rng(0).integers(0, max(matrix.m, 1), 2 * matrix.m)
    source = np.concatenate([col[:0], *(np.arange(rowptr[i], rowptr[i + 1]) for i in index)])
    expected = np.cumsum([0, *np.diff(rowptr)[index]]), col[source]
    check(lambda value: ops.select_rows(*matrix[:2], value, ids(index)), len(col), expected, source)


@each_pattern
@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_filter_entries(matrix, share):
    row, col = numpy(matrix.row, matrix.col)
    mask = np.random.default_rng(0).random(len(col)) < share
    arguments = ids(row), ids(col)
    check(
        lambda value: ops.filter_entries(*arguments, value, tensor(mask)),
        len(col),
        (row[mask], col[mask]),
        np.flatnonzero(mask),
    )


def check_diagonal(matrix, k):
    row, col = numpy(matrix.row, matrix.col)
    new_rows = np.array([i for i in range(matrix.m) if 0 <= i + k < matrix.n], dtype=np.int64)
    off = col - row != k
    source = np.concatenate([np.flatnonzero(off), len(col) + np.arange(len(new_rows))])
    all_rows, all_cols = np.concatenate([row, new_rows]), np.concatenate([col, new_rows + k])
    source = source[np.lexsort((all_cols[source], all_rows[source]))]

    def set_diag(value):
        parts = (None, None) if value is None else (value[: len(col)], value[len(col) :])
        return ops.set_diag(matrix.rowptr, matrix.col, *parts, matrix.n, k)

    check(set_diag, len(all_cols), (pointers(all_rows[source], matrix.m), all_cols[source]), source)
    mask = ops.non_diag_mask(ids(row[off]), ids(col[off]), matrix.m, matrix.n, k)
    assert_same(mask, tensor(source < len(col)))


@each_pattern
def test_main_diagonal(matrix):
    check_diagonal(matrix, 0)


@given(small_patterns, st.integers(-10, 10) | st.sampled_from([-(2**62), 2**62]))
def test_any_diagonal(matrix, k):
    check_diagonal(matrix, k)


@given(small_patterns, st.integers(-10, 10))
def test_the_diagonal_of_saved_programs(matrix, k):
    value = tensor(torch.arange(len(matrix.col)))
    diagonal = tensor(-1 - torch.arange(ops.diagonal_length(matrix.m, matrix.n, k)))
    arguments = matrix.rowptr, matrix.col, value, diagonal, matrix.n, k
    for found, expected in zip(saved_set_diag(*arguments), ops.set_diag(*arguments), strict=True):
        assert_same(found, expected)


def test_set_diag_replaces_the_diagonal_in_unsorted_rows_too():
    rowptr, col, value = ops.set_diag(
        ids([0, 4, 4]), ids([2, 0, 1, 0]), tensor([1, 2, 3, 4]), tensor([8, 9]), 3, 0
    )
    assert rowptr.tolist() == [0, 3, 4]
    assert sorted(zip(col.tolist(), value.tolist(), strict=True)) == [
        (0, 8),
        (1, 3),
        (1, 9),
        (2, 1),
    ]
