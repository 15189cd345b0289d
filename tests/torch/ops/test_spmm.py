import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sparsel._ops.graph import ops
from tests.torch.ops.cases import (
    DEVICE,
    FLOATS,
    INTEGERS,
    PATTERNS,
    REDUCTIONS,
    assert_same,
    ids,
    misaligned,
    pattern,
    rounded,
    small_patterns,
    spmm_oracle,
    strided,
    tensor,
    whole_numbers,
)


def check(matrix, value, mat, reduce):
    exact, arg = spmm_oracle(matrix, value, mat, reduce)
    out = ops.spmm(matrix.rowptr, matrix.col, value, mat, reduce)
    if reduce == "mean" and mat.is_floating_point():
        eps = torch.finfo(mat.dtype).eps
        torch.testing.assert_close(out.cpu(), exact.to(mat.dtype), rtol=eps, atol=0, equal_nan=True)
    else:
        assert_same(out, rounded(exact, mat.dtype))
    if reduce in ("min", "max"):
        out_too, actual_arg = ops.spmm_with_arg(matrix.rowptr, matrix.col, value, mat, reduce)
        assert_same(out_too, out)
        assert_same(actual_arg, arg)


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("dtype", FLOATS + INTEGERS, ids=str)
def test_every_width(dtype, reduce):
    matrix = PATTERNS["mixed"]
    value = whole_numbers([matrix.entries], dtype)
    for width in [*range(68), 80, 96, 112, 128, 129, 513]:
        check(matrix, value, whole_numbers([matrix.n, width], dtype), reduce)


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("name", PATTERNS)
def test_every_pattern(name, reduce):
    matrix = PATTERNS[name]
    for dtype, shape in [
        (torch.float32, [matrix.n, 36]),
        (torch.bfloat16, [2, matrix.n, 8]),
        (torch.int32, [matrix.n, 1]),
    ]:
        value = None if dtype == torch.bfloat16 else whole_numbers([matrix.entries], dtype)
        check(matrix, value, whole_numbers(shape, dtype), reduce)


@given(
    matrix=small_patterns,
    batch=st.lists(st.integers(0, 3), max_size=2),
    width=st.integers(0, 20),
    dtype=st.sampled_from(FLOATS + INTEGERS),
    reduce=st.sampled_from(REDUCTIONS),
    layout=st.sampled_from([strided, misaligned]),
    index_dtype=st.sampled_from([torch.int32, torch.int64]),
)
def test_any_layout(matrix, batch, width, dtype, reduce, layout, index_dtype):
    matrix = matrix._replace(
        rowptr=layout(matrix.rowptr.to(index_dtype)), col=layout(matrix.col.to(index_dtype))
    )
    value = layout(whole_numbers([matrix.entries], dtype))
    check(matrix, value, layout(whole_numbers([*batch, matrix.n, width], dtype)), reduce)


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("width", [1, 5, 16, 70])
def test_infinities_and_nans(width, dtype, reduce):
    matrix = pattern([1, 1, 2, 3, 0, 5, 20, 2100, 1], 40)
    mat = whole_numbers([matrix.n, width], dtype)
    special = tensor([math.inf, -math.inf, math.nan], dtype)[torch.randint(3, mat.shape)]
    mat = torch.where(tensor(torch.rand(mat.shape) < 0.1), special, mat)
    mat[matrix.col[0]] = -math.inf
    mat[matrix.col[1]] = math.inf
    check(matrix, None, mat, reduce)
    check(matrix, whole_numbers([matrix.entries], dtype), mat, reduce)


@pytest.mark.parametrize("reduce", ["min", "max"])
def test_extremes_of_int64(reduce):
    low, high = -(2**63), 2**63 - 1
    out = ops.spmm(ids([0, 2, 3, 4]), ids([0, 1, 0, 1]), None, ids([[low], [high]]), reduce)
    assert out.flatten().tolist() == [low if reduce == "min" else high, low, high]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("width", [1, 4, 8, 16])
def test_half_types_convert_every_value_and_round_to_even(dtype, width):
    mat = tensor(torch.arange(-(2**15), 2**15).short().view(dtype)).view(-1, width)
    rows = torch.arange(len(mat) + 1, device=DEVICE)
    for scale in [1, 1.5, 0.3, 2**-11]:
        value = torch.full([len(mat)], scale, dtype=dtype, device=DEVICE)
        expected = (mat.float() * value.float()[:, None]).to(dtype)
        assert_same(ops.spmm(rows, rows[:-1], value, mat, "sum"), expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_products_that_round_alike_are_a_tie(dtype):
    step = torch.finfo(dtype).eps
    value, mat = tensor([1 + 2 * step, 1 + step], dtype), tensor([[1], [1 + step]], dtype)
    assert ops.spmm_with_arg(ids([0, 2]), ids([0, 1]), value, mat, "max")[1].item() == 0


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("name", ["one huge row", "skewed"])
def test_results_repeat_at_any_thread_count(name, reduce, set_threads):
    matrix = PATTERNS[name]
    value, mat = tensor(torch.randn(matrix.entries)), tensor(torch.randn(matrix.n, 33))
    results = []
    for threads in [1, 2, 5]:
        set_threads(threads)
        results.append(ops.spmm(matrix.rowptr, matrix.col, value, mat, reduce))
    exact = spmm_oracle(matrix, value, mat, reduce)[0]
    torch.testing.assert_close(results[0].double().cpu(), exact, rtol=1e-4, atol=2e-3)
    for result in results[1:]:
        assert_same(result, results[0])


@pytest.mark.parametrize("reduce", [*REDUCTIONS, "mul"])
@pytest.mark.parametrize("indexed", [False, True])
def test_segment_reduce(reduce, indexed):
    ptr, index = ids([0, 2, 2, 5]), ids([4, 0, 3, 1, 2]) if indexed else None
    value = tensor(torch.randn(5, 2, 3, dtype=torch.float64)).requires_grad_()
    function = {"mul": torch.prod, "min": torch.amin, "max": torch.amax}.get(reduce)
    function = function or getattr(torch, reduce)
    ordered = value[index] if indexed else value
    empty = torch.full_like(value[0], float(reduce == "mul"))
    expected = [function(ordered[:2], 0), empty, function(ordered[2:], 0)]
    torch.testing.assert_close(ops.segment_reduce(ptr, index, value, reduce), torch.stack(expected))
    assert torch.autograd.gradcheck(lambda v: ops.segment_reduce(ptr, index, v, reduce), value)


def test_segment_reduce_of_bools_and_complex_numbers():
    ptr = ids([0, 2, 3])
    assert ops.segment_reduce(ptr, None, tensor([True, True, False]), "sum").tolist() == [1, 0]
    assert ops.segment_reduce(ptr, None, tensor([1j, 2, 3j]), "mean").tolist() == [1 + 0.5j, 3j]
