"""One call of `propagate` or `edge_updater`. It costs little until it has a message to defer."""

import threading
import weakref
from typing import Any

import torch
from torch import Tensor

from ..pyg_calls import why_not_now
from .scope import Scope

UNSEEN_READ = (
    "compiled code read a message that sparsel had not written yet. "
    "Set SPARSEL_DISABLE=pyg_messages to run this layer."
)

_HOOKS = tuple(
    f"_{name}_forward{when}_hooks"
    for name in ("propagate", "message", "aggregate", "edge_update")
    for when in ("_pre", "")
)

# For each kind of call that a layer has made, whether its code can do without written messages.
_defers: weakref.WeakKeyDictionary[Any, dict[Any, bool]] = weakref.WeakKeyDictionary()


class Call:
    """A script or an extension reads memory without asking. So the first of a kind is a trial."""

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
        defers = _defers.setdefault(self.layer, {}).get(self._kind)
        if defers is False:
            return "the layer hands its messages to compiled code"
        if defers is None:
            buffers = [
                (each, each.clone()) for each in self.layer.buffers() if type(each) is Tensor
            ]
            self._before = torch.get_rng_state(), buffers
        self.scope = Scope(self.layer)
        return self.scope

    def close(self) -> None:
        if self.scope is not None:
            self.scope.close()

    def note_success(self) -> None:
        if self._before is not None:
            _defers[self.layer][self._kind] = True

    def rewinds(self, error: Exception) -> bool:
        """Whether the trial has failed. Then all is ready for PyG to make the call again."""
        if self._before is None or UNSEEN_READ not in str(error):
            return False
        _defers[self.layer][self._kind] = False
        random_state, buffers = self._before
        torch.set_rng_state(random_state)
        for buffer, before in buffers:
            buffer.data.copy_(before)
        return True


class _Current(threading.local):
    call: Call | None = None

    @property
    def scope(self) -> Scope | None:
        return None if self.call is None else self.call.scope


current = _Current()
