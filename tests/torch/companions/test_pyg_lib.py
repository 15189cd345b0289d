import itertools
import pickle

import numpy as np
import pytest
import torch
from scipy.interpolate import BSpline
from torch.testing import assert_close

from pyg_lib import ops


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_softmax_csr(dtype):
    x = torch.randn(6, 3).to(dtype).T.requires_grad_()
    ptr, grad = torch.tensor([1, 3, 3, 6], dtype=torch.int32), torch.randn(3, 6).to(dtype)
    expected = torch.cat([x[:, :1] * 0, x[:, 1:3].softmax(1), x[:, 3:].softmax(1)], 1)
    out, loose = (
        ops.softmax_csr(x, ptr, -1),
        {"atol": 0.02, "rtol": 0} if dtype.itemsize == 2 else {},
    )
    assert_close(out, expected)
    (gradient,) = torch.autograd.grad(expected, x, grad)
    assert_close(torch.autograd.grad(out, x, grad)[0], gradient, **loose)
    assert_close(torch.ops.pyg.softmax_csr_backward(out, grad, ptr, 1), gradient, **loose)


@pytest.mark.parametrize(("lowest", "highest"), [(-50, 50), (0, 900), (0, 2**40)])
def test_index_sort_ignores_a_wrong_hint(lowest, highest):
    keys = torch.randint(lowest, highest, [50_000])
    assert_close(ops.index_sort(keys, 10), tuple(keys.sort(stable=True)))


def test_out_differs_from_torch_scatters():
    src, ptr, index = torch.tensor([1.0, 3]), torch.tensor([0, 2, 2]), torch.tensor([0, 0])
    assert ops.segment_sum_csr(src, ptr, torch.full([2], 5.0)).tolist() == [9, 5]
    assert ops.segment_min_csr(src, ptr, torch.zeros(2))[1].tolist() == [2, 2]
    assert ops.segment_mean_csr(src, ptr, torch.full([2], 5.0)).tolist() == [2, 0]
    assert ops.segment_mean_coo(src, index, torch.full([2], 5.0)).tolist() == [2, 5]
    assert_close(
        ops.scatter_logsumexp(src, index, 0, torch.full([2], 5.0)),
        torch.tensor([src.logsumexp(0), 5]),
    )


def test_products():
    x, weights, biases = torch.randn(5, 3), torch.randn(2, 3, 4), torch.randn(2, 4)
    expected = [x[:2] @ weights[0] + biases[0], x[2:] @ weights[1] + biases[1]]
    assert_close(ops.grouped_matmul([x[:2], x[2:]], list(weights), list(biases)), expected)
    assert_close(
        ops.segment_matmul(x, torch.tensor([0, 2, 5]), weights, biases), torch.cat(expected)
    )
    index = torch.tensor([4, 0])
    assert_close(ops.sampled_div(x, x[:2], index), x[index] / x[:2])
    with pytest.raises(IndexError, match=r"sampled_op: index\[0\] is 4"):
        ops.sampled_add(x[:2], x[:2], None, index)


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_splines_against_scipy(degree):
    pseudo = torch.cat([torch.rand(9, 2, dtype=torch.float64), torch.eye(2)])
    sizes, is_open = [5, 4], [1, 0]
    bump = BSpline.basis_element(np.arange(degree + 2), extrapolate=False)
    axes = np.zeros((2, len(pseudo), 5))
    for axis, knot in itertools.product(range(2), range(8)):
        places = pseudo[:, axis].numpy() * (sizes[axis] - degree * is_open[axis])
        axes[axis, :, knot % sizes[axis]] += np.nan_to_num(bump(places - knot + degree))
    dense = torch.tensor(axes[1, :, :4, None] * axes[0, :, None]).flatten(1)
    spline = torch.tensor(sizes), torch.tensor(is_open, dtype=torch.uint8), degree
    basis, index = ops.spline_basis(pseudo.requires_grad_(), *spline)
    assert_close(torch.zeros_like(dense).scatter_add(1, index, basis), dense)

    x, weight = (
        torch.randn(shape, dtype=torch.float64).requires_grad_() for shape in ([11, 3], [20, 3, 2])
    )
    out, grad, raw = (
        ops.spline_weighting(x, weight, basis, index),
        torch.randn(11, 2).double(),
        torch.ops.pyg,
    )
    expected = torch.einsum("es,ei,esio->eo", basis, x, weight[index])
    assert_close(out, expected)
    gradients = torch.autograd.grad(expected, (x, weight, basis, pseudo), grad, retain_graph=True)
    assert_close(torch.autograd.grad(out, (x, weight, basis, pseudo), grad), gradients)
    by_raw_operators = (
        raw.spline_weighting_backward_x(grad, weight, basis, index),
        raw.spline_weighting_backward_weight(grad, x, basis, index, 20),
        raw.spline_weighting_backward_basis(grad, x, weight, index),
        raw.spline_basis_backward(gradients[2], pseudo, *spline),
    )
    assert_close(by_raw_operators, gradients)
    with pytest.raises(IndexError, match=r"weight_index\[\d+\] is \d+, outside \[0, 3\)"):
        ops.spline_weighting(x, weight[:3], basis, index)


def test_the_hash_map():
    table = pickle.loads(pickle.dumps(torch.classes.pyg.CPUHashMap(torch.tensor([30, -4, 10]), -1)))
    assert table.get(torch.tensor([10, 99, -4, 0])).tolist() == [2, -1, 1, -1]
    assert (table.keys().tolist(), table.size()) == ([30, -4, 10], 3)
    with pytest.raises(ValueError, match="duplicates"):
        torch.classes.pyg.CPUHashMap(torch.tensor([1, 1]), -1)
