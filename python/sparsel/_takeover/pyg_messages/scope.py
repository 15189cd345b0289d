"""The deferred tensors of one call, and the tables that they read. None outlasts the call."""

import dis
import functools
import weakref
from collections.abc import Hashable
from types import CodeType
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from sparsel._ops.autograd import is_observed
from sparsel._ops.fingerprint import view_of
from sparsel._ops.graph.passing import Operand
from sparsel._ops.segments.ids import Ids, ids_of

from . import rules

if TYPE_CHECKING:
    from .deferred import Deferred
    from .origin import Origin

CHANGED_MODE = "the layer uses `no_grad`, a checkpoint or a transform on its messages"

_saving_hooks = torch._C._autograd._top_saved_tensors_default_hooks
METHODS = ("message", "aggregate", "update", "edge_update")
_HARMLESS = rules.NAMES | {"F", "torch", "nn", "functional", "size", "shape", "dim", "math", "sqrt"}


class Scope:
    def __init__(self, layer: Any) -> None:
        self.layer = layer
        self.origins: list[Origin] = []
        self.deferred: list[weakref.ref[Deferred]] = []
        self._is_trusted = all(_writes_nothing(getattr(layer, name)) for name in METHODS)
        self._setting = torch.is_grad_enabled(), _saving_hooks(True)
        self._ids: dict[Hashable, tuple[Ids, Tensor]] = {}
        self._versions: list[tuple[Tensor, int]] = []

    def is_as_it_began(self) -> bool:
        """Under `no_grad` or a checkpoint of its own, a step is not what its description says."""
        return (torch.is_grad_enabled(), _saving_hooks(True)) == self._setting and not is_observed()

    def copies(self) -> bool:
        return not self._is_trusted

    def is_all_pygs(self) -> bool:
        """Then nothing writes to what a call returns, either."""
        return self._is_trusted and _is_pygs(self.layer.forward)

    def hold(self, operand: Operand) -> None:
        """Makes sure that a later step reads the table as it is now."""
        if not self._is_trusted:
            operand.is_borrowed = True
            operand.make_own()
        elif not operand.table.is_inference():
            self._versions.append((operand.table, operand.table._version))

    def check_held(self) -> None:
        if any(table._version != version for table, version in self._versions):
            raise RuntimeError(
                f"{type(self.layer).__name__} wrote to a tensor while sparsel still had to read "
                "messages from it. Set SPARSEL_DISABLE=pyg_messages to run this layer."
            )

    def ids_of(self, index: Tensor) -> Ids:
        if not self._is_trusted:
            return ids_of(index)
        key = index.data_ptr(), view_of(index)
        if key not in self._ids:
            self._ids[key] = ids_of(index), index
        return self._ids[key][0]

    def close(self) -> None:
        for reference in self.deferred:
            if (kept := reference()) is not None and type(kept) is not Tensor:
                kept.settle()
        is_needed = any(origin.is_exposed for origin in self.origins)
        for origin in self.origins:
            origin.outlast_call() if is_needed else origin.forget()
        self._ids.clear()
        self._versions.clear()


def _writes_nothing(method: Any) -> bool:
    """Whether it surely leaves alone the tensors that it has put into a message. PyG's own do."""
    code = getattr(getattr(method, "__func__", None), "__code__", None)
    return code is not None and (_is_pygs(method) or _only_computes(code))


def _is_pygs(method: Any) -> bool:
    names = getattr(getattr(method, "__func__", None), "__globals__", {})
    return bool(names.get("__name__", "").startswith("torch_geometric."))


@functools.lru_cache(maxsize=256)
def _only_computes(code: CodeType) -> bool:
    if code.co_freevars or not _HARMLESS.issuperset(code.co_names):
        return False
    for instruction in dis.get_instructions(code):
        name, argument = instruction.opname, instruction.argval
        if name.startswith(("INPLACE_", "STORE_")) and not name.startswith("STORE_FAST"):
            return False
        if name == "BINARY_OP" and instruction.argrepr.endswith("="):
            return False
        if argument is True or isinstance(argument, CodeType):  # As for `inplace`.
            return False
    return not any(type(constant) is tuple and "out" in constant for constant in code.co_consts)
