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
from sparsel._takeover import pyg_sampler


def install() -> None:
    if not _takeover.disabled():
        _imports.when_imported("torch_geometric.utils._spmm", _take_over)
        _imports.when_imported("torch_geometric.sampler.neighbor_sampler", pyg_sampler.take_over)
        _imports.when_imported("torch_geometric.sampler.hgt_sampler", pyg_sampler.prepare_hgt)
        _imports.when_imported("torch_geometric.sampler.utils", pyg_sampler.mend_pointers)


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


def _redirect(original: Callable[..., Tensor]) -> Callable[..., Tensor]:
    from torch_sparse import SparseTensor, matmul

    def spmm(src: Tensor | SparseTensor, other: Tensor, reduce: str = "sum") -> Tensor:
        if (
            isinstance(src, SparseTensor)
            and reduce in ["sum", "add", "mean", "min", "max"]
            and other.dim() == 2
            and other.layout == torch.strided
            and other.is_floating_point()
            # PyG answers an empty matrix with zeros, whatever its width.
            and (src.sparse_size(1) == other.size(0) or src.nnz() > 0)
        ):
            return matmul(src, other, reduce)
        return original(src, other, reduce)

    # Not functools.wraps: TorchScript would follow __wrapped__ and compile the original alone.
    for attribute in ("__module__", "__qualname__", "__doc__"):
        setattr(spmm, attribute, getattr(original, attribute))
    return spmm
