"""Watches the gradient of one module's tables, from its arrival to the step that consumes it."""

import itertools
import threading
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from sparsel._ops.tables.arguments import Tables
from sparsel._ops.tables.described import Described

from ._gradient import BatchGradient, Lookup, Progress

ledgers: "weakref.WeakValueDictionary[int, Ledger]" = weakref.WeakValueDictionary()
_keys = itertools.count()


class Ledger:
    """The weight's hooks hold it, so it holds neither the weight nor the module."""

    def __init__(self) -> None:
        self.key = next(_keys)
        self.progress = Progress()
        self.blank: BatchGradient
        self.is_replicated = False  # Whether the ranks are to exchange the next gradients.
        self._arriving: set[int] = set()  # The threads in which autograd is storing a gradient.
        self._expected: dict[int, list[Lookup]] = {}
        self._handles: list[torch.utils.hooks.RemovableHandle] = []
        ledgers[self.key] = self

    def watch(self, weight: Tensor, tables: Tables, pooling: int) -> None:
        self.blank = BatchGradient(tables, pooling, [])
        self.blank.progress = self.progress
        for handle in self._handles:
            handle.remove()
        if weight.is_inference():
            return
        is_trained = weight.requires_grad
        weight.requires_grad_(True)
        self._handles = [
            weight.register_hook(_unsaved(self._arrive)),
            weight.register_post_accumulate_grad_hook(_unsaved(self._arrived)),
        ]
        weight.requires_grad_(is_trained)

    def expect(self, lookup: Lookup) -> None:
        """From a compiled graph. The backward pass may turn out not to want it."""
        task = torch._C._current_graph_task_id()
        self._expected.setdefault(task, []).append(lookup)
        after_backward(lambda: self._expected.pop(task, None))

    def pending(self, weight: Tensor) -> BatchGradient | None:
        grad = weight.grad
        if grad is None:
            return None
        if isinstance(grad, Described) and isinstance(grad.gradient, BatchGradient):
            gradient = grad.gradient
            return gradient if gradient.parts or gradient.dense is not None else None
        gradient = self.blank.another([])
        gradient.dense = grad.detach().to_dense()
        weight.grad = Described.of(gradient)
        return gradient

    def consume(self, weight: Tensor, gradient: BatchGradient) -> None:
        """Under the lock."""
        self.progress.has_stepped, self.progress.is_waiting = True, False
        self.is_replicated = False
        self._arriving.discard(threading.get_ident())
        if self._arriving:  # Autograd is adding to this very tensor.
            gradient.parts, gradient.dense, gradient.unscaled_by = [], None, None
        else:
            drop_gradient(weight)

    def _arrive(self, grad: Tensor | None) -> Tensor | None:
        with self.progress.lock:
            self._arriving.add(threading.get_ident())
        expected = self._expected.pop(torch._C._current_graph_task_id(), [])
        if isinstance(grad, Described) and isinstance(grad.gradient, BatchGradient):
            grad.gradient.progress = self.progress
        if grad is None or (not expected and (type(grad) is not Tensor or grad.requires_grad)):
            return None
        gradient = self.blank.another(expected)
        if isinstance(grad, Described):
            gradient.absorb(grad.gradient)
        elif not expected or grad.stride() != (0,):
            gradient.absorb(grad.to_dense())
        return Described.of(gradient)

    def _arrived(self, weight: Tensor) -> None:
        self._arriving.discard(threading.get_ident())
        self.progress.is_waiting = not self.progress.has_stepped and weight.grad is not None


def drop_gradient(weight: Tensor) -> None:
    """Torch frees a gradient without the GIL and then forgets it, so a thread could read it."""
    _outlives_the_assignment = weight.grad
    weight.grad = None


def _unsaved(method: Callable[..., Tensor | None]) -> Callable[..., Tensor | None]:
    return torch.utils.hooks.unserializable_hook(lambda tensor: method(tensor))


def after_backward(callback: Callable[[], Any]) -> None:
    torch.autograd.Variable._execution_engine.queue_callback(callback)
