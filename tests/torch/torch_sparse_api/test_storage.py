"""Construction, layouts, sharing, shape and placement."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import torch_sparse as ts
from tests.torch.torch_sparse_api.matrices import (
    assert_matches,
    assert_sound,
    dense,
    entries,
    example,
    from_entries,
    ids,
    matrices,
    sizes,
    triples,
)
from torch_sparse import SparseStorage, SparseTensor


@given(triples(5, 4))
def test_construction_sorts_and_keeps_duplicates_in_order(items):
    a = from_entries(items, None)
    assert entries(a) == sorted(items, key=lambda item: item[:2])
    assert a.sizes() == [max((item[axis] + 1 for item in items), default=0) for axis in (0, 1)]
    assert_sound(a)


def test_sizes_may_be_partial_or_any_kind_of_integer():
    def sizes_of(given_sizes):
        return SparseTensor(row=ids(1), col=ids(2), sparse_sizes=given_sizes).sparse_sizes()

    assert sizes_of((None, 9)) == (2, 9)
    assert sizes_of([9, None]) == (9, 3)
    assert sizes_of(torch.Size([4, 5, 6])) == (4, 5)
    assert [type(size) for size in sizes_of((np.int32(4), torch.tensor(5)))] == [int, int]


def test_sorting_discards_permutations_of_the_old_order():
    storage = SparseStorage(row=ids(1, 0), col=ids(0, 1), csr2csc=ids(0, 1), csc2csr=ids(0, 1))
    assert storage.csr2csc().tolist() == storage.csc2csr().tolist() == [1, 0]


def test_is_sorted_is_believed():
    a = SparseTensor(row=ids(0, 0), col=ids(1, 0), value=ids(5, 6), is_sorted=True)
    assert entries(a) == [(0, 1, 5), (0, 0, 6)]
    assert (a @ ids(10, 1)[:, None]).item() == 65
    assert dense(a.fill_diag(2)).tolist() == [[2, 5]]


def test_strided_input():
    index = torch.tensor([[0, 1], [1, 0]]).t()
    a = SparseTensor.from_edge_index(index, torch.arange(4.0)[::2])
    assert entries(a) == [(0, 1, 0), (1, 0, 2)]
    assert all(part.is_contiguous() for part in a.coo())


def test_values_are_shared_with_the_caller_and_indices_between_matrices():
    row, col, value = ids(0, 1), ids(1, 0), torch.ones(2)
    a = SparseTensor(row=row, col=col, value=value)
    row, col, kept = a.coo()
    assert kept is value
    for b in (a.set_value(value, "coo"), a * 2, a * value[None], a.double(), a.detach(), a.copy()):
        assert b.storage.row() is row
        assert b.storage.col() is col


@pytest.mark.parametrize(
    "derive",
    [SparseTensor.copy, SparseTensor.coalesce, lambda a: a[:], lambda a: a.from_storage(a.storage)],
)
def test_results_do_not_alias_the_source(derive):
    a = example()
    derive(a).set_value_(None)
    assert a == example()


@pytest.mark.parametrize(
    "duplicate", [SparseTensor.clone, copy.deepcopy, lambda a: a.to("cpu", copy=True)]
)
def test_clones_share_nothing(duplicate):
    a = example().fill_cache_()
    b = duplicate(a)
    assert b == a
    for name, tensor in vars(a.storage).items():
        if isinstance(tensor, torch.Tensor):
            assert getattr(b.storage, name).data_ptr() != tensor.data_ptr()


def test_caches_are_lazy_and_can_be_dropped():
    a = example()
    assert (a.storage.has_rowptr(), a.storage.cached_keys()) == (False, [])
    keys = ["rowcount", "colptr", "colcount", "csr2csc", "csc2csr"]
    assert a.fill_cache_().storage.cached_keys() == a.t().storage.cached_keys() == keys
    assert a.clear_cache_().storage.num_cached_keys() == 0
    assert a.storage.has_rowptr()
    assert not a.t().storage.has_row()


@given(matrices())
def test_transpose_and_csc(a):
    by_column = sorted(((c, r, v) for r, c, v in entries(a)), key=lambda item: item[0])
    assert entries(SparseTensor(None, *a.csc(), sparse_sizes=a.sizes()[::-1])) == by_column
    assert entries(ts.t(a)) == by_column
    assert_matches(a.t(), dense(a).t())


def test_values_in_column_order():
    a = example().set_value(ids(10, 20, 30, 40, 50), layout="csc")
    assert a.storage.value().tolist() == [10, 40, 20, 30, 50]
    with pytest.warns(UserWarning, match="`layout` argument unset"):
        assert a.set_value_(ids(1, 2, 3, 4, 5)) == example()


@given(matrices(), sizes, sizes)
def test_sparse_resize(a, m, n):
    b = a.sparse_resize((m, n))
    assert b.sizes() == [m, n]
    assert entries(b) == [item for item in entries(a) if item[0] < m and item[1] < n]
    assert_sound(b)


@given(matrices(), st.integers(1, 12))
def test_sparse_reshape(a, size):
    if dense(a).numel() % size != 0:
        with pytest.raises(ValueError, match=f"got -1 and {size}"):
            a.sparse_reshape(-1, size)
    else:
        assert_matches(a.sparse_reshape(-1, size), dense(a).reshape(dense(a).numel() // size, size))
        assert_matches(a.sparse_reshape(size, -1), dense(a).reshape(size, dense(a).numel() // size))


@given(sizes, sizes, st.booleans())
def test_eye(m, n, fill_cache):
    a = SparseTensor.eye(m, n, dtype=torch.int32, fill_cache=fill_cache)
    assert (a.dtype(), a.storage.num_cached_keys()) == (torch.int32, 5 * fill_cache)
    assert_matches(a, torch.eye(m, n))
    assert_matches(SparseTensor.from_edge_index(*ts.eye(m)), torch.eye(m))


def test_statistics():
    a = example()
    assert (a.nnz(), a.dim(), a.size(-1), a.sparse_size(0), a.is_quadratic()) == (5, 2, 4, 3, False)
    assert (a.density(), a.sparsity()) == (5 / 12, 1 - 5 / 12)
    assert (a.avg_row_length(), a.avg_col_length()) == (5 / 3, 5 / 4)
    assert (a.bandwidth(), a.bandwidth_proportion(1)) == (2, 3 / 5)
    assert a.avg_bandwidth() == pytest.approx(6 / 5)
    wide = a.set_value(torch.ones(5, 2, 3), "coo")
    assert (wide.sizes(), wide.dim(), wide.numel()) == ([3, 4, 2, 3], 4, 30)
    empty = SparseTensor.from_storage(SparseStorage.empty())
    assert (empty.density(), empty.avg_row_length(), empty.bandwidth()) == (0, 0, 0)


def test_equality():
    a = example()
    assert a == example(torch.int64) == a.t().t()
    moved = from_entries([(1 if r == 0 else r, c, v) for r, c, v in entries(a)], (3, 4))
    for other in (a * 2, a.set_value(None), a.sparse_resize((3, 5)), moved, dense(a), None):
        assert a != other
    with pytest.raises(TypeError, match="unhashable"):
        hash(a)


def test_repr():
    assert repr(example(torch.float32)) == (
        "SparseTensor(row=tensor([0, 0, 2, 2, 2]),\n"
        "             col=tensor([0, 2, 0, 1, 3]),\n"
        "             val=tensor([1., 2., 3., 4., 5.]),\n"
        "             size=(3, 4), nnz=5, density=41.67%)"
    )


@pytest.mark.parametrize(
    "cast", ["bfloat16", "half", "float", "double", "bool", "byte", "char", "short", "int", "long"]
)
def test_casts(cast):
    a, like = example(), getattr(torch.ones(1), cast)()
    for b in (getattr(a, cast)(), a.to(like), a.to("cpu", like.dtype), a.type_as(like)):
        assert (b.dtype(), b.is_floating_point()) == (like.dtype, like.is_floating_point())
    assert getattr(a.set_value(None), cast)().dtype() == torch.float32


def test_every_tensor_moves():
    a = example().fill_cache_()
    assert a.cpu() is a.to("cpu", torch.float64) is a
    for b in (a.to("meta"), a.device_as(torch.empty(0, device="meta"))):
        moved = [x.device.type for x in vars(b.storage).values() if isinstance(x, torch.Tensor)]
        assert moved == ["meta"] * 9
    assert [a.is_cuda(), a.is_pinned(), a.is_shared()] == [False] * 3
    assert a.share_memory_().is_shared()


def test_requires_grad_and_detach():
    a = example().set_value(None).requires_grad_(dtype=torch.float64)
    assert (a.requires_grad(), a.dtype(), a.storage.value().tolist()) == (
        True,
        torch.float64,
        [1] * 5,
    )
    assert not a.detach().requires_grad()
    assert not a[1:].detach_().requires_grad()
    assert a.requires_grad()
    assert not a.detach_().requires_grad()
