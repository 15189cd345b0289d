"""Matrices for tests, and oracles that use nothing of the package but `coo()` and `sizes()`."""

import torch
from hypothesis import strategies as st

from torch_sparse import SparseTensor

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]


def ids(*numbers):
    return torch.tensor(numbers, dtype=torch.int64)


def from_entries(entries, sizes, dtype=torch.float64):
    """A matrix from (row, col, value) triples."""
    return SparseTensor(
        row=ids(*(entry[0] for entry in entries)),
        col=ids(*(entry[1] for entry in entries)),
        value=torch.tensor([entry[2] for entry in entries], dtype=dtype),
        sparse_sizes=sizes,
    )


def example(dtype=torch.float64):
    """[[1, 0, 2, 0], [0, 0, 0, 0], [3, 4, 0, 5]]: an empty row, and CSC order unlike CSR's."""
    return from_entries([(0, 0, 1), (0, 2, 2), (2, 0, 3), (2, 1, 4), (2, 3, 5)], (3, 4), dtype)


def entries(matrix):
    """(row, col, value) triples in stored order; the value is 1 where there is none."""
    row, col, value = matrix.coo()
    values = [1] * len(col) if value is None else value.tolist()
    return list(zip(row.tolist(), col.tolist(), values, strict=True))


def dense(matrix):
    """Float64, with duplicates added up."""
    out = torch.zeros(matrix.sizes(), dtype=torch.float64)
    for row, col, value in entries(matrix):
        out[row, col] += torch.tensor(value, dtype=torch.float64)
    return out


def assert_sound(matrix):
    """Entries are sorted, and every layout, cached or fresh, describes them."""
    storage, (m, n) = matrix.storage, matrix.sparse_sizes()
    places = [entry[:2] for entry in entries(matrix)]
    assert places == sorted(places)
    assert all(0 <= row < m and 0 <= col < n for row, col in places)
    for axis, size, pointer, count in [
        (0, m, storage.rowptr(), storage.rowcount()),
        (1, n, storage.colptr(), storage.colcount()),
    ]:
        counts = [sum(place[axis] == line for place in places) for line in range(size)]
        assert count.tolist() == counts
        assert pointer.tolist() == [sum(counts[:line]) for line in range(size + 1)]
    by_column = sorted(range(len(places)), key=lambda position: places[position][1])
    assert storage.csr2csc().tolist() == by_column
    assert storage.csc2csr().tolist() == [by_column.index(i) for i in range(len(places))]


def assert_matches(matrix, expected):
    assert_sound(matrix)
    torch.testing.assert_close(dense(matrix), expected.double())


sizes = st.integers(0, 6)


@st.composite
def triples(draw, m, n, duplicates=True):
    """Unsorted entries with small whole values, which every dtype adds exactly."""
    if m == 0 or n == 0:
        return []
    entry = st.tuples(st.integers(0, m - 1), st.integers(0, n - 1), st.integers(-4, 4))
    return draw(st.lists(entry, max_size=14, unique_by=None if duplicates else lambda e: e[:2]))


@st.composite
def matrices(draw, m=sizes, n=sizes, duplicates=True, patterns=True, square=False):
    """Small matrices in each state of caching, with and without values."""
    m = m if isinstance(m, int) else draw(m)
    n = m if square else n if isinstance(n, int) else draw(n)
    matrix = from_entries(draw(triples(m, n, duplicates)), (m, n))
    if patterns and draw(st.integers(0, 3)) == 0:
        matrix = matrix.set_value(None)
    state = draw(st.sampled_from(["row", "rowptr", "cached"]))
    if state == "rowptr":
        return SparseTensor(None, *matrix.csr(), sparse_sizes=(m, n), is_sorted=True)
    return matrix.fill_cache_() if state == "cached" else matrix


def whole_numbers(*shape, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(-4, 5, shape, generator=generator).double()


def as_pair(items, dtype=torch.float64):
    index = torch.stack([ids(*(item[axis] for item in items)) for axis in (0, 1)])
    return index, torch.tensor([item[2] for item in items], dtype=dtype)
