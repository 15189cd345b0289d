import gc
import weakref

import pytest
import torch
from torch.autograd import forward_ad, gradcheck, gradgradcheck

from sparsel._ops.graph import ops
from sparsel._ops.segments import cache
from tests.torch.ops.cases import (
    DEVICE,
    FLOATS,
    PATTERNS,
    REDUCTIONS,
    assert_same,
    ids,
    pattern,
    spmm_oracle,
    tensor,
    whole_numbers,
)


def gradients(matrix, value, mat, grad, reduce):
    value, mat = value.clone().requires_grad_(), mat.clone().requires_grad_()
    out = ops.spmm(matrix.rowptr, matrix.col, value, mat, reduce)
    return torch.autograd.grad(out, (value, mat), grad)


@pytest.mark.parametrize("reduce", ["sum", "mean"])
@pytest.mark.parametrize("has_value", [False, True])
@pytest.mark.parametrize("name", PATTERNS)
def test_one_pass_gives_what_the_transposed_pattern_does(name, has_value, reduce):
    matrix = PATTERNS[name]
    for width in (0, 1, 7, 16, 17, 200):
        mat = tensor(torch.randn(matrix.n, width, dtype=torch.float64)).requires_grad_()
        value = tensor(torch.randn(matrix.entries, dtype=torch.float64)).requires_grad_()
        leaves = [mat, value] if has_value else [mat]
        out = ops.spmm(matrix.rowptr, matrix.col, value if has_value else None, mat, reduce)
        grad = tensor(torch.randn(out.shape, dtype=torch.float64))
        by_transpose = torch.autograd.grad(out, leaves, grad, create_graph=True)
        torch.testing.assert_close(torch.autograd.grad(out, leaves, grad), by_transpose)
        row, col = matrix.row.cpu(), matrix.col.cpu()
        per_entry = grad.cpu()[row] / (row.bincount()[row, None] if reduce == "mean" else 1)
        weighted = per_entry * (value.detach().cpu()[:, None] if has_value else 1)
        exact = [
            torch.zeros(mat.shape, dtype=torch.float64).index_add_(0, col, weighted),
            (per_entry * mat.detach().cpu()[col]).sum(1),
        ]
        torch.testing.assert_close([each.cpu() for each in by_transpose], exact[: len(leaves)])


def check(matrix, batch, width, dtype, reduce):
    value = whole_numbers([matrix.entries], dtype)
    mat = whole_numbers([*batch, matrix.n, width], dtype)
    grad = whole_numbers([*batch, matrix.m, width], dtype)
    row, col = matrix.row.cpu(), matrix.col.cpu()
    per_entry = grad.double().cpu()[..., row, :]
    if reduce != "sum":
        arg = spmm_oracle(matrix, value, mat, reduce)[1]
        per_entry = per_entry * (arg[..., row, :] == torch.arange(matrix.entries)[:, None])
    exact_value = torch.einsum("...ek,...ek->e", per_entry, mat.double().cpu()[..., col, :])
    exact_mat = torch.zeros(mat.shape, dtype=torch.float64)
    exact_mat.index_add_(-2, col, per_entry * value.double().cpu()[:, None])
    grad_value, grad_mat = gradients(matrix, value, mat, grad, reduce)
    assert_same(grad_value, exact_value.to(dtype))
    assert_same(grad_mat, exact_mat.to(dtype))


@pytest.mark.parametrize("reduce", ["sum", "max"])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_width(dtype, reduce):
    for width in [*range(68), 513]:
        check(PATTERNS["mixed"], [], width, dtype, reduce)
        check(PATTERNS["mixed"], [1], width, dtype, reduce)  # A batch never takes one pass.


@pytest.mark.parametrize("reduce", ["sum", "min"])
@pytest.mark.parametrize("name", PATTERNS)
def test_every_pattern(name, reduce):
    check(PATTERNS[name], [], 40, torch.float32, reduce)
    check(PATTERNS[name], [3], 5, torch.float32, reduce)


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_first_and_second_derivatives(reduce):
    matrix = pattern([2, 0, 3], 4)
    value = tensor(torch.randn(matrix.entries, dtype=torch.float64)).requires_grad_()
    mat = tensor(torch.randn(2, matrix.n, 2, dtype=torch.float64)).requires_grad_()

    def product(value, mat):
        return ops.spmm(matrix.rowptr, matrix.col, value, mat, reduce)

    assert gradcheck(product, (value, mat))
    assert gradgradcheck(product, (value, mat))


