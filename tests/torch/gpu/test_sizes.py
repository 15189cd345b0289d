"""Sizes that the shared cases, which must suit two CPU cores, do not reach."""

import pytest
import torch

from sparsel._ops.graph import ops
from tests.torch.gpu.matrices import DEVICE, assert_same, on_cpu, skewed, whole_numbers


def results(rowptr, col, value, mat, reduce):
    value, mat = value.clone().requires_grad_(), mat.clone().requires_grad_()
    out = ops.spmm(rowptr, col, value, mat, reduce)
    return out.detach(), *torch.autograd.grad(out, (value, mat), out.detach().sign())


@pytest.mark.parametrize("reduce", ["sum", "max"])
@pytest.mark.parametrize("width", [1, 7, 16, 32, 100, 256])
@pytest.mark.parametrize("rows", [3000, 30_000, 300_000])
def test_every_tiling_agrees_with_the_cpu(rows, width, reduce):
    arguments = *skewed(rows, 20_000), whole_numbers(20_000, width), reduce
    assert_same(results(*arguments), results(*on_cpu(*arguments)))


@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
def test_results_and_gradients_repeat_bit_for_bit(reduce):
    rowptr, col, value = skewed(100_000, 20_000)
    arguments = rowptr, col, torch.randn_like(value), torch.randn(20_000, 48).to(DEVICE), reduce
    first = results(*arguments)
    for _ in range(5):
        assert_same(results(*arguments), first)


@pytest.mark.parametrize("shape", [(70_000, 3, 4), (3, 70_000 * 32 + 1)], ids=["batches", "tiles"])
def test_more_than_one_grid(shape):
    rowptr, col = torch.tensor([0, 2, 2, 3]).to(DEVICE), torch.tensor([0, 2, 1]).to(DEVICE)
    arguments = rowptr, col, None, whole_numbers(*shape), "sum"
    assert_same(ops.spmm(*arguments), ops.spmm(*on_cpu(*arguments)))


def test_more_than_2_to_the_31_elements():
    rows = 2**24 + 1000
    mat = torch.empty(rows, 128, dtype=torch.bfloat16, device=DEVICE).random_(100)
    rowptr = torch.arange(rows + 1, device=DEVICE)
    out = ops.spmm(rowptr, rowptr[:-1].flip(0), None, mat, "sum")
    assert torch.equal(out, mat.flip(0))


def test_more_than_2_to_the_31_entries():
    rows, length = 2**15 + 1, 2**16
    rowptr = torch.arange(rows + 1, device=DEVICE) * length
    col = torch.zeros(rows * length, dtype=torch.int32, device=DEVICE)
    col[-5] = 1
    mat = torch.tensor([[1.0] * 4, [3.0] * 4], device=DEVICE)
    assert ops.spmm(rowptr, col, None, mat, "sum")[-2:, 0].tolist() == [length, length + 2]
    arg = ops.spmm_with_arg(rowptr, col, None, mat, "max")[1]
    assert arg[-2:, 0].tolist() == [(rows - 2) * length, len(col) - 5]
