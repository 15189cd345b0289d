"""No argument may crash the process, and every error names the argument and its value."""

import contextlib
import re

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sparsel._ops.graph import ops
from tests.torch.ops.cases import DEVICE, PATTERNS, ids, tensor

ROWPTR, ROW, COL = ids([0, 1, 3]), ids([0, 1, 1]), ids([2, 0, 1])
VALUE, MAT = tensor([1.0, 2.0, 3.0]), torch.ones(3, 2, device=DEVICE)
SQUARE = ids([0, 1, 2, 3]), COL, VALUE

BAD_IDS = {
    "spmm: col[1] is -1, outside [0, 3)": lambda: ops.spmm(
        ROWPTR, ids([2, -1, 1]), None, MAT, "sum"
    ),
    "spmm: col[2] is 3, outside [0, 3)": lambda: ops.spmm(ROWPTR, ids([2, 0, 3]), None, MAT, "max"),
    "spmm: col[0] is 2, outside [0, 2)": lambda: ops.spmm(ROWPTR, COL, None, MAT[:2, :0], "sum"),
    "spmm: col[0] is 2, outside [0, 0)": lambda: ops.spmm(
        ROWPTR, ids([2, 2, 2]), None, MAT[:0], "sum"
    ),
    "ind2ptr: ind[2] is 2, outside [0, 2)": lambda: ops.ind2ptr(ids([0, 1, 2]), 2),
    "ind2ptr: ind[0] is -1, outside [0, 2)": lambda: ops.ind2ptr(ids([-1, 1]), 2),
    "sort_coo: row[0] is 2, outside [0, 2)": lambda: ops.sort_coo(COL, ROW, None, 2, 2),
    "group_coo: col[0] is 2, outside [0, 2)": lambda: ops.group_coo(ROW, COL, 2, 2),
    "transpose: col[0] is 2, outside [0, 2)": lambda: ops.transpose(ROWPTR, COL, None, 2),
    "select_rows: index[0] is 2, outside [0, 2)": lambda: ops.select_rows(ROWPTR, COL, None, COL),
    "set_diag: col[0] is 2, outside [0, 2)": lambda: ops.set_diag(ROWPTR, COL, None, None, 2, 0),
    "non_diag_mask: row[0] is 2, outside [0, 2)": lambda: ops.non_diag_mask(COL, ROW, 2, 2, 0),
    "spspmm: col_a[0] is 2, outside [0, 2)": lambda: ops.spspmm(*SQUARE, ROWPTR, COL, VALUE, 3),
    "spspmm: col_b[0] is 2, outside [0, 2)": lambda: ops.spspmm(*SQUARE, *SQUARE, 2),
}

