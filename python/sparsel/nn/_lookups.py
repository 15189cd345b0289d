"""The three things that the backward pass of a lookup may do for fused tables."""

import contextlib
import itertools
import signal
import threading
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from sparsel._ops import schemas
from sparsel._ops.autograd import has_values
from sparsel._ops.library import declare
from sparsel._ops.tables import autograd, ops
from sparsel._ops.tables.arguments import Bags, Optimizer, Tables
from sparsel._ops.tables.described import Described

from ._gradient import BatchGradient, Lookup
from ._ledger import ledgers

_serials = itertools.count()


@declare()
def lookup_and_record(
    trained: Tensor,
    max_gradient: float | None,
    tables: Tables,
    bags: Bags,
    size: schemas.Size,
    result_format: int,
    ledger: Tensor | None,
) -> Tensor:
    """Gives `trained` a gradient. A compiled graph needs the key of the weight's `ledger`."""

    def gradient(tables: Tables, bags: Bags, grad: Tensor) -> Tensor:
        if has_values(grad):
            return Described.of(BatchGradient(tables, bags.pooling, [Lookup.copied(bags, grad)]))
        if ledger is None:
            return ops.lookup_tables_grad(tables, bags, grad)
        zero = hand_over(ledger, next(_serials), bags, grad)
        return zero.to(tables.weights.dtype).expand(tables.weights.shape)

    backward = autograd.Backward(gradient, max_gradient)
    return autograd.lookup(trained, tables, bags, size, result_format, backward)


@declare(lambda grad: grad.new_empty(()), is_native=False, keeps_memory=True)
def hand_over(ledger: Tensor, serial: int, bags: Bags, grad: Tensor) -> Tensor:
    """A compiled graph returns only plain tensors. So it returns zeros, and the ledger adds this.

    The serial number keeps the compiler from merging two equal calls.
    """
    if (receiver := ledgers.get(int(ledger))) is not None:
        receiver.expect(Lookup.copied(bags, grad))
    return grad.new_zeros(())


@declare()
def lookup_and_update(
    trained: Tensor,
    max_gradient: float | None,
    tables: Tables,
    bags: Bags,
    size: schemas.Size,
    result_format: int,
    optimizer: Optimizer,
) -> Tensor:
    def update_now(tables: Tables, bags: Bags, grad: Tensor) -> None:
        with _updating, signals_held():
            update(tables, bags, grad, optimizer)

    backward = autograd.Backward(update_now, max_gradient)
    return autograd.lookup(trained, tables, bags, size, result_format, backward)


_updating = threading.Lock()


def update(tables: Tables, bags: Bags, grad: Tensor, optimizer: Optimizer) -> None:
    if tables.weights.is_inference():
        raise RuntimeError("tables that were made in inference mode cannot be trained")
    ops.step_tables(tables, bags, grad, optimizer)
    # A gradient that still needs the old rows must fail, and not be quietly wrong.
    torch.autograd.graph.increment_version(tables.weights)


@contextlib.contextmanager
def signals_held() -> Iterator[None]:
    """Ctrl-C, or a handler that saves a checkpoint, waits until the block has ended."""
    held: list[tuple[int, Any]] = []
    handlers: dict[int, Any] = {}
    number: int
    try:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if callable(handler := signal.getsignal(number)):
                    handlers[number] = handler
                    signal.signal(number, lambda *arguments: held.append(arguments))
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number, frame in held:
            handlers[number](number, frame)
