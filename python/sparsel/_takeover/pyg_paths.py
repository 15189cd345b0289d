"""Keeps PyG from taking worse paths because it sees our companions, whatever else is disabled.

With pyg-lib, `RGCNConv` averages over all relations at once and `HeteroDictLinear` may mislabel its
results, so those paths are never taken. Others settle ties in another way, or put the companion
into a saved model. They are taken only if they were before, because an original is installed.
"""

import functools
import importlib.util
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from sparsel import _imports

from . import companions
from .naming import standing_in
from .pyg_calls import plain_ids, why_not_for, why_not_now

# The flags that modules of PyG are not shown.
_Flags = dict[str, list[str]]
_NEVER: _Flags = {
    "nn.conv.rgcn_conv": ["WITH_SEGMM"],
    "nn.dense.linear": ["WITH_SEGMM", "WITH_GMM"],
    "nn.to_hetero_module": ["WITH_PYG_LIB"],
}


def keep_despite(package: str) -> None:
    keep = _without_pyg_lib if package == "pyg_lib" else _without_torch_scatter
    has_original = companions.LOADED[package].has_original
    _imports.when_imported("torch_geometric.nn", lambda _: keep(has_original))


def _without_pyg_lib(has_original: bool) -> None:
    _hide(_NEVER)
    if not has_original:
        _hide({"utils._softmax": ["WITH_SOFTMAX"], "utils._index_sort": ["WITH_INDEX_SORT"]})
        if importlib.util.find_spec("pandas") is not None:
            _hide({"hash_tensor": ["WITH_CPU_HASH_MAP"]})


def _without_torch_scatter(has_original: bool) -> None:
    module: Any = sys.modules.get("torch_geometric.utils._segment")
    if not has_original and hasattr(module, "_torch_segment"):
        module._torch_segment = standing_in(module._torch_segment, _segment)
        module._torch_segment.__prepare_scriptable__ = lambda: _scripted_segment
        users = ("utils._scatter", "utils._segment", "utils._softmax")
        _hide({name: ["WITH_TORCH_SCATTER"] for name in users})


def _hide(flags_by_module: _Flags) -> None:
    """A module reads them as `torch_geometric.typing.FLAG`, and so does TorchScript."""
    for name, flags in flags_by_module.items():
        _imports.when_imported(f"torch_geometric.{name}", functools.partial(_hide_from, flags))


def _hide_from(flags: list[str], module: Any) -> None:
    if (package := getattr(module, "torch_geometric", None)) is not None:
        typing = _view_of(package.typing, dict.fromkeys(flags, False))
        module.torch_geometric = _view_of(package, {"typing": typing})


def _view_of(module: ModuleType, changes: dict[str, Any]) -> ModuleType:
    view = ModuleType(module.__name__)
    vars(view).update(changes, __getattr__=functools.partial(getattr, module))
    return view


def _segment(
    original: Callable[..., Tensor], src: Tensor, ptr: Tensor, reduce: str = "sum"
) -> Tensor:
    """Torch's own maxima share the gradient of a tie. It has no segments in other dimensions."""
    is_same = reduce in ("sum", "mean") and src.is_floating_point()
    if ptr.dim() == 1 and (not is_same or why_not_for(src) or why_not_now()):
        return original(src, ptr, reduce)
    return sys.modules["torch_scatter"].segment_csr(src, plain_ids(ptr), reduce=reduce)


def _scripted_segment(src: Tensor, ptr: Tensor, reduce: str = "sum") -> Tensor:
    """In any dimension, and with torch alone."""
    axis = ptr.dim() - 1
    offsets = ptr.expand(list(src.shape[:axis]) + [-1]).contiguous()  # noqa: RUF005
    if reduce in ["min", "max"]:
        extremes = torch._segment_reduce(src, reduce, offsets=offsets, axis=axis)
        return extremes.masked_fill(extremes.isinf(), 0)
    return torch._segment_reduce(src, reduce, offsets=offsets, axis=axis, initial=0)
