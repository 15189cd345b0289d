"""To and from dense tensors, torch's sparse layouts, SciPy and pickles."""

import io
import pickle
from pathlib import Path

import pytest
import scipy.sparse
import torch
from hypothesis import given, settings

import torch_sparse as ts
from tests.torch.torch_sparse_api.matrices import (
    assert_matches,
    dense,
    entries,
    example,
    matrices,
    whole_numbers,
)
from torch_sparse import SparseStorage, SparseTensor

PICKLES = Path(__file__).with_name("pickles")


@pytest.mark.parametrize("shape", [(4, 5), (0, 3), (3, 4, 2), (2, 3, 2, 2)])
def test_dense_round_trip(shape):
    x = whole_numbers(*shape).relu().transpose(0, 1)
    a = SparseTensor.from_dense(x)
    assert_matches(a, x)
    assert all(torch.tensor(value).any() for _, _, value in entries(a))
    assert torch.equal(a.to_dense(), x)
    assert SparseTensor.from_dense(x, has_value=False) == a.set_value(None)


@given(matrices(duplicates=False))
@settings(max_examples=40)
def test_torch_layouts(a):
    coo, csr = a.to_torch_sparse_coo_tensor(), a.to_torch_sparse_csr_tensor()
    for converted in (coo, csr, a.to_torch_sparse_csc_tensor()):
        torch.testing.assert_close(converted.to_dense(), dense(a).to(a.dtype()))
    assert SparseTensor.from_torch_sparse_coo_tensor(coo, a.has_value()) == a
    assert SparseTensor.from_torch_sparse_csr_tensor(csr, a.has_value()) == a
    again = ts.to_torch_sparse(*ts.from_torch_sparse(coo), *a.sizes())
    assert torch.equal(again.to_dense(), coo.to_dense())


def test_torch_layouts_with_features():
    a = example().set_value(whole_numbers(5, 2), "coo")
    assert SparseTensor.from_torch_sparse_coo_tensor(a.to_torch_sparse_coo_tensor()) == a
    assert SparseTensor.from_torch_sparse_csr_tensor(a.to_torch_sparse_csr_tensor()) == a


@pytest.mark.parametrize("layout", ["coo", "csr", "csc"])
@given(a=matrices())
@settings(max_examples=20)
def test_scipy(layout, a):
    converted = a.to_scipy(layout)
    assert converted.format == layout
    assert converted.toarray().tolist() == dense(a).tolist()
    assert_matches(SparseTensor.from_scipy(converted), dense(a))
    assert (
        ts.to_scipy(*ts.from_scipy(converted), *a.sizes()).toarray().tolist() == dense(a).tolist()
    )


@pytest.mark.parametrize("kind", ["csr_array", "lil_matrix", "dok_array", "bsr_matrix"])
def test_other_scipy_types(kind):
    expected = dense(example())
    assert_matches(SparseTensor.from_scipy(getattr(scipy.sparse, kind)(expected.numpy())), expected)


def test_dtype_is_that_of_the_stand_in_ones():
    pattern = example().set_value(None)
    assert pattern.to_dense(torch.int32).dtype == torch.int32
    assert pattern.to_torch_sparse_csc_tensor(torch.int32).dtype == torch.int32
    assert pattern.to_scipy("csr", torch.int32).dtype == "int32"
    assert example().to_dense(torch.int32).dtype == torch.float64


def test_pickles_written_by_the_original():
    with torch.serialization.safe_globals([SparseTensor, SparseStorage]):
        saved = torch.load(PICKLES / "original.pt", weights_only=True)
    x = whole_numbers(4, 2)
    assert saved["plain"] == saved["cached"] == example()
    assert saved["cached"].storage.num_cached_keys() == 5
    assert saved["pattern"] == example().set_value(None)
    for a in saved.values():
        assert vars(a.storage).keys() == vars(example().storage).keys()
        torch.testing.assert_close(a @ x, dense(a) @ x)
        assert_matches(a.t(), dense(a).t())


def test_our_pickles_hold_what_the_original_reads():
    a = example()
    x = torch.ones(4, 1, dtype=torch.float64, requires_grad=True)
    (a @ x).sum().backward()
    assert pickle.loads(pickle.dumps(a)) == a
    file = io.BytesIO()
    torch.save(a, file)
    file.seek(0)
    assert sorted(torch.serialization.get_unsafe_globals_in_checkpoint(file)) in (
        ["torch_sparse.storage.SparseStorage", "torch_sparse.tensor.SparseTensor"],
        [],  # Importing PyG marks both as safe.
    )
    assert list(vars(a)) == ["storage"]
