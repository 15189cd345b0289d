"""Which of PyG's calls we serve."""

from typing import Any

import torch
from torch import Tensor

from sparsel._ops import routes
from sparsel._ops.autograd import is_observed, is_transformed
from sparsel._ops.backends import dispatch_key, may_displace
from sparsel._ops.saving import is_recorded

SMALL = "it is too small to gain"
PLAIN_CLASSES = (Tensor, torch.nn.Parameter)
FLOATS = frozenset({torch.float16, torch.bfloat16, torch.float32, torch.float64})

is_compiling = torch.compiler.is_dynamo_compiling
frame_callback = torch._C._dynamo.eval_frame.get_eval_frame_callback
_SERVED_GPUS = [kind for kind in ("cuda", "musa") if may_displace(dispatch_key(kind))]


def why_not_now() -> str | None:
    if is_compiling():
        return "it is exported or transformed" if is_recorded() or is_transformed() else None
    if is_observed():
        return "a trace, a transform or a dispatch mode is active"
    return "torch.compile has given up on this frame" if frame_callback() else None


def why_not_for(tensor: Any) -> str | None:
    if type(tensor) not in PLAIN_CLASSES:
        return f"an argument is a {type(tensor).__name__}"
    if tensor.layout is not torch.strided or tensor.is_nested:
        return "an argument is not dense"
    if tensor.is_cpu:
        return None
    kind = tensor.device.type
    is_asked_for = kind in _SERVED_GPUS or (routes.IS_FORCED and kind != "meta")
    if is_asked_for and not torch.is_autocast_enabled(kind):
        return None
    return "it is not on the CPU"


def is_fewer(count: Any, least: int) -> bool:
    """Never asks about a size that varies in a compiled graph, which would split or break it."""
    if is_compiling() or isinstance(count, torch.SymInt):
        return bool(torch.fx.experimental.symbolic_shapes.statically_known_true(count < least))
    return bool(count < least)


def plain_ids(index: Any) -> Any:
    """The tensor inside one of PyG's `Index` or `EdgeIndex`."""
    is_wrapped = type(index) is not Tensor and type(index).__name__ in ("Index", "EdgeIndex")
    return index._data if is_wrapped else index


class unless_refused:
    """Goes on if a kernel refuses its arguments, for PyG to word that. Not if a signal ends it."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _type: Any, error: BaseException | None, _traceback: Any) -> bool:
        return hasattr(error, "refusal")
