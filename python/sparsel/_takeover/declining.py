"""Leaves a call to the original, and tells the profile why and what it took."""

import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from sparsel import _profile


def declined(why: str, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if torch.compiler.is_compiling() or not _profile.is_on():
        return original(*args, **kwargs)
    first = torch.autograd._get_sequence_nr()
    with _profile.left_to_original(why) as row:
        result = original(*args, **kwargs)
    if type(result) is Tensor and not torch._C._are_functorch_transforms_active():
        _time_backward(result.grad_fn, first, row)
    return result


def _time_backward(node: Any, first: int, row: _profile.Row) -> None:
    """Of the nodes that the call has added to the graph, but for those that have a row already."""
    pending = [node]
    while pending:
        node = pending.pop()
        if node is None or not first <= node._sequence_nr() < 2**63 or "timed" in node.metadata:
            continue
        node.metadata["timed"] = True
        pending += [earlier for earlier, _ in node.next_functions]
        if not hasattr(node, "called_as"):
            _time_node(node, row)


def _time_node(node: Any, row: _profile.Row) -> None:
    starts: list[float] = []
    node.register_prehook(lambda _: starts.append(time.perf_counter()))
    node.register_hook(lambda *_: _profile.count(row, time.perf_counter() - starts.pop(), 0))
