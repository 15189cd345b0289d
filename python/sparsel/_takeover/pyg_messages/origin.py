"""Where a deferred tensor came from, as a step of torch's autograd graph.

A fused pass sends its gradient straight to the tables. Only if the program has got hold of a
message, and so may ask for its gradient, does that go back through these steps.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sparsel import _profile
from sparsel._ops.autograd import release
from sparsel._ops.graph.consuming import Read
from sparsel._ops.graph.formulas import Formula, derivatives, parts_of
from sparsel._ops.graph.passing import Messages, combined, gradient_of, rows_of


class Input(NamedTuple):
    """A tensor of this shape, whose rows were read so to give `messages`."""

    messages: Messages
    read: Read
    shape: torch.Size


class Origin:
    def __init__(
        self, formula: Formula, inputs: Sequence[Input], earlier: Sequence["Origin"]
    ) -> None:
        self.is_exposed = False
        self._formula, self._inputs, self._earlier = formula, inputs, earlier
        self._versions: list[tuple[Tensor, int]] = []

    def follows_exposed(self) -> bool:
        return self.is_exposed or any(each.follows_exposed() for each in self._earlier)

    def forget(self) -> None:
        self._inputs = self._earlier = ()

    def outlast_call(self) -> None:
        """Keeps only what the gradients read, and that safe from the program."""
        count = len(self._inputs)
        terms = derivatives(self._formula, count).values()
        read = {at for term in terms for at in parts_of(term)[0]}
        unread = Messages(0, (), 0, 0)
        self._inputs = [
            each if at in read else each._replace(messages=unread)
            for at, each in enumerate(self._inputs)
        ]
        for each in self._inputs:
            for operand in each.messages.operands:
                operand.make_own()
        self._versions = [
            (operand.table, operand.table._version)
            for each in self._inputs
            for operand in each.messages.operands
            if not operand.table.is_inference()
        ]

    def gradients(self, grad: Tensor, wanted: Sequence[bool]) -> list[Tensor | None]:
        if any(table._version != version for table, version in self._versions):
            raise RuntimeError(
                "one of the variables needed for gradient computation has been modified by an "
                "inplace operation: a factor of a message"
            )
        incoming = rows_of(grad.reshape(grad.size(0), grad.shape[1:].numel()))
        parts = [each.messages if each.messages.operands else incoming for each in self._inputs]
        terms = derivatives(self._formula, len(parts))
        grads: list[Tensor | None] = [None] * len(parts)
        for at, (_, read, shape) in enumerate(self._inputs):
            if wanted[at] and at in terms:
                term = combined(terms[at], [*parts, incoming], incoming.entries, incoming.width)
                table = shape[0], shape[1:].numel()
                grads[at] = gradient_of(term, read, table, grad.dtype).reshape(shape)
        return grads


def empty_of(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    """It takes the memory of one element."""
    return torch.empty_strided(shape, [0] * len(shape), dtype=dtype, device=device)


class Placeholder(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, origin: Origin, form: tuple[Any, ...], *inputs: Tensor) -> Tensor:
        ctx.origin = origin
        ctx.set_materialize_grads(False)
        if _profile.is_on():
            _profile.callers.operation()  # Which tells `ctx` its name.
        return empty_of(*form)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        origin = ctx.origin
        release(ctx, "origin")
        if grad is None:
            return (None,) * len(ctx.needs_input_grad)
        _ = ctx.saved_tensors  # Raises torch's error in a second pass.
        return None, None, *origin.gradients(grad, ctx.needs_input_grad[2:])
