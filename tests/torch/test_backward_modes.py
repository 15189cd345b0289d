"""Every differentiable graph operator, in every way of running a backward pass."""

import pytest
import torch
from torch.utils._pytree import tree_leaves

import torch_sparse as ts
from sparsel._takeover import sparse_mm
from tests.torch.backward_modes import (
    NEUTRAL_MODES,
    loss_of,
    plainly,
    with_anomaly_detection,
    with_hooks,
    without_gradient,
)
from tests.torch.torch_sparse_api.matrices import example, ids, whole_numbers

VALUE, X = example().storage.value(), whole_numbers(4, 2)
INDEX = torch.tensor([[2, 0, 2, 0, 1], [1, 3, 1, 0, 2]])
PATTERN = example().set_value(None)


def matrix(value):
    return PATTERN.set_value(value, "coo")


def on_values(operation):
    def function(value):
        out = operation(matrix(value))
        return out.storage.value() if isinstance(out, ts.SparseTensor) else out

    return function, [VALUE]


def second_derivative(function):
    def gradients(*leaves):
        with torch.enable_grad():
            leaves = [each if each.requires_grad else each.requires_grad_() for each in leaves]
            return torch.autograd.grad(function(*leaves).square().sum(), leaves, create_graph=True)

    return gradients


def product(reduce):
    return lambda value, x: matrix(value).matmul(x, reduce)


def sparse_product(left, right):
    return (matrix(left) @ matrix(right).t()).storage.value()


def torchs_product(*reduce):
    def function(value, x):
        csr = torch.sparse_csr_tensor(*PATTERN.csr()[:2], value, (3, 4))
        return torch.sparse.mm(csr, x, *reduce)

    return function


REDUCTIONS = ["sum", "mean", "min", "max"]
CASES = {
    **{f"{each} product": (product(each), [VALUE, X]) for each in REDUCTIONS},
    **{f"{each} of rows": on_values(lambda a, r=each: getattr(a, r)(1)) for each in REDUCTIONS},
    **{f"{each} of columns": on_values(lambda a, r=each: getattr(a, r)(0)) for each in REDUCTIONS},
    **{
        f"coalesce by {each}": (lambda value, r=each: ts.coalesce(INDEX, value, 3, 4, r), [VALUE])
        for each in [*REDUCTIONS, "mul"]
    },
    "sparse product": (sparse_product, [VALUE, VALUE + 1]),
    "the product's gradient": (second_derivative(product("mean")), [VALUE, X]),
    "the sparse product's gradient": (second_derivative(sparse_product), [VALUE, VALUE + 1]),
    "pair product": (lambda value, x: ts.spmm(INDEX, value, 3, 4, x), [VALUE, X]),
    "raw max": (
        lambda value, x: torch.ops.torch_sparse.spmm_max(*PATTERN.csr()[:2], value, x),
        [VALUE, X],
    ),
    "torch.sparse.mm": (lambda x: torchs_product()(VALUE, x), [X]),
    "trained CSR": (torchs_product(), [VALUE, X]),
    "trained CSR with max": (torchs_product("amax"), [VALUE, X]),
    "t": on_values(ts.t),
    "to_dense": on_values(ts.SparseTensor.to_dense),
    "set_diag": on_values(ts.set_diag),
    "get_diag": on_values(ts.get_diag),
    "rows": on_values(lambda a: a[ids(2, 0, 2)]),
    "columns": on_values(lambda a: a[:, 1:]),
    "sum of two": on_values(lambda a: a + a.t()),
    "product of two": on_values(lambda a: a * a),
    "cat": on_values(lambda a: ts.cat([a, a], 1)),
    "sample_adj": on_values(lambda a: a.sample_adj(ids(2), -1)[0]),
}


@pytest.fixture(autouse=True)
def _taken_over():
    with torch.library._scoped_library("aten", "IMPL") as library:
        sparse_mm.register(library)
        yield


def gradients(mode, function, inputs):
    def floats(*leaves):
        outs = tree_leaves(function(*leaves))
        return tuple(each for each in outs if each.is_floating_point())

    leaves = [each.detach().clone().requires_grad_() for each in inputs]
    mode(floats, leaves)
    return [each.grad for each in leaves]


def twice(function, leaves):
    half = loss_of(function(*leaves)) / 2
    half.backward(retain_graph=True)
    half.backward()


def with_spoiled_leaves(function, leaves):
    with torch.autograd.graph.saved_tensors_hooks(lambda each: each.detach().clone(), lambda x: x):
        loss = loss_of(function(*leaves))
    for leaf in leaves:
        leaf.data.fill_(7)
    loss.backward()


@pytest.mark.filterwarnings("ignore:Anomaly Detection")
@pytest.mark.parametrize("name", CASES)
def test_every_mode(name):
    expected = gradients(plainly, *CASES[name])
    assert all(each is not None for each in expected)
    modes = [*NEUTRAL_MODES, twice, with_spoiled_leaves]
    if name.startswith("trained CSR"):  # Torch cannot look for NaN in such a gradient.
        modes.remove(with_anomaly_detection)
    if name.endswith("gradient"):  # Two passes unpack its tensors, and those hooks allow one.
        modes.remove(with_hooks)
    for mode in modes:
        torch.testing.assert_close(gradients(mode, *CASES[name]), expected, msg=mode.__name__)
    assert gradients(without_gradient, *CASES[name]) == [None] * len(expected)


def test_gradcheck_of_a_csr_product():
    a = torch.tensor([[0.0, 2], [3, 0]]).double().to_sparse_csr().requires_grad_()
    x = torch.ones(2, 1, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(torch.sparse.mm, (a, x), masked=True)
