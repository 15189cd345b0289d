"""The loss of `Node2Vec` and `MetaPath2Vec`, which writes out a row for each node of each walk.

All that it wants of them is a dot product with the walk's first. So each distinct row is looked up
once, and the products are a sampled product of those rows with themselves.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.nn.modules import module as torch_module

from sparsel._ops.graph.spmm import sampled_product
from sparsel._ops.sampling.sampling import relabel
from sparsel._ops.segments.grouping import group_ids

from . import Unrecognised
from .declining import declined
from .naming import standing_in
from .pyg_calls import SMALL, is_compiling, unless_refused, why_not_for, why_not_now

_NAMES_THAT_WE_FOLLOW = {
    "pos_rw",
    "neg_rw",
    "embedding",
    "embedding_dim",
    "sigmoid",
    "log",
    "mean",
    "EPS",
}
# Tests lower it.
FEWEST_ELEMENTS = 1 << 18


def take_over(module: ModuleType) -> None:
    models: list[Any] = [getattr(module, name, None) for name in ("Node2Vec", "MetaPath2Vec")]
    for model in models:
        code = getattr(getattr(model, "loss", None), "__code__", None)
        if code is None or not {*code.co_names, *code.co_varnames} >= _NAMES_THAT_WE_FOLLOW:
            raise Unrecognised
    for model in models:
        model.loss = standing_in(model.loss, _loss)


def _is_plain(table: Any) -> bool:
    """Whether looking a row up once is all the same to it."""
    hooks = (
        *(table._forward_hooks, table._forward_pre_hooks),
        *(table._backward_hooks, table._backward_pre_hooks),
        *(torch_module._global_forward_hooks, torch_module._global_forward_pre_hooks),
        *(torch_module._global_backward_hooks, torch_module._global_backward_pre_hooks),
    )
    is_own = type(table) is torch.nn.Embedding and "forward" not in vars(table)
    return is_own and not any(hooks) and not table.scale_grad_by_freq and table.max_norm is None


def _why_not(model: Any, walks: Tensor) -> str | None:
    if not _is_plain(model.embedding):
        return "the embedding has hooks, or options that count its lookups"
    weight = model.embedding.weight
    if why := why_not_now() or why_not_for(walks) or why_not_for(weight):
        return why
    if not (walks.is_cpu and weight.is_cpu) or weight.dtype not in (torch.float32, torch.float64):
        return "it is not float32 or float64 on the CPU"
    if walks.dim() != 2 or walks.dtype != torch.int64 or weight.size(1) != model.embedding_dim:
        return "the walks are no matrix of int64"
    return SMALL if walks[:, 1:].numel() * weight.size(1) < FEWEST_ELEMENTS else None


def _loss(original: Callable[..., Tensor], model: Any, pos_rw: Tensor, neg_rw: Tensor) -> Tensor:
    if is_compiling():
        return original(model, pos_rw, neg_rw)
    if (why := _why_not(model, pos_rw) or _why_not(model, neg_rw)) is None:
        with unless_refused():
            near, far = (_scores(model.embedding, walks).sigmoid() for walks in (pos_rw, neg_rw))
            eps = model.EPS if "Node2Vec" in original.__qualname__ else original.__globals__["EPS"]
            return -(near + eps).log().mean() - (1 - far + eps).log().mean()
    return declined(why or "an id is negative", original, model, pos_rw, neg_rw)


def _scores(table: torch.nn.Embedding, walks: Tensor) -> Tensor:
    """In the order of the walks' first nodes."""
    labels, nodes = relabel(walks.flatten(), walks.new_empty(0))
    rows, labels = table(nodes), labels.view(walks.shape)
    ptr, order = group_ids(labels[:, 0], len(nodes))
    others = labels[:, 1:].index_select(0, order)
    return sampled_product(ptr * others.size(1), others.flatten(), rows, rows)
