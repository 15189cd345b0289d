"""Inputs that other sparse libraries get wrong, each with its right answer."""

import math

import pytest
import scipy.sparse
import torch

import torch_sparse as ts
from tests.torch.torch_sparse_api.matrices import dense, entries, example, from_entries, ids
from torch_sparse import SparseTensor
from torch_sparse.matmul import spmm_max, spmm_min


def test_sparse_times_sparse_has_a_gradient():
    row = SparseTensor.from_dense(torch.tensor([[2.0, 3.0]])).requires_grad_()
    column = SparseTensor.from_dense(torch.tensor([[5.0], [7.0]])).requires_grad_()
    product = (row @ column).sum()
    product.backward()
    assert product.item() == 31
    assert row.storage.value().grad.tolist() == [5, 7]
    assert column.storage.value().grad.tolist() == [2, 3]


def test_second_derivative():
    a = SparseTensor.from_dense(torch.tensor([[3.0]]))
    x = torch.ones(1, 1, requires_grad=True)
    (first,) = torch.autograd.grad((a @ x) ** 2 + x**2, x, create_graph=True)
    assert torch.autograd.grad(first, x)[0].item() == 20


@pytest.mark.parametrize("reduce", ["min", "max"])
def test_backward_leaves_the_incoming_gradient_alone(reduce):
    a = SparseTensor(row=ids(0), col=ids(0), sparse_sizes=(2, 2))
    x = torch.ones(2, 1, requires_grad=True)
    incoming = torch.ones(2, 1)
    assert torch.autograd.grad(a.matmul(x, reduce), x, incoming)[0].tolist() == [[1], [0]]
    assert incoming.tolist() == [[1], [1]]
    assert torch.autograd.grad(a.matmul(x, reduce).sum(), x)[0].tolist() == [[1], [0]]


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
def test_backward_without_entries(reduce):
    a = from_entries([], (2, 2), torch.float32).requires_grad_()
    x = torch.ones(2, 1, requires_grad=True)
    a.matmul(x, reduce).sum().backward()
    assert x.grad.tolist() == [[0], [0]]
    assert a.storage.value().grad.shape == (0,)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_types_round_once(dtype):
    total = torch.tensor(3000.0).to(dtype)
    ones = torch.ones(3000, dtype=dtype)
    zeros = torch.zeros(3000, dtype=torch.int64)
    a = SparseTensor(row=zeros, col=torch.arange(3000), value=ones)
    index = torch.stack([zeros, torch.arange(3000)])
    scale = torch.ones(1, 1, dtype=dtype, requires_grad=True)
    sums = {
        "matmul": a @ ones[:, None],
        "matmul backward": torch.autograd.grad(a.t() @ scale, scale, ones[:, None])[0],
        "mul backward": torch.autograd.grad((a * scale).sum(), scale)[0],
        "rows": a.sum(1),
        "columns": a.t().sum(0),
        "everything": a.sum(),
        "sparse product": (a @ a.t()).storage.value(),
        "coalesce": ts.coalesce(index * 0, ones, 1, 1)[1],
        "pair": ts.spmm(index, ones, 1, 3000, ones[:, None]),
        "pair with a batch": ts.spmm(index, ones[None], 1, 3000, ones[:, None]),
    }
    assert {name: out.item() for name, out in sums.items()} == dict.fromkeys(sums, total.item())
    assert a.matmul(ones[:, None], "mean").item() == a.mean(1).item() == a.t().mean(0).item() == 1


def test_a_shape_mismatch_gives_both_shapes():
    with pytest.raises(ValueError, match=r"\[4, 4\].*\[2, 1\]"):
        SparseTensor.eye(4) @ torch.ones(2, 1)


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
def test_empty_dimensions(reduce):
    assert SparseTensor.eye(2).matmul(torch.ones(2, 0), reduce).shape == (2, 0)
    assert SparseTensor.eye(3, 0).matmul(torch.ones(0, 2), reduce).tolist() == [[0, 0]] * 3


@pytest.mark.parametrize("trust_data", [False, True])
@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("col", [-1, 2])
def test_ids_are_checked(col, is_sorted, trust_data):
    with pytest.raises(IndexError, match=f"col .*got {col}"):
        SparseTensor(ids(0), None, ids(col), None, (2, 2), is_sorted, trust_data)


