"""A tensor with a row for each edge that has not been written yet.

It has its shape and its place in the autograd graph, but no memory. As soon as anything asks for
its values, or keeps it beyond its call, the same object becomes an ordinary tensor.
"""

import contextlib
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from sparsel import _profile
from sparsel._ops.graph.messages import FIRST_ROW, OWN_ROW
from sparsel._ops.graph.passing import Detour, Messages, Operand, reduced, shaped, written
from sparsel._ops.reduce import SUM
from sparsel._ops.segments.ids import Ids, ids_of

from ..pyg_calls import frame_callback, is_compiling, plain_ids, why_not_for
from . import rules
from .calls import UNSEEN_READ, current
from .origin import Input, Origin, Placeholder, empty_of
from .rules import Described
from .scope import CHANGED_MODE, Scope

_as_plain = torch._C.DisableTorchFunctionSubclass
_View = Callable[[Tensor], Tensor]


class _Base:
    """What a deferred tensor shares with its views."""

    def __init__(self, scope: Scope, origin: Origin, described: Described) -> None:
        self.scope, self.origin, self.described = scope, origin, described
        self.members: list[tuple[weakref.ref[Deferred], _View]] = []


class Deferred(Tensor):
    described: Described
    base: _Base
    of_base: _View

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in _NEED_NO_VALUES:
            with _as_plain():
                return func(*args, **kwargs)
        # Dynamo would settle it by a look, between any two lines.
        is_watched = is_compiling() or frame_callback()
        if not is_watched and (func in rules.RULES or func in _ADDERS):
            result = _by_rule(func, args, kwargs)
            if result is not None:
                return result
        if (_settle_unwatched if is_watched else _settle_among)(func, (args, kwargs)):
            return func(*args, **kwargs)
        with _as_plain():
            return func(*args, **kwargs)

    def settle(self, asker: Any = None) -> None:
        base = self.base
        base.scope.check_held()
        base.origin.is_exposed = True
        described = base.described
        with _profiled(asker, base.scope), torch.no_grad():
            rows = written(described.messages, described.messages.width, described.dtype)
            rows = rows.view(described.shape)
            for reference, of_base in base.members:
                if (member := reference()) is not None:
                    del member.described, member.base, member.of_base
                    member.__class__ = Tensor  # type: ignore[assignment]
                    member.data = of_base(rows)

    def to_consume(self) -> tuple[Described, Detour] | None:
        """None if the messages must be written after all, which it then has done."""
        scope = self.base.scope
        if not scope.is_as_it_began():
            self.settle()
            return None
        scope.check_held()
        return self.described, Detour(self, self.base.origin.follows_exposed)


def _settle_among(asker: Any, given: Any) -> bool:
    """Whether there was any. One may lie in a container that we cannot look into."""
    found = [leaf for leaf in tree_leaves(given) if type(leaf) is Deferred] or _all_alive()
    for each in found:
        if type(each) is Deferred:
            each.settle(asker)
    return bool(found)


_settle_unwatched = torch._disable_dynamo(_settle_among)


def _profiled(asker: Any, scope: Scope) -> contextlib.AbstractContextManager[Any]:
    if not _profile.is_on():
        return contextlib.nullcontext()
    name = getattr(asker, "__name__", None)
    name = asker.__self__.__name__ if name == "__get__" else name
    why = "a message outlives the call" if name is None else f"`{name}` needs a row for each edge"
    why = why if scope.is_as_it_began() else CHANGED_MODE
    return _profile.left_to_original(why, with_kernels=True)


def _all_alive() -> list[Deferred]:
    references = current.scope.deferred if current.scope else []
    return [each for reference in references if type(each := reference()) is Deferred]


def gather(scope: Scope, source: Tensor, ids: Ids) -> Deferred:
    described = rules.describe_gather(source, ids, ids.values.numel())
    (operand,) = described.messages.operands
    scope.hold(operand)
    inputs = [Input(described.messages, ids, operand.table.shape)]
    return _new(scope, described, Origin(0, inputs, ()), [operand.table])


def _new(scope: Scope, described: Described, origin: Origin, inputs: Sequence[Tensor]) -> Deferred:
    operands = described.messages.operands
    form = described.shape, described.dtype, operands[0].table.device
    if torch.is_grad_enabled() and any(operand.table.requires_grad for operand in operands):
        tensor = Placeholder.apply(origin, form, *inputs)
        scope.origins.append(origin)
    else:
        tensor = empty_of(*form)
    return _defer(tensor, described, _Base(scope, origin, described), _itself)


def _itself(rows: Tensor) -> Tensor:
    return rows


def _defer(tensor: Any, described: Described, base: _Base, of_base: _View) -> Deferred:
    torch._C._set_storage_access_error_msg(tensor, UNSEEN_READ)
    tensor.described, tensor.base, tensor.of_base = described, base, of_base
    tensor.__class__ = Deferred
    reference = weakref.ref(tensor)
    base.members.append((reference, of_base))
    base.scope.deferred.append(reference)
    return tensor


