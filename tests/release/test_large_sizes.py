"""Counts past 2^31. These take about 7 GB of memory."""

import torch

from sparsel._torch import ops

PAST_INT32 = 2**31 + 1024


def test_a_segment_with_more_entries_than_int32():
    value = torch.zeros(PAST_INT32, dtype=torch.bfloat16)
    value[[0, -3, -1]] = torch.tensor([1, 2, 4], dtype=torch.bfloat16)
    ptr = torch.tensor([0, PAST_INT32 - 2, PAST_INT32])
    assert ops.segment_reduce(ptr, None, value, "sum").tolist() == [3, 4]


def test_a_result_with_more_elements_than_int32():
    rows = PAST_INT32 // 1024
    rowptr = torch.zeros(rows + 1, dtype=torch.int64)
    rowptr[-1] = 1
    out = ops.spmm(rowptr, torch.tensor([0]), None, torch.ones(1, 1024).half(), "sum")
    assert out[-2:].sum(1).tolist() == [0, 1024]
