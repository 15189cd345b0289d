"""The ways in which programs run a backward pass. Each must give the plain one's gradients."""

import torch
from torch.utils.checkpoint import checkpoint


class _Absent(torch.autograd.Function):
    """Sends no gradient back, as a layer may that did not use its input."""

    @staticmethod
    def forward(_ctx, tensor):
        return tensor.clone()

    @staticmethod
    def backward(_ctx, _grad):
        return None


def _loss(results):
    results = results if isinstance(results, tuple | list) else [results]
    floats = [each for each in results if each is not None and each.is_floating_point()]
    return sum((each.float() * (at + 1)).square().sum() for at, each in enumerate(floats))


def _gradients(loss, leaves, **options):
    for leaf in leaves:
        leaf.grad = None
    loss.backward(**options)
    return [leaf.grad for leaf in leaves]


def plain(function, leaves):
    return _gradients(_loss(function(*leaves)), leaves)


def checkpointed(function, leaves):
    loss = checkpoint(lambda *args: _loss(function(*args)), *leaves, use_reentrant=False)
    return _gradients(loss, leaves)


def reentrant(function, leaves):
    loss = checkpoint(lambda *args: _loss(function(*args)), *leaves, use_reentrant=True)
    return _gradients(loss, leaves)


def retained(function, leaves):
    loss = _loss(function(*leaves))
    _gradients(loss, leaves, retain_graph=True)
    return _gradients(loss, leaves)


def hooked(function, leaves):
    """What was saved comes back as a copy, and the leaves' own memory holds something else."""
    with torch.autograd.graph.saved_tensors_hooks(lambda x: x.detach().clone(), lambda x: x):
        loss = _loss(function(*leaves))
    for leaf in leaves:
        (leaf.data if leaf.layout == torch.strided else leaf.data.values()).fill_(7)
    return _gradients(loss, leaves)


def detecting_anomalies(function, leaves):
    with torch.autograd.set_detect_anomaly(True):
        return plain(function, leaves)


def absent(function, leaves):
    results = function(*leaves)
    results = results if isinstance(results, tuple | list) else [results]
    used = [each for each in results if each is not None and each.requires_grad]
    return _gradients(sum(_Absent.apply(each).sum() for each in used), leaves)


MODES = [checkpointed, reentrant, retained, hooked, detecting_anomalies, absent]


def check(mode, function, inputs):
    def leaves():
        return [each.detach().clone().requires_grad_() for each in inputs]

    expected = plain(function, leaves())
    assert all(each is not None for each in expected)
    torch.testing.assert_close(
        mode(function, leaves()), [None] * len(inputs) if mode is absent else expected
    )
