import pytest
import scipy.sparse as sp
import torch

from benchmarks.harness.checking import agrees, save_reference


@pytest.fixture
def matches(tmp_path):
    return lambda result, expected: agrees(result, save_reference(expected, f"{tmp_path}/r"), 1e-4)


@pytest.mark.parametrize("wrong", [1.001, float("nan"), float("inf")])
def test_one_wrong_element_among_many_is_found(matches, wrong):
    expected = torch.ones(200_000)
    result = expected + 1e-5
    assert matches(result, expected)
    result[-1] = wrong
    assert not matches(result, expected)


def test_integers_are_compared_exactly_in_any_width(matches):
    assert matches(torch.tensor([2**30], dtype=torch.int32), torch.tensor([2**30]))
    assert not matches(torch.tensor([2**30 + 1]), torch.tensor([2**30]))


def test_shapes_and_the_number_of_parts_count(matches):
    ones = torch.ones(2, 2)
    assert not matches(torch.ones(2), ones)
    assert not matches((ones, None), (ones, ones))


def test_sparse_matrices_of_any_library_and_column_order_compare(matches):
    dense = torch.tensor([[1.0, 2.0], [0.0, 3.0]])
    unsorted = sp.csr_array(([2.0, 1.0, 3.0], [1, 0, 1], [0, 2, 3]))
    assert matches(dense.to_sparse_csc(), unsorted)
    assert matches(dense.bfloat16().to_sparse(), unsorted)
    assert not matches(dense.t().to_sparse(), unsorted)
