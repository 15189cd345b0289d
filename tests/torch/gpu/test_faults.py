"""A bad index is skipped and recorded, and a later call raises."""

import pytest
import torch

from sparsel._ops.graph import ops
from tests.torch.gpu.matrices import DEVICE, assert_same, skewed, whole_numbers


def next_call():
    torch.get_device_module(DEVICE).synchronize()
    return ops.ind2ptr(torch.tensor([1], device=DEVICE), 2).tolist()


def test_a_bad_id_is_skipped_and_the_next_call_raises_once():
    (rowptr, col, value), mat = skewed(), whole_numbers(2500, 32)
    bad = col.clone()
    bad[700::3] = 2500
    out = ops.spmm(rowptr, bad, value, mat, "sum")
    with pytest.raises(IndexError, match=r"earlier call of spmm.*col\[700\] is 2500, outside"):
        next_call()
    assert next_call() == [0, 0, 1]
    assert_same(out, ops.spmm(rowptr, col, value * (bad == col), mat, "sum"))


def test_a_call_that_waits_for_a_size_raises_at_once():
    rowptr, col, value = skewed()
    with pytest.raises(IndexError, match=r"^select_rows: index\[0\] is -1, outside"):
        ops.select_rows(rowptr, col, value, torch.tensor([-1], device=DEVICE))
    assert next_call() == [0, 0, 1]