def test_keys_do_not_overflow():
    index, value = ts.coalesce(torch.tensor([[2**24, 0], [0, 0]]), ids(1, 2), 2**40, 2**40)
    assert index.tolist() == [[0, 2**24], [0, 0]]
    assert value.tolist() == [2, 1]


@pytest.mark.parametrize(("product", "sign"), [(spmm_max, -1), (spmm_min, 1)])
def test_special_values(product, sign):
    a = SparseTensor(row=ids(0, 0), col=ids(0, 1))
    out, arg = product(a, torch.tensor([[sign * math.inf, 1.0], [sign * math.inf, math.nan]]))
    assert out[0, 0] == sign * math.inf
    assert out[0, 1].isnan()
    assert arg.tolist() == [[0, 1]]


def test_special_values_in_reductions():
    a = from_entries([(0, 0, -math.inf), (1, 1, 1), (1, 2, math.nan), (2, 2, 5)], (3, 3))
    for out, expected in [
        (a.max(1), [-math.inf, math.nan, 5]),
        (a.max(0), [-math.inf, 1, math.nan]),
    ]:
        torch.testing.assert_close(out, torch.tensor(expected).double(), equal_nan=True)


def test_unsorted_columns_from_other_libraries_are_sorted():
    parts = ([1.0, 2.0, 3.0], [2, 0, 1], [0, 3, 3, 3])
    from_torch = torch.sparse_csr_tensor(*parts[::-1], (3, 3), check_invariants=False)
    for a in [
        SparseTensor.from_scipy(scipy.sparse.csr_matrix(parts, (3, 3))),
        SparseTensor.from_torch_sparse_csr_tensor(from_torch),
    ]:
        assert entries(a.set_diag()) == [(0, 0, 1), (0, 1, 3), (0, 2, 1), (1, 1, 1), (2, 2, 1)]


def test_index_tensors_are_not_ignored():
    a = example()
    assert dense(a[torch.tensor([2], dtype=torch.int32)]).tolist() == [[3, 4, 0, 5]]
    assert dense(a[torch.tensor([1], dtype=torch.int32)]).tolist() == [[0, 0, 0, 0]]
    assert dense(a[torch.tensor([-1])]).tolist() == [[3, 4, 0, 5]]


def test_arithmetic_is_complete():
    a, b = example(), from_entries([(0, 0, 7), (1, 1, 9)], (3, 4))
    assert dense(a - b).tolist() == [[-6, 0, 2, 0], [0, -9, 0, 0], [3, 4, 0, 5]]
    assert dense(a * 2).tolist() == [[2, 0, 4, 0], [0, 0, 0, 0], [6, 8, 0, 10]]
    same = a
    a += b
    assert a is same
    assert dense(a).tolist() == [[8, 0, 2, 0], [0, 9, 0, 0], [3, 4, 0, 5]]
    assert ts.coalesce(torch.zeros(2, 2).long(), ids(2, 3), 1, 1, op="mul")[1].tolist() == [6]


def test_column_order_is_respected():
    a = example()  # By column, the values are 1, 3, 4, 2, 5.
    assert entries(a.index_select_nnz(ids(1, 3), "csc")) == [(0, 2, 2), (2, 0, 3)]
    assert a.mul_nnz(ids(1, 3, 4, 2, 5), "csc").storage.value().tolist() == [1, 4, 9, 16, 25]


def test_counts_follow_the_removal_of_duplicates():
    a = from_entries([(0, 0, 1), (0, 0, 2), (0, 1, 3)], (1, 2)).fill_cache_().remove_diag()
    assert (a.storage.rowcount().tolist(), a.storage.colcount().tolist()) == ([1], [0, 1])


def test_shrinking_drops_entries():
    assert entries(example().fill_cache_().sparse_resize((3, 1))) == [(0, 0, 1), (2, 0, 3)]


def test_construction_inside_compiled_code():
    def multiply(row, col, value, x):
        from_lists = SparseTensor(row=row, col=col, value=value)
        from_dense = SparseTensor.from_dense(torch.tensor([[0.0, 2.0], [3.0, 0.0]]))
        return from_lists @ x, from_dense @ x

    compiled = torch.compile(multiply, fullgraph=True)
    for out in compiled(ids(1, 0), ids(0, 1), torch.tensor([3.0, 2.0]), torch.ones(2, 1)):
        assert out.tolist() == [[2], [3]]
