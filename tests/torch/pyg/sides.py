"""Runs a function on PyG's own code and on ours, however small its graph."""

import contextlib
import sys

import pytest
import torch
import torch_geometric  # noqa: F401
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves, tree_map_only

from sparsel._takeover import pyg_edges
from sparsel._takeover.pyg_messages import consumers


@contextlib.contextmanager
def served_from(size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(consumers, "FEWEST_ELEMENTS", size)
        patch.setattr(pyg_edges, "FEWEST_EDGES", size)
        yield


def ours():
    return served_from(0)


def pygs():
    return served_from(sys.maxsize)


def outcome(function):
    torch.manual_seed(0)
    result = function()
    assert all(type(each).__name__ != "Deferred" for each in tree_leaves(result))
    return tree_map_only(torch.Tensor, torch.Tensor.detach, result), torch.rand(1)


def check_both(function, **tolerances):
    """Also that both draw the same random numbers."""
    with pygs():
        expected = outcome(function)
    with ours():
        actual = outcome(function)
    assert_close(actual, expected, equal_nan=True, **tolerances)
    return actual[0]


def with_gradients(out, leaves, **options):
    floats = [each for each in tree_leaves(out) if torch.is_tensor(each) and each.requires_grad]
    leaves = [leaf for leaf in leaves if leaf.requires_grad]
    loss = sum((each * torch.arange(each.numel()).view_as(each).cos()).sum() for each in floats)
    grads = torch.autograd.grad(loss, leaves, materialize_grads=True, **options) if floats else ()
    return out, grads


def random_edges(sources, targets, count):
    """With loops and duplicates. No edge leads to node 0."""
    return torch.stack([torch.randint(sources, [count]), torch.randint(1, targets, [count])])
