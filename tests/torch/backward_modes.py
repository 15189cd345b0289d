"""The ways in which programs run a backward pass. Each function returns a tuple of floats."""

import torch
from torch.utils.checkpoint import checkpoint


def loss_of(outs):
    return sum(each.square().sum() for each in outs)


def plainly(function, leaves):
    loss_of(function(*leaves)).backward()


def checkpointed(function, leaves):
    checkpoint(lambda *given: loss_of(function(*given)), *leaves, use_reentrant=False).backward()


def reentrant(function, leaves):
    checkpoint(lambda *given: loss_of(function(*given)), *leaves, use_reentrant=True).backward()


def with_anomaly_detection(function, leaves):
    with torch.autograd.detect_anomaly():
        plainly(function, leaves)


def with_hooks(function, leaves):
    with torch.autograd.graph.saved_tensors_hooks(lambda each: [each.detach().clone()], list.pop):
        loss = loss_of(function(*leaves))
    loss.backward()  # `pop` fails if anything is unpacked twice.


class Absent(torch.autograd.Function):
    @staticmethod
    def forward(ctx, tensor):
        return tensor.sum()

    @staticmethod
    def backward(ctx, grad):
        return None


def without_gradient(function, leaves):
    sum(Absent.apply(each) for each in function(*leaves)).backward()


NEUTRAL_MODES = [checkpointed, reentrant, with_anomaly_detection, with_hooks]