def test_an_infinity_in_the_last_columns_stays_infinite():
    mat = torch.ones(1, 11, device=DEVICE)
    mat[0, 7] = torch.inf
    ones = torch.ones_like(mat)
    assert gradients(pattern([1], 1), tensor([1.0]), mat, ones, "sum")[0].item() == torch.inf


def test_the_mean_of_more_entries_than_float16_can_count():
    mat = torch.ones(1, 1, dtype=torch.float16, device=DEVICE, requires_grad=True)
    matrix = pattern([2**17], 1)
    ops.spmm(matrix.rowptr, matrix.col, None, mat, "mean").backward()
    assert mat.grad.item() == 1


def test_forward_mode():
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(tensor([[1.0]]), tensor([[2.0]]))
        out = ops.spmm(ids([0, 1]), ids([0]), tensor([3.0]), dual, "sum")
        assert forward_ad.unpack_dual(out).tangent.item() == 6


def mat_gradient(rowptr, col, value=None):
    mat = torch.ones(3, 1, device=DEVICE, requires_grad=True)
    out, grad = ops.spmm(rowptr, col, value, mat, "sum"), tensor([[1.0], [10.0]])
    # A gradient that can be differentiated again always takes the transposed pattern.
    (by_transpose,) = torch.autograd.grad(out, mat, grad, create_graph=True)
    out.backward(grad)
    assert mat.grad.tolist() == by_transpose.tolist()
    return mat.grad.flatten().tolist()


def test_the_transposed_pattern_is_kept_until_its_columns_go():
    rowptr, col = ids([0, 1, 3]), ids([2, 0, 2])
    first = cache.transposed_pattern(rowptr, col, 3)
    is_kept = cache.transposed_pattern(rowptr, col.detach(), 3) is first
    assert is_kept
    kept = weakref.ref(cache.transposed_pattern(rowptr, col, 3).row)
    del first, col
    gc.collect()
    assert kept() is None


@pytest.mark.parametrize("writable", [lambda same: same, lambda indices: indices.data])
def test_changed_indices_and_values_are_noticed(writable):
    rowptr, col, value = ids([0, 1, 3]), ids([2, 0, 2]), tensor([1.0, 1.0, 1.0])
    assert mat_gradient(rowptr, col, value) == [10, 0, 11]
    value.data[0] = 2
    assert mat_gradient(rowptr, col, value) == [10, 0, 12]
    writable(col)[0] = 1
    assert mat_gradient(rowptr, col, value) == [10, 2, 10]
    writable(rowptr)[1] = 2
    assert mat_gradient(rowptr, col, value) == [1, 2, 10]


@pytest.mark.parametrize("changed", ["col", "rowptr"])
@pytest.mark.parametrize("reduce", ["sum", "max"])
def test_a_write_that_moves_no_counter_gives_the_right_gradient(reduce, changed):
    torch.manual_seed(0)
    n, entries = 1100, 3000

    def draw():
        ends = torch.randint(entries, [39]).sort().values.tolist()
        return {
            "rowptr": ids([0, *ends, entries]),
            "col": tensor((torch.rand(entries) ** 4 * n).long()),
        }

    def gradient(rowptr, col):
        out = ops.spmm(rowptr, col, None, mat, reduce)
        return torch.autograd.grad(out, mat, grad)[0].cpu()

    mat, grad = tensor(torch.randn(n, 40)).requires_grad_(), tensor(torch.randn(40, 40).round())
    matrix = draw()
    for _ in range(4):
        assert torch.equal(gradient(**matrix), gradient(*map(torch.clone, matrix.values())))
        matrix[changed].data.copy_(draw()[changed])


def test_slices_of_one_tensor_do_not_share_a_pattern():
    rowptr, both = ids([0, 1, 2]), ids([0, 1, 2, 2])
    for _ in range(2):
        assert mat_gradient(rowptr, both[:2]) == [1, 10, 0]
        assert mat_gradient(rowptr, both[2:]) == [0, 0, 11]


def kept_bytes():
    gc.collect()
    return sum(each.nbytes for kept in cache._KEPT.values() for each in kept.values())


@pytest.mark.parametrize("n", [40, 1_000_000])
def test_what_slices_keep_is_bounded_and_returned(n):
    before, col = kept_bytes(), ids(list(range(20)) * 100)
    slices = [col[first : first + 20] for first in range(0, 2000, 20)]
    for each in slices[:: 1 if n == 40 else 25]:
        cache.transposed_pattern(ids([0, 20]), each, n)
    assert kept_bytes() - before <= 4 * col.nbytes + 2**16
    del slices, each
    assert kept_bytes() == before
