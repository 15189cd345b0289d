"""Modes in which `requires_grad` misleads, or whose tensors must not outlive them."""

import pytest
import torch
from torch_geometric.nn import GCNConv

from torch_sparse import SparseTensor

INDEX = torch.tensor([[2, 0, 1, 0], [0, 1, 1, 0]])
VALUE = torch.tensor([4.0, 2.0, 3.0, 1.0])
X = torch.tensor([[1.0, -2.0], [3.0, 5.0], [7.0, 4.0]])


def matrix(value=VALUE):
    return SparseTensor.from_edge_index(INDEX, value, (3, 3))


def loss(value, x, reduce="sum"):
    a = matrix(value)
    return a.t().matmul(x, reduce).square().sum() + a.sum(1).square().sum()


def gradients(function, *inputs):
    leaves = [each.clone().requires_grad_() for each in inputs]
    return torch.autograd.grad(function(*leaves).sum(), leaves)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
def test_vmap_keeps_gradients(reduce):
    values, xs = torch.stack([VALUE, -VALUE]), torch.stack([X, X + 1])
    mapped = torch.vmap(lambda value, x: loss(value, x, reduce))
    expected = gradients(lambda vs, xs: sum(map(loss, vs, xs, [reduce] * 2)), values, xs)
    torch.testing.assert_close(gradients(mapped, values, xs), expected)


@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
def test_func_grad_and_jvp(reduce):
    expected = gradients(lambda value, x: loss(value, x, reduce), VALUE, X)
    torch.testing.assert_close(torch.func.grad(loss, (0, 1))(VALUE, X, reduce), expected)
    _, slope = torch.func.jvp(lambda value: loss(value, X, reduce), (VALUE,), (torch.ones(4),))
    torch.testing.assert_close(slope, expected[0].sum())


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_a_trace_made_without_gradients_has_them():
    traced = torch.jit.trace(lambda value, x: loss(value, x), (VALUE, X))
    torch.testing.assert_close(gradients(traced, VALUE, X), gradients(loss, VALUE, X))


def test_export_leaves_the_model_usable():
    class Model(torch.nn.Module):
        a = matrix()

        def forward(self, x):
            return self.a @ x

    model = Model()
    exported = torch.export.export(model, (X,)).module()
    assert model(X).tolist() == exported(X).tolist() == (matrix().to_dense() @ X).tolist()


def test_a_layer_cached_under_inference_mode_trains():
    layer, fresh = GCNConv(2, 2, cached=True), GCNConv(2, 2)
    fresh.load_state_dict(layer.state_dict())
    with torch.inference_mode():
        layer(X, matrix())
    actual, expected = (gradients(lambda x, f=f: f(x, matrix()), X) for f in (layer, fresh))
    torch.testing.assert_close(actual, expected)
