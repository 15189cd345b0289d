"""A card refuses what the CPU refuses, in the same words."""

import contextlib
import re

import pytest
import torch

from sparsel._ops.graph import ops
from tests.torch.gpu.matrices import on_cpu, skewed, whole_numbers

RAW = torch.ops.sparsel


def calls(rowptr, row, col, arg, value, mat):
    n, matrix = len(mat), (rowptr, col, value)
    return [
        (RAW.spmm, *matrix, None, mat, 1),
        (RAW.spmm, *matrix, row, mat[:, :3], 0),
        (RAW.spmm, rowptr, None, None, None, value[:, None], 2),
        (RAW.spmm_with_arg, *matrix, mat, 3),
        (RAW.sddmm, rowptr, col, mat, mat),
        (RAW.extreme_value_grad, col, arg, mat, mat),
        (RAW.extreme_mat_grad, col, value, arg, mat, n),
        (RAW.ind2ptr, row, n),
        (RAW.ptr2ind, rowptr, len(col)),
        (RAW.sort_coo, row, col, value, False, n, n),
        (RAW.group_coo, row, col, None, True, 2**39, 2**39),
        (RAW.transpose, *matrix, False, n, True),
        (RAW.select_rows, *matrix, False, row),
        (RAW.set_diag, rowptr, col, None, True, n, 0),
        (RAW.non_diag_mask, row, col, n, n, 0),
        (RAW.spspmm, *matrix, *matrix, n),
        (RAW.spspmm_sampled, rowptr, col, *matrix, *matrix, n),
    ]


@pytest.mark.parametrize("junk", [-1, 2**40, -(2**63), 2**63 - 1])
@pytest.mark.parametrize("spoiled", ["rowptr", "row", "col", "arg"])
def test_junk_raises_what_it_does_on_the_cpu(spoiled, junk, monkeypatch):
    """Under compute-sanitizer, this also shows that no kernel follows it."""
    monkeypatch.setenv("SPARSEL_SYNC_CHECKS", "1")
    (rowptr, col, value), mat = skewed(400, 400), whole_numbers(400, 8)
    arg = ops.spmm_with_arg(rowptr, col, value, mat, "max")[1]
    indices = {"rowptr": rowptr, "row": ops.ptr2ind(rowptr, len(col)), "col": col, "arg": arg}
    indices[spoiled].view(-1)[21::37] = junk
    refused = 0
    for operator, *arguments in calls(*indices.values(), value, mat):
        expectation = contextlib.nullcontext()
        try:
            operator(*on_cpu(*arguments))
        except (IndexError, ValueError) as error:
            expectation = pytest.raises(type(error), match=re.escape(str(error)))
            refused += 1
        with expectation:
            operator(*arguments)
    assert refused > 0


def test_a_tensor_on_the_host_is_refused():
    (rowptr, col, value), mat = skewed(), whole_numbers(2500, 4)
    with pytest.raises(ValueError, match="mat is on cpu"):
        ops.spmm(rowptr, col, value, mat.cpu(), "sum")
    with pytest.raises(ValueError, match=r"col is on (cuda:|device )0"):
        ops.spmm(rowptr.cpu(), col, value, mat, "sum")
