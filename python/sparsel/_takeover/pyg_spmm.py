"""Sends PyG's `spmm` of a SparseTensor to our `matmul`.

On CPU, PyG would convert the matrix and call `torch.sparse.mm`, whose backward sorts the entries
again at every step. PyG imports `torch_sparse` before it defines `spmm`, so the function can be
replaced before any layer has bound it.
"""

import inspect
from collections.abc import Callable
from types import FunctionType, ModuleType

import torch
from torch import Tensor

from . import Unrecognised, dropins
from .naming import named_as


def take_over(module: ModuleType) -> None:
    if not _is_recognised(module):
        raise Unrecognised
    module.spmm = _redirect(module.spmm)  # type: ignore[attr-defined]


def _is_recognised(module: ModuleType) -> bool:
    """Whether `spmm` has the signature and the detour that we know, and uses our SparseTensor."""
    spmm = getattr(module, "spmm", None)
    torch_sparse_path = getattr(getattr(module, "torch_sparse", None), "__file__", None)
    return (
        isinstance(spmm, FunctionType)
        and list(inspect.signature(spmm).parameters) == ["src", "other", "reduce"]
        and spmm.__defaults__ == ("sum",)
        and {"to_torch_sparse_csr_tensor", "matmul"} <= set(spmm.__code__.co_names)
        and torch_sparse_path is not None
        and dropins.is_ours(torch_sparse_path)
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

    if dropins.plain_import_path("torch_sparse") is None:
        # There a script's `matmul` writes out a row for each entry, and torch's product is ours.
        spmm.__prepare_scriptable__ = lambda: original  # type: ignore[attr-defined]
    return named_as(original, spmm)
