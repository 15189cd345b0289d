"""Counts past 2^31. These take about 7 GB of memory."""

import pytest
import torch

import sparsel.fbgemm  # noqa: F401
from sparsel import nn
from sparsel._ops.graph import ops

fbgemm = torch.ops.fbgemm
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


def test_padding_past_int32():
    offsets = torch.zeros(1025, dtype=torch.int32)
    offsets[-1] = 2049
    values = torch.ones(2049, 1024, dtype=torch.float16)
    dense = fbgemm.jagged_to_padded_dense(values, [offsets], [2050], -1)
    assert dense.numel() > PAST_INT32
    assert dense[-2:, -2:, -1].tolist() == [[-1, -1], [1, -1]]
    assert torch.equal(fbgemm.dense_to_jagged(dense, [offsets])[0], values)


@pytest.mark.parametrize("form", ["1D", "2D"])
def test_int32_lengths_that_add_up_past_int32(form):
    lengths = torch.tensor([[2**30], [2**30], [1022], [2]], dtype=torch.int32)
    values = torch.zeros(PAST_INT32, dtype=torch.uint8)
    values[[0, -2, -1]] = torch.tensor([1, 2, 3], dtype=torch.uint8)
    permute = getattr(fbgemm, f"permute_{form}_sparse_data")
    _, out, _ = permute(torch.tensor([3, 1, 0, 2, 3]), lengths, values)
    assert len(out) == PAST_INT32 + 2
    assert out[[0, 1, 2**30 + 2, -3, -2, -1]].tolist() == [2, 3, 1, 0, 2, 3]


def test_sums_past_int32():
    values = torch.zeros(PAST_INT32, dtype=torch.uint8)  # Sums of ones would overflow.
    values[:2] = values[2**31 : 2**31 + 6] = values[-2:] = 1
    assert fbgemm.asynchronous_complete_cumsum(values)[-3:].tolist() == [8, 9, 10]
    segments = torch.tensor([0, 2**30, 2**30 + 3], dtype=torch.int32)
    assert fbgemm.segment_sum_csr(2, segments, values).tolist() == [2, 6]


def test_a_table_past_two_to_the_31_elements():
    rows = 2**25 + 3
    tables = nn.FusedEmbeddingBags(
        [(2, 64), (rows, 64)], nn.SGD(0.5), device="meta", dtype=torch.half
    )
    tables.to_empty(device="cpu").step.zero_()
    tables.table(0)[0], tables.table(1)[-2:] = 1, 2
    out = tables(torch.tensor([[0, rows - 1]]))
    assert out.tolist() == [[1] * 64 + [2] * 64]
    out.sum().backward()
    tables.optimizer.step()
    assert tables.table(1)[-2:].tolist() == [[2] * 64, [1.5] * 64]


def test_a_table_past_two_to_the_31_rows():
    rows = 2**32 + 2
    tables = nn.FusedEmbeddingBags([(rows, 1)], nn.SGD(0.5), device="meta", dtype=torch.half)
    tables.to_empty(device="cpu").step.zero_()
    ids = torch.tensor([1, rows - 1, 2**31])
    tables.table(0)[ids] = 2
    tables(ids[[0, 1, 1], None]).sum().backward()
    tables.optimizer.step()
    assert tables.table(0)[ids].flatten().tolist() == [1.5, 1, 2]
