"""Fuses the messages of every PyG layer, by deferring what `MessagePassing` gathers.

PyG generates a `propagate` for each class, so each is wrapped as it is made. All of them gather
through one method, and reduce through `scatter`.
"""

import importlib
import sys
import traceback
from collections.abc import Callable
from types import ModuleType
from typing import Any

from torch import Tensor

from sparsel import _imports

from .. import Unrecognised
from ..declining import declined
from ..naming import rebind, stand_ins_for, standing_in
from ..pyg_calls import is_compiling, plain_ids
from ..pyg_errors import add_to, name_missing_node, number_as_given
from . import consumers, deferred
from .calls import Call, current
from .scope import CHANGED_MODE

_ENTRIES = ("propagate", "edge_updater")
_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "torch_geometric.utils._scatter:scatter": consumers.scatter,
    "torch_geometric.utils._softmax:softmax": consumers.softmax,
}

_stand_ins: dict[Any, Any] = {}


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
                if "." not in function.__qualname__:  # Else cloudpickle would save our code.
                    setattr(sys.modules[module], function.__name__, function)
            setattr(layer_class, name, function)


def _enter(original: Callable[..., Any], layer: Any, /, *args: Any, **kwargs: Any) -> Any:
    if is_compiling():
        return original(layer, *args, **kwargs)
    outer, call = current.call, Call(layer, original)
    current.call = call
    try:
        try:
            out = original(layer, *args, **kwargs)
        except Exception as error:
            if type(error).__name__ == "_StopRecomputationError":  # A checkpoint has all it needs.
                traceback.clear_frames(error.__traceback__)
            raise
        finally:
            call.close()
    except Exception as error:
        if call.rewinds(error):
            return _enter(original, layer, *args, **kwargs)
        # PyG's aggregations word a bad target anew.
        add_to(error, getattr(error.__cause__, "missing_node", None))
        number_as_given(error, layer, args[0] if args else kwargs.get("edge_index"))
        raise
    finally:
        current.call = outer
    call.note_success()
    return out


def _gather(original: Callable[..., Tensor], layer: Any, src: Tensor, index: Tensor) -> Tensor:
    call = None if is_compiling() else current.call
    if call is None or call.layer is not layer or type(src) is deferred.Deferred:
        return original(layer, src, index)
    plain = plain_ids(index)
    outcome = consumers.why_not_rows(src, layer.node_dim, plain) or _defer(call, src, plain)
    if not isinstance(outcome, str):
        return outcome
    try:
        return declined(outcome, original, layer, src, index)
    except IndexError as error:
        name_missing_node(error, index, src.size(layer.node_dim))
        raise


def _defer(call: Call, src: Tensor, index: Tensor) -> Tensor | str:
    """Or says why not."""
    scope = call.open()
    if isinstance(scope, str):
        return scope
    if scope.copies() and src.size(0) > index.size(0):
        return "there are fewer edges than nodes"
    if not scope.is_as_it_began():
        return CHANGED_MODE
    ids = scope.ids_of(index)
    return deferred.gather(scope, src, ids) if ids.bound <= src.size(0) else consumers.MISSING_NODE