BAD_ARGUMENTS = {
    "spmm: rowptr must run from 0 to 3, but runs from 0 to 2": lambda: ops.spmm(
        ids([0, 2]), COL, None, MAT, "sum"
    ),
    "rowptr must not decrease, but rowptr[2] is 3 after 9": lambda: ops.spmm(
        ids([0, 9, 3]), COL, None, MAT, "sum"
    ),
    "spmm: rowptr must not be empty": lambda: ops.spmm(ids([]), COL, None, MAT, "sum"),
    "col must have dtype int32 or int64, but has float32": lambda: ops.spmm(
        ROWPTR, VALUE, None, MAT, "sum"
    ),
    "col must be 1-D, but has shape [1, 3]": lambda: ops.spmm(ROWPTR, COL[None], None, MAT, "sum"),
    "value must have shape [3], but has [2]": lambda: ops.spmm(ROWPTR, COL, VALUE[:2], MAT, "sum"),
    "mat must have at least 2 dimensions, but has shape [3]": lambda: ops.spmm(
        ROWPTR, COL, None, VALUE, "sum"
    ),
    "but has bool": lambda: ops.spmm(ROWPTR, COL, None, MAT.bool(), "sum"),
    "spmm: mat must have": lambda: ops.spmm(ROWPTR, COL, None, MAT * 1j, "sum"),
    "mat is on meta": lambda: ops.spmm(ROWPTR, COL, None, MAT.to("meta"), "sum"),
    "mat must be dense": lambda: ops.spmm(ROWPTR, COL, None, MAT.to_sparse(), "sum"),
    "but is 'median'": lambda: ops.spmm(ROWPTR, COL, None, MAT, "median"),
    "reduce must be min or max": lambda: ops.spmm_with_arg(ROWPTR, COL, None, MAT, "sum"),
    "ind must not decrease, but ind[1] is 0 after 2": lambda: ops.ind2ptr(COL, 3),
    "size must not be negative, but is -1": lambda: ops.ind2ptr(ROW, -1),
    "ptr must run from 0 to 4, but runs from 0 to 3": lambda: ops.ptr2ind(ROWPTR, 4),
    "row must have shape [3], but has [2]": lambda: ops.sort_coo(ROW[:2], COL, None, 3, 3),
    "value has shape [2, 2], but there are 3 entries": lambda: ops.transpose(
        ROWPTR, COL, MAT[:2], 3
    ),
    "mask must have dtype bool, but has int64": lambda: ops.filter_entries(ROW, COL, None, ROW),
    "diagonal 0 needs 2 values": lambda: ops.set_diag(ROWPTR, COL, VALUE, VALUE, 3, 0),
}


@pytest.mark.parametrize("message", BAD_IDS)
def test_bad_ids(message):
    with pytest.raises(IndexError, match=re.escape(message)):
        BAD_IDS[message]()


@pytest.mark.parametrize("message", BAD_ARGUMENTS)
def test_bad_arguments(message):
    with pytest.raises(ValueError, match=re.escape(message)):
        BAD_ARGUMENTS[message]()


@pytest.mark.parametrize("at", [0, 1026, 20_000, -1])
def test_a_bad_id_is_found_in_any_block(at):
    matrix = PATTERNS["one huge row"]
    col = matrix.col.clone()
    col[at] = 2**40
    with pytest.raises(IndexError, match=rf"col\[{at % len(col)}\] is {2**40}"):
        ops.spmm(matrix.rowptr, col, None, torch.ones(matrix.n, 64, device=DEVICE), "sum")


@pytest.mark.parametrize("at", [1, 15, 16, 17, 49_999, 50_000, 50_001, 99_999])
@pytest.mark.parametrize("run", [3, 70_000])
def test_unsorted_ids_are_found_anywhere(at, run):
    ind = torch.arange(100_000, device=DEVICE) // run + 2
    ind[at] -= 2
    with pytest.raises(ValueError, match=rf"ind\[{at}\]"):
        ops.ind2ptr(ind, 40_000)


numbers = st.integers(-1, 4) | st.sampled_from([-(2**63), 2**31, 2**63 - 1])
vectors = st.sampled_from([ROWPTR, ROW, COL]) | st.lists(numbers, max_size=4).map(ids)


@settings(max_examples=150)
@given(vectors, vectors, vectors, st.integers(-1, 4), numbers)
def test_arbitrary_indices_give_a_result_or_an_error(a, b, c, n, k):
    for call in [
        lambda: ops.spmm(a, b, None, MAT, "min"),
        lambda: ops.ind2ptr(a, n),
        lambda: ops.ptr2ind(a, n),
        lambda: ops.coalesce(a, b, c, k, k, "sum"),
        lambda: ops.transpose(a, b, c, n),
        lambda: ops.select_rows(a, b, b, c),
        lambda: ops.spspmm(a, b, None, a, c, None, k),
    ]:
        with contextlib.suppress(IndexError, ValueError):
            call()
    assert ops.spmm(ROWPTR, COL, VALUE, MAT, "sum").tolist() == [[1, 1], [5, 5]]
