"""One call of `propagate` or `edge_updater`. It costs little until it has a message to defer."""

import contextlib
import threading
import weakref
from types import FunctionType, MethodType
from typing import Any

import torch
from torch import Tensor

from ..pyg_calls import why_not_now
from .scope import METHODS, Scope

UNSEEN_READ = (
    "compiled code read a message that sparsel had not written yet. "
    "Set SPARSEL_DISABLE=pyg_messages to run this layer."
)

_HOOKS = tuple(
    f"_{name}_forward{when}_hooks"
    for name in ("propagate", "message", "aggregate", "edge_update")
    for when in ("_pre", "")
)
# Larger buffers are copied only for a layer's first call of each kind.
_QUICKLY_COPIED = 1 << 16
_MOST_SEARCHED = 200

# For each kind of call that a layer has made, whether its code can do without written messages.
_defers: weakref.WeakKeyDictionary[Any, dict[Any, bool]] = weakref.WeakKeyDictionary()


class Call:
    """A script or an extension reads memory without asking. Then the call starts over."""

    scope: Scope | None = None
    _before: tuple[Tensor, list[tuple[Tensor, Tensor]]] | None = None

    def __init__(self, layer: Any, function: Any) -> None:
        self.layer, self._kind = layer, (function, layer.training)

    def open(self) -> Scope | str:
        """Or says why not. PyG gathers before any of the layer's own code runs."""
        if self.scope is not None:
            return self.scope
        if why := why_not_now():
            return why
        if any(getattr(self.layer, hooks) for hooks in _HOOKS):
            return "the layer has hooks on its messages"
        known = _defers.setdefault(self.layer, {})
        if self._kind not in known and _names_a_script(self.layer):
            known[self._kind] = False
        if known.get(self._kind) is False:
            return "the layer hands its messages to compiled code"
        buffers = [each for each in self.layer.buffers() if type(each) is Tensor]
        if self._kind not in known or sum(map(Tensor.numel, buffers)) <= _QUICKLY_COPIED:
            self._before = torch.get_rng_state(), [(each, each.clone()) for each in buffers]
        self.scope = Scope(self.layer)
        return self.scope

    def close(self) -> None:
        if self.scope is not None:
            self.scope.close()

    def note_success(self) -> None:
        if self._before is not None:
            _defers[self.layer][self._kind] = True

    def rewinds(self, error: Exception) -> bool:
        """Whether that has happened. Then all is ready for PyG to make the call again."""
        is_dynamos = type(error).__module__.startswith("torch._dynamo")  # As on torch 2.10.
        if self._before is None or not (is_dynamos or UNSEEN_READ in str(error)):
            return False
        _defers[self.layer][self._kind] = False
        random_state, buffers = self._before
        torch.set_rng_state(random_state)
        for buffer, before in buffers:
            buffer.data.copy_(before)
        return True


def _names_a_script(layer: Any) -> bool:
    """Whether the user's code on messages leads to a scripted function, by what it names."""
    forwards = (each.forward for each in layer.modules() if each is not layer)
    pending = [*(getattr(layer, name) for name in METHODS), *forwards]
    seen: set[FunctionType] = set()
    while pending and len(seen) < _MOST_SEARCHED:
        value = pending.pop()
        if type(value) is torch.jit.ScriptFunction:
            return True
        owner = value.__self__ if type(value) is MethodType else layer
        function = value.__func__ if type(value) is MethodType else value
        if type(function) is FunctionType and function not in seen:
            seen.add(function)
            places = function.__globals__, getattr(owner, "__dict__", {}), vars(type(owner))
            is_users = function.__globals__.get("__name__", "").partition(".")[0] != "torch"
            names = function.__code__.co_names if is_users else ()
            pending += [place.get(name) for name in names for place in places]
            for cell in function.__closure__ or ():
                with contextlib.suppress(ValueError):  # It is empty.
                    pending.append(cell.cell_contents)
    return False


class _Current(threading.local):
    call: Call | None = None

    @property
    def scope(self) -> Scope | None:
        return None if self.call is None else self.call.scope


current = _Current()
