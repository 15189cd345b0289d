"""Results that the original gets wrong in silence."""

import pickle

import pytest
import torch
from hypothesis import given

import torch_sparse as ts
from tests.torch.torch_sparse_api.matrices import dense, example, from_entries, ids, matrices
from torch_sparse import SparseTensor

X = torch.tensor([[1.0], [10.0], [100.0], [1000.0]], dtype=torch.float64)


@pytest.mark.parametrize(
    "product", [lambda x, a: x @ a, lambda x, a: x.matmul(a), lambda x, a: torch.matmul(x, a)]
)
def test_a_compiled_dense_times_sparse_raises_as_eager_code_does(product):
    a, x = from_entries([(0, 1, 2), (1, 0, 3)], (2, 2)), torch.arange(4.0).double().view(2, 2)
    torch.compiler.reset()
    for function in (product, torch.compile(product, backend="eager")):
        with pytest.raises(TypeError):
            function(x, a)


@given(a=matrices(m=3, n=3), b=matrices(m=3, n=3))
def test_missing_values_count_as_ones(a, b):
    total = dense(a) + dense(b)
    for out in (a + b, a.clone().add_(b)):
        torch.testing.assert_close(dense(out), total)
    pairs = [each for m in (a, b) for each in (torch.stack(m.coo()[:2]), m.coo()[2])]
    index, value = ts.spadd(*pairs, 3, 3)
    torch.testing.assert_close(dense(SparseTensor.from_edge_index(index, value, (3, 3))), total)
    torch.testing.assert_close(dense(ts.cat([a, b], 1)), torch.cat([dense(a), dense(b)], 1))


def test_five_plus_a_pattern():
    five = from_entries([(0, 0, 5)], (1, 2))
    assert (five + five.set_value(None)).to_dense().tolist() == [[6, 0]]
    left, right = (SparseTensor(ids(0), None, ids(col), None, (1, 2)) for col in (0, 1))
    assert not (left + right).has_value()


def test_missing_values_take_the_default_dtype():
    a = example().set_value(None)
    torch.set_default_dtype(torch.float64)
    try:
        assert a.get_diag().dtype == (a + a).dtype() == torch.float64
        assert a.set_diag(ids(2, 3, 4)).dtype() == torch.float64
        assert a.fill_diag(0.1).get_diag().tolist() == [0.1] * 3
    finally:
        torch.set_default_dtype(torch.float32)


def test_two_entries_at_one_place():
    a = from_entries([(0, 0, 1), (0, 0, 2)], (1, 1))
    assert a.to_dense().item() == a.get_diag().item() == (a @ X[:1]).item() == 3


def test_integer_values_are_promoted_or_the_call_is_refused():
    a, half = from_entries([(0, 1, 3)], (1, 2), torch.int64), torch.tensor([[0.5]])
    assert (a * half).to_dense().tolist() == [[0, 1.5]]
    assert a.add_nnz(half[0], "coo").to_dense().tolist() == [[0, 3.5]]
    assert a.fill_diag(0.5).to_dense().tolist() == a.set_diag(half[0]).to_dense().tolist()
    assert a.fill_diag(0.5).to_dense().tolist() == [[0.5, 3]]
    assert a.fill_diag(2.0).dtype() == torch.int64
    with pytest.raises(ValueError, match=r"fits torch\.int64 in place"):
        a.mul_(half)
    assert a.storage.value().tolist() == [3]


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int8, torch.int32])
def test_sums_of_integers_do_not_wrap_around(dtype):
    most = 1 if dtype == torch.bool else torch.iinfo(dtype).max
    a = SparseTensor.from_dense(torch.full((2, 2), most).to(dtype))
    assert a.sum(0).tolist() == a.sum(1).tolist() == [2 * most] * 2


def test_columns_that_were_only_said_to_be_sorted():
    a = SparseTensor(ids(0, 0, 1), None, ids(1, 0, 0), torch.tensor([2.0, 1, 2]), is_sorted=True)
    assert a == SparseTensor.from_dense(torch.tensor([[1.0, 2], [2, 0]]))
    assert a.is_symmetric()


def test_row_and_rowptr_must_agree():
    with pytest.raises(ValueError, match="same rows"):
        SparseTensor(ids(0, 0), ids(0, 1, 2), ids(0, 1))


