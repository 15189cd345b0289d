"""Sends PyG's `spmm` of a SparseTensor to our `matmul`.

On CPU, PyG would convert the matrix and call `torch.sparse.mm`, whose backward sorts the entries
again at every step. PyG imports `torch_sparse` before it defines `spmm`, so the function can be
replaced before any layer has bound it.
"""

import inspect
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType

import torch
from torch import Tensor

from sparsel import _imports, _profile, _takeover
from sparsel._takeover import pyg_sampler, torch_sparse_import


def install() -> None:
    if not _takeover.disabled():
        _imports.when_imported("torch_geometric.utils._spmm", _take_over)
        _imports.when_imported("torch_geometric.sampler.neighbor_sampler", pyg_sampler.take_over)
        _imports.when_imported("torch_geometric.sampler.hgt_sampler", pyg_sampler.prepare_hgt)
        _imports.when_imported("torch_geometric.index", _mend_pointers)


def _mend_pointers(module: ModuleType) -> None:
    """The torch function behind `index2ptr` ignores strides, which gives a wrong graph.

    All of PyG takes its pointers from here, and imports this module after ours.
    """
    if (original := getattr(module, "index2ptr", None)) is None:
        return

    def index2ptr(index: Tensor, size: int | None = None) -> Tensor:
        return original(index.contiguous(), size)

    if list(inspect.signature(original).parameters) == ["index", "size"]:
        module.index2ptr = _named_as(original, index2ptr)  # type: ignore[attr-defined]


def _take_over(module: ModuleType) -> None:
    if _is_recognised(module):
        module.spmm = _redirect(module.spmm)  # type: ignore[attr-defined]
    else:
        _profile.note("PyG's spmm was left as it is: sparsel does not recognise this PyG.")


def _is_recognised(module: ModuleType) -> bool:
    """Whether `spmm` has the signature and the detour that we know, and uses our SparseTensor."""
    spmm = getattr(module, "spmm", None)
    return (
        isinstance(spmm, FunctionType)
        and list(inspect.signature(spmm).parameters) == ["src", "other", "reduce"]
        and spmm.__defaults__ == ("sum",)
        and {"to_torch_sparse_csr_tensor", "matmul"} <= set(spmm.__code__.co_names)
        and getattr(module, "torch_sparse", None) is sys.modules["torch_sparse"]
    )


def _suits(columns: int, entries: int, other: Tensor, reduce: str) -> bool:
    return (
        not torch.jit.is_tracing()  # PyG's own product leaves a trace that needs only torch.
        and reduce in ["sum", "add", "mean", "min", "max"]
        and other.dim() == 2
        and other.layout == torch.strided
        and other.is_floating_point()
        # PyG answers an empty matrix with zeros, whatever its width.
        and (columns == other.size(0) or entries > 0)
    )


def _redirect(original: Callable[..., Tensor]) -> Callable[..., Tensor]:
    from torch_sparse import SparseTensor, matmul

    # With an early return, TorchScript would save code that it cannot load.
    def spmm(src: Tensor | SparseTensor, other: Tensor, reduce: str = "sum") -> Tensor:
        if isinstance(src, SparseTensor):
            if _suits(src.sparse_size(1), src.nnz(), other, reduce):
                out = matmul(src, other, reduce)
            else:
                out = original(src, other, reduce)
        else:
            out = original(src, other, reduce)
        return out

    if torch_sparse_import.plain_import_path() is None:
        # There a script's `matmul` writes out a row for each entry, and torch's product is ours.
        spmm.__prepare_scriptable__ = lambda: original  # type: ignore[attr-defined]
    return _named_as(original, spmm)


def _named_as(
    original: Callable[..., Tensor], ours: Callable[..., Tensor]
) -> Callable[..., Tensor]:
    """Not functools.wraps: TorchScript would follow __wrapped__ and compile the original alone."""
    for attribute in ("__module__", "__qualname__", "__doc__"):
        setattr(ours, attribute, getattr(original, attribute))
    return ours
