import pytest
import torch

from sparsel._ops.segments import products
from sparsel._ops.segments.products import segment_matmul
from tests.torch.ops.cases import assert_same, ids, strided, tensor, whole_numbers

PTR = [0, 0, 1, 10, 150]


def by_rows(left, right):
    owners = torch.arange(len(PTR) - 1).repeat_interleave(torch.tensor(PTR).diff())
    return (left.unsqueeze(1) @ right[owners]).squeeze(1)


@pytest.mark.parametrize("uses_blas", [False, True])
@pytest.mark.parametrize(("depth", "width"), [(0, 3), (3, 0), (1, 1), (13, 67), (130, 5)])
def test_products_and_gradients_are_exact(depth, width, uses_blas, monkeypatch):
    if uses_blas:
        monkeypatch.setattr(products, "_SMALL_MATRIX", 0)
        monkeypatch.setattr(products, "_WORTH_A_CALL", 0)
    shapes = [150, depth], [4, depth, width], [150, width]
    left, right, grad = (strided(whole_numbers(shape, torch.float32)) for shape in shapes)
    ours = [each.detach().requires_grad_() for each in (left, right)]
    theirs = [each.cpu().clone().requires_grad_() for each in (left, right)]
    out, expected = segment_matmul(ids(PTR), *ours), by_rows(*theirs)
    assert_same(out, expected)
    gradients = (
        torch.autograd.grad(out, ours, grad),
        torch.autograd.grad(expected, theirs, grad.cpu()),
    )
    for actual, right_one in zip(*gradients, strict=True):
        assert_same(actual, right_one)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
def test_other_dtypes(dtype):
    left, right = whole_numbers([150, 4], dtype), whole_numbers([4, 4, 3], dtype)
    assert_same(segment_matmul(ids(PTR), left, right), by_rows(left.cpu(), right.cpu()))


def test_second_derivatives():
    given = [
        tensor(torch.randn(shape, dtype=torch.float64)).requires_grad_()
        for shape in ([4, 2], [2, 2, 3])
    ]
    assert torch.autograd.gradgradcheck(
        lambda *both: segment_matmul(ids([0, 1, 4]), *both), given, fast_mode=True
    )


def test_errors():
    left, right = tensor(torch.ones(3, 2)), tensor(torch.ones(2, 2, 2))
    with pytest.raises(ValueError, match="ptr must run from 0 to 3"):
        segment_matmul(ids([0, 1, 4]), left, right)
    with pytest.raises(ValueError, match=r"right must have shape \[1, 2, 2\]"):
        segment_matmul(ids([0, 3]), left, right)