def by_permutation(a):
    row, col, value = (each[a.storage.csr2csc()] for each in a.coo())
    assert col.tolist() == sorted(col.tolist())
    return dense(SparseTensor(row, None, col, value, a.sparse_sizes()))


def product(a: SparseTensor, x: torch.Tensor) -> torch.Tensor:
    return ts.matmul(a, x)


EYE = torch.eye(4).double()
WAYS_TO_READ = {
    "to_dense": SparseTensor.to_dense,
    "product": lambda a: a @ EYE,
    "script": lambda a: torch.jit.script(product)(a, EYE),
    "compile": lambda a: torch.compile(product, backend="eager")(a, EYE),
    "t": lambda a: a.t().to_dense().T,
    "csr2csc": by_permutation,
    "csr tensor": lambda a: a.to_torch_sparse_csr_tensor().to_dense(),
    "csc tensor": lambda a: a.to_torch_sparse_csc_tensor().to_dense(),
    "clone": lambda a: (a.clone().t() @ EYE[:3, :3]).T,
    "pickle": lambda a: (pickle.loads(pickle.dumps(a)).t() @ EYE[:3, :3]).T,
    "cat": lambda a: (ts.cat([a, a], (0, 1)).t() @ torch.eye(6, 3).double()).T[:, :4],
}
WRITES = {
    "in place": lambda tensor: tensor,
    "numpy": torch.Tensor.numpy,
    "data": lambda tensor: tensor.data,
}


def outcomes_after(edit, a):
    """What each way of reading makes of a matrix that was edited, unless it refuses."""
    edit()
    found = []
    for read in WAYS_TO_READ.values():
        try:
            found.append(read(a.copy()).tolist())
        except (RuntimeError, torch.jit.Error) as error:
            assert "same rows" in str(error)  # noqa: PT017
    return found


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize(
    ("name", "at", "new"),
    [
        ("row", 1, 1),
        ("rowptr", 1, 1),
        ("col", 1, 3),
        ("colptr", 1, 1),
        ("csr2csc", 0, 1),
        ("csc2csr", 0, 1),
    ],
)
def test_a_write_to_a_layout_that_was_handed_out(name, at, new, write):
    a = example().fill_cache_()
    layout = getattr(a.storage, name)()
    found = outcomes_after(lambda: WRITES[write](layout).__setitem__(at, new), a)
    assert found == found[:1] * (len(found) if name.startswith("row") else len(WAYS_TO_READ))
    if name == "col":
        assert found[0][0] == [1, 0, 0, 2]
        assert a.set_value(None).sum(0).tolist() == [2, 1, 0, 2]


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("layout", ["coo", "csr"])
def test_a_write_to_the_tensors_that_were_passed_in(layout, write):
    rows, col, value = (each.clone() for each in getattr(example(), layout)())
    first = (rows, None) if layout == "coo" else (None, rows)
    a = SparseTensor(*first, col, value, (3, 4)).fill_cache_()

    def edit():
        WRITES[write](col)[1] = 3
        if layout == "coo":
            WRITES[write](rows)[1] = 1

    found = outcomes_after(edit, a)
    assert found == found[:1] * len(WAYS_TO_READ)
    assert found[0][0] == ([1, 0, 2, 0] if layout == "coo" else [1, 0, 0, 2])


@pytest.mark.parametrize("write", ["in place", "numpy"])
def test_a_sample_notices_a_write(write):
    a = example().fill_cache_()
    WRITES[write](a.storage.row())[1] = 1
    for read in (lambda: a[1:], lambda: a[ids(1)], lambda: a.sample_adj(ids(1), -1)):
        with pytest.raises(ValueError, match="same rows"):
            read()


@pytest.mark.parametrize("reduce", ["sum", "max"])
def test_a_write_in_inference_mode_between_forward_and_backward(reduce):
    with torch.inference_mode():
        a = SparseTensor(None, ids(0, 1), ids(0), torch.tensor([2.0]), (1, 2))
    x = torch.ones(2, 1, requires_grad=True)
    out = a.matmul(x, reduce)
    with torch.inference_mode():
        a.storage.value().mul_(5)
    assert torch.autograd.grad(out, x, retain_graph=True)[0].tolist() == [[2], [0]]
    with torch.inference_mode():
        a.storage.col().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.backward()
