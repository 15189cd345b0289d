"""Fuses messages in a graph that torch.compile has captured, by the rules of eager mode.

Each node that may work on messages gets a twin that describes its result as the graph is traced.
Reductions then take the description, and the compiler drops whatever nothing reads any more.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, fx
from torch._inductor import config
from torch._inductor.custom_graph_pass import CustomGraphPass, get_hash_for_files

from sparsel._ops.graph import passing
from sparsel._ops.segments.ids import TracedIds

from . import consumers, deferred, rules
from .rules import Described

_CONSUME = torch.ops.sparsel.consume_rows.default
_UNSEEN = {"data", "_get_data_attr", "set_data", "set_", "detach_", "requires_grad_", "numpy"}
_UNSEEN |= {"to_numpy_helper", "register_hook", "retain_grad", "_unsafe_set_version_counter"}


def join() -> None:
    earlier = config.pre_grad_custom_pass
    if earlier is None or callable(earlier):
        config.pre_grad_custom_pass = _Fusion(earlier)
    else:
        config.pre_grad_custom_pass = [*earlier, _Fusion(None)]


class _Fusion(CustomGraphPass):
    def __init__(self, earlier: Any) -> None:
        self._earlier = earlier

    def __call__(self, graph: fx.Graph) -> None:
        if self._earlier is not None:
            self._earlier(graph)
        has_messages = any(node.target is _CONSUME for node in graph.nodes)
        if has_messages and not any(map(_acts_unseen, graph.nodes)):
            _add_twins(graph)

    def uuid(self) -> Any:
        folders = Path(__file__).parent, Path(passing.__file__).parent
        ours = get_hash_for_files(tuple(sorted(str(p) for f in folders for p in f.glob("*.py"))))
        if self._earlier is None:
            return ours
        theirs = self._earlier.uuid() if isinstance(self._earlier, CustomGraphPass) else None
        return theirs and (theirs, ours)


class _Twin:
    """It holds only while nothing has written to these tensors, and in this mode of autograd."""

    def __init__(self, described: Described, versions: list[tuple[Tensor, int]]) -> None:
        self.described, self.versions = described, versions
        self._has_gradients = torch.is_grad_enabled()

    def holds(self) -> bool:
        is_unwritten = all(tensor._version == version for tensor, version in self.versions)
        return is_unwritten and torch.is_grad_enabled() == self._has_gradients


def _acts_unseen(node: fx.Node) -> bool:
    """Whether it may change a tensor, or its gradient, and leave its version as it is."""
    name = node.args[1] if node.target is getattr else getattr(node.target, "__name__", node.target)
    return name in _UNSEEN


def _function_of(node: fx.Node) -> Any:
    if node.op == "call_method":
        return getattr(Tensor, str(node.target), None)
    return node.target if node.op == "call_function" else None


def _add_twins(graph: fx.Graph) -> None:
    twins: dict[fx.Node, fx.Node] = {}
    ids: dict[Any, fx.Node] = {}

    def ids_node(index: Any) -> fx.Node:
        if index not in ids:
            ids[index] = graph.call_function(_traced_ids, (index,))
        return ids[index]

    for node in list(graph.nodes):
        function, args = _function_of(node), node.args
        given = [twins.get(arg) if isinstance(arg, fx.Node) else None for arg in args]
        with graph.inserting_before(node.next):
            if function is _CONSUME and given[0] is not None:
                fused = (given[0], ids_node(args[1]), *args[2:])
                _prefer(graph, node, graph.call_function(_consume, fused))
            elif function is Tensor.index_select and len(args) == 3 and given[0] is None:
                twins[node] = graph.call_function(_gather, (node, *args[:2], ids_node(args[2])))
            elif any(given) and function in rules.RULES:
                call = (node, _NUMBERS[function], given, list(args), dict(node.kwargs))
                twin = graph.call_function(_follow, call)
                if function in _SUMS:
                    _prefer(graph, node, twin)
                else:
                    twins[node] = twin


def _prefer(graph: fx.Graph, node: fx.Node, fused: fx.Node) -> None:
    choice = graph.call_function(_first_of, (fused, node))
    choice.meta = dict(node.meta)
    node.replace_all_uses_with(choice, lambda user: user not in (choice, fused))


def _first_of(fused: Tensor | None, plain: Tensor) -> Tensor:
    return plain if fused is None else fused


def _traced_ids(index: Tensor) -> tuple[TracedIds, int] | None:
    is_ids = index.dim() == 1 and index.dtype in (torch.int32, torch.int64)
    return (TracedIds(index), index._version) if is_ids else None


def _gather(result: Tensor, source: Tensor, dim: int, traced: Any) -> _Twin | None:
    if traced is None or source.dtype not in rules.FLOATS or dim not in (0, -source.dim()):
        return None
    ids, version = traced
    if not source.is_cpu or 0 in map(int, source.shape[1:]):
        return None
    described = rules.describe_gather(source, ids, ids.index.size(0))
    return _Twin(described, [(ids.index, version), *((t, t._version) for t in (source, result))])


def _follow(
    result: Any, number: int, given: Sequence[_Twin | None], args: list[Any], kwargs: dict[str, Any]
) -> _Twin | Tensor | None:
    twins = [twin if twin is not None and twin.holds() else None for twin in given]
    if not any(twins) or not isinstance(result, Tensor):
        return None
    described = [twin.described if twin else arg for twin, arg in zip(twins, args, strict=True)]
    versions = [(result, result._version), *(each for t in twins if t for each in t.versions)]
    first = described[0]
    match rules.outcome_of(_FUNCTIONS[number], described, kwargs):
        case rules.Elementwise() as outcome if outcome.result.dtype is result.dtype:
            versions += [(operand.table, operand.table._version) for operand in outcome.plain]
            return _Twin(outcome.result, versions)
        case rules.Viewed(None) | rules.Same():
            if result.dim() > 0 and rules.is_same_size(result.size(0), first.messages.entries):
                row = tuple(map(int, result.shape[1:]))
                return _Twin(Described(first.messages, row, first.dtype), versions)
        case rules.Summed() as outcome:
            return deferred.summed(outcome, first, None)
    return None


def _consume(twin: _Twin | None, traced: Any, count: int, reduce: int | None) -> Tensor | None:
    if twin is None or traced is None or not twin.holds() or traced[0].index._version != traced[1]:
        return None
    return consumers.consume(twin.described, None, traced[0], count, reduce)


_FUNCTIONS = list(rules.RULES)
_NUMBERS = {function: number for number, function in enumerate(_FUNCTIONS)}
_SUMS = {Tensor.sum, Tensor.mean, torch.sum, torch.mean}