def _by_rule(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Tensor | None:
    deferred = [each for each in args if type(each) is Deferred]
    if not deferred or any(type(each) is Deferred for each in kwargs.values()):
        return None
    first, scope = deferred[0], deferred[0].base.scope
    if any(each.base.scope is not scope for each in deferred) or not scope.is_as_it_began():
        return None
    if func in _ADDERS:
        return None if kwargs or len(args) != 4 else _added(func, *args)
    described = [each.described if type(each) is Deferred else each for each in args]
    match rules.outcome_of(func, described, kwargs):
        case rules.Elementwise() as outcome:
            return _elementwise(scope, outcome, deferred)
        case rules.Viewed(edges):
            rest = args[1:]  # Holding on to `first` would make it outlive the call.
            return _view(first, edges, lambda tensor: func(tensor, *rest, **kwargs))
        case rules.Selected(index):
            return _selection(scope, first, index)
        case rules.Summed() as outcome:
            consumed = first.to_consume()
            return None if consumed is None else summed(outcome, *consumed)
        case rules.Same():
            return first
    return None


def summed(outcome: rules.Summed, described: Described, detour: Detour | None) -> Tensor:
    heads = torch.Size(outcome.row).numel()
    sums = written(described.messages, heads, described.dtype, detour)
    sums = sums if outcome.divisor == 1 else sums / outcome.divisor
    return shaped(sums, outcome.row)


def _elementwise(scope: Scope, outcome: rules.Elementwise, deferred: list[Deferred]) -> Deferred:
    for operand in outcome.plain:
        scope.hold(operand)
    by_description = {each.described: each for each in deferred}
    inputs: list[Input] = []
    tensors: list[Tensor] = []
    for each in outcome.inputs:
        if each in by_description:
            inputs.append(Input(each.messages, OWN_ROW, torch.Size(each.shape)))
            tensors.append(by_description[each])
        else:
            (operand,) = each.messages.operands
            inputs.append(Input(each.messages, operand.read, operand.table.shape))
            tensors.append(operand.table)
    origin = Origin(outcome.formula, inputs, [each.base.origin for each in deferred])
    return _new(scope, outcome.result, origin, tensors)


def _view(viewed: Deferred, edges: slice | None, view: _View) -> Deferred | None:
    """Torch makes the view, so that it can follow a later write through either."""
    messages, dtype = viewed.described.messages, viewed.described.dtype
    device = messages.operands[0].table.device
    with _as_plain():
        viewed.data = empty_of(viewed.described.shape, dtype, device)
        try:
            tensor = view(viewed)
        finally:
            torch._C._set_storage_access_error_msg(viewed, UNSEEN_READ)
    if tensor is viewed:
        return viewed
    if edges is not None:
        messages = _at(messages, ids_of(torch.arange(messages.entries, device=device)[edges]))
    if tensor.dim() == 0 or tensor.size(0) != messages.entries or messages.entries == 0:
        return None
    described, of_base = Described(messages, tuple(tensor.shape[1:]), dtype), viewed.of_base
    return _defer(tensor, described, viewed.base, lambda rows: view(of_base(rows)))


def _selection(scope: Scope, source: Deferred, index: Tensor) -> Deferred | None:
    described = source.described
    if index.dtype is torch.bool and index.size(0) == described.messages.entries:
        index = index.nonzero().view(-1)
    if index.dtype not in (torch.int32, torch.int64) or index.size(0) == 0:
        return None
    positions = ids_of(index)
    if positions.bound > described.messages.entries:
        return None
    messages = _at(described.messages, positions)
    inputs = [Input(messages, positions, torch.Size(described.shape))]
    origin = Origin(0, inputs, [source.base.origin])
    return _new(scope, Described(messages, described.row, described.dtype), origin, [source])


def _at(messages: Messages, positions: Ids) -> Messages:
    def moved(operand: Operand) -> Operand:
        if isinstance(operand.read, Ids):
            ids = ids_of(operand.read.values.index_select(0, positions.values).long())
            return Operand(operand.table, ids, operand.is_borrowed)
        return operand if operand.read == FIRST_ROW else Operand(operand.table, positions, True)

    operands = tuple(map(moved, messages.operands))
    return messages._replace(operands=operands, entries=positions.values.numel())


def _added(func: Any, out: Any, dim: Any, index: Any, source: Any) -> Tensor | None:
    """`index_add` and `scatter_add`, with which programs and torch_scatter aggregate."""
    index = plain_ids(index)
    if type(source) is not Deferred or why_not_for(out) or why_not_for(index):
        return None
    described = source.described
    if func.__name__.startswith("scatter"):
        steps = (
            step for step, size in zip(index.stride()[1:], index.shape[1:], strict=True) if size > 1
        )
        if index.shape != described.shape or any(steps):
            return None
        index = index[(slice(None), *[0] * len(described.row))]
    fits = out.dim() == len(described.shape) and out.shape[1:] == described.row
    if not fits or out.dtype is not described.dtype or dim not in (0, -out.dim()):
        return None
    if index.shape != described.shape[:1] or index.dtype not in (torch.int32, torch.int64):
        return None
    ids = source.base.scope.ids_of(index)
    if ids.bound > out.size(0) or (consumed := source.to_consume()) is None:
        return None
    sums = reduced(described.messages, ids, out.size(0), SUM, out.dtype, consumed[1]).view_as(out)
    return out.add_(sums) if func.__name__.endswith("_") else out + sums


_ADDERS = {torch.index_add, torch.scatter_add} | {
    getattr(Tensor, name) for name in ("index_add", "index_add_", "scatter_add", "scatter_add_")
}
_NEED_NO_VALUES = (
    {
        getattr(Tensor, name)
        for name in [
            "size",
            "dim",
            "numel",
            "__len__",
            "is_floating_point",
            "is_complex",
            "element_size",
            "get_device",
            "new_zeros",
            "new_ones",
            "new_full",
            "new_empty",
        ]
    }
    | {
        getattr(Tensor, name).__get__
        for name in [
            "shape",
            "dtype",
            "device",
            "ndim",
            "layout",
            "requires_grad",
            "is_cuda",
            "is_cpu",
            "is_sparse",
            "is_nested",
        ]
    }
    | {torch.is_floating_point, torch.numel}
)
