"""Fuses the messages of every PyG layer, by deferring what `MessagePassing` gathers.

PyG generates a `propagate` for each class, so each is wrapped as it is made. All of them gather
through one method, and reduce through `scatter`.
"""

import importlib
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from sparsel import _imports

from .. import Unrecognised
from ..declining import declined
from ..naming import rebind, stand_ins_for, standing_in
from ..pyg_calls import add_to, is_compiling, name_missing_node, plain_ids, why_not_now
from . import consumers, deferred
from .scope import Scope, current

_ENTRIES = ("propagate", "edge_updater")
_HOOKS = tuple(
    f"_{name}_forward{when}_hooks"
    for name in ("propagate", "message", "aggregate", "edge_update")
    for when in ("_pre", "")
)
_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "torch_geometric.utils._scatter:scatter": consumers.scatter,
    "torch_geometric.utils._softmax:softmax": consumers.softmax,
}

_stand_ins: dict[Any, Any] = {}
# For each call that a layer has made, whether its code can do without written messages.
_defers: weakref.WeakKeyDictionary[Any, dict[Any, bool]] = weakref.WeakKeyDictionary()


def take_over(module: ModuleType) -> None:
    base = module.MessagePassing
    needed = (*_ENTRIES, "_index_select_safe", "_set_jittable_templates")
    if not all(name in vars(base) for name in needed):
        raise Unrecognised
    rebind(stand_ins_for(_FUNCTIONS))
    base._index_select_safe = standing_in(base._index_select_safe, _gather)
    base._set_jittable_templates = standing_in(base._set_jittable_templates, _generate)
    classes = [base]
    for each in classes:
        _wrap_entries(each)
        classes += each.__subclasses__()
    _imports.when_imported("torch._inductor.compile_fx", _join_compiler)


def _join_compiler(_module: ModuleType) -> None:
    importlib.import_module(f"{__name__}.compiling").join()


def _generate(original: Callable[..., None], layer: Any, *args: Any, **kwargs: Any) -> None:
    original(layer, *args, **kwargs)
    _wrap_entries(type(layer))


def _wrap_entries(layer_class: type) -> None:
    """PyG's own, under each name that it keeps them by. It compares them with each other."""
    for name in (prefix + entry for entry in _ENTRIES for prefix in ("", "_orig_", "_jinja_")):
        function = vars(layer_class).get(name)
        module = getattr(function, "__module__", "")
        if module.endswith(("conv.message_passing", "_propagate", "_edge_updater")):
            if not hasattr(function, "__wrapped__"):
                function = _stand_ins.setdefault(function, standing_in(function, _enter))
            setattr(layer_class, name, function)


def _enter(original: Callable[..., Any], layer: Any, /, *args: Any, **kwargs: Any) -> Any:
    if is_compiling():
        return original(layer, *args, **kwargs)
    why = why_not_now()
    if why is None and any(getattr(layer, hooks) for hooks in _HOOKS):
        why = "the layer has hooks on its messages"
    known, call = _defers.setdefault(layer, {}), (original, layer.training)
    if why is None and known.get(call) is False:
        why = "the layer hands its messages to compiled code"
    outer = current.scope
    try:
        if why is None and call in known:
            return _in_scope(original, layer, args, kwargs)
        if why is None:
            return _on_trial(known, call, original, layer, args, kwargs)
        current.scope = None
        return declined(why, original, layer, *args, **kwargs)
    except ValueError as error:  # PyG's aggregations word a bad target anew.
        add_to(error, getattr(error.__cause__, "missing_node", None))
        raise
    finally:
        current.scope = outer


def _in_scope(original: Callable[..., Any], layer: Any, args: Any, kwargs: Any) -> Any:
    scope = current.scope = Scope(layer)
    try:
        return original(layer, *args, **kwargs)
    finally:
        scope.close()


def _on_trial(
    known: dict[Any, bool], call: Any, original: Any, layer: Any, args: Any, kwargs: Any
) -> Any:
    """A script or an extension reads memory without asking. Then PyG makes the call again."""
    random_state = torch.get_rng_state()
    buffers = [(each, each.clone()) for each in layer.buffers() if type(each) is Tensor]
    try:
        out = _in_scope(original, layer, args, kwargs)
    except Exception as error:
        if deferred.UNSEEN_READ not in str(error):
            raise
    else:
        if current.scope is not None and current.scope.deferred:
            known[call] = True
        return out
    known[call] = False
    torch.set_rng_state(random_state)
    for buffer, before in buffers:
        buffer.data.copy_(before)
    return _enter(original, layer, *args, **kwargs)


def _gather(original: Callable[..., Tensor], layer: Any, src: Tensor, index: Tensor) -> Tensor:
    scope, plain, why = current.scope, plain_ids(index), None
    if scope is not None and scope.layer is layer and type(src) is not deferred.Deferred:
        why = consumers.why_not_rows(src, layer.node_dim, plain)
        if why is None and scope.copies() and src.size(0) > plain.size(0):
            why = "there are fewer edges than nodes"
        if why is None and scope.is_as_it_began():
            ids = scope.ids_of(plain)
            if ids.bound <= src.size(0):
                return deferred.gather(scope, src, ids)
    try:
        return (
            original(layer, src, index)
            if why is None
            else declined(why, original, layer, src, index)
        )
    except IndexError as error:
        name_missing_node(error, index, src.size(layer.node_dim))
        raise
