"""Compares results of different libraries, element by element, across processes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor


def save_reference(result: Any, prefix: str) -> list[str]:
    paths = []
    for number, tensor in enumerate(_tensors(result)):
        paths.append(f"{prefix}-{number}.npy")
        np.save(paths[-1], (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy())
    return paths


def agrees(result: Any, reference: list[str], tolerance: float) -> bool:
    """Integers must be equal. A float may be off by `tolerance` of its own plus the mean size."""
    tensors = list(_tensors(result))
    return len(tensors) == len(reference) and all(
        _close(tensor, torch.from_numpy(np.load(path, mmap_mode="c")), tolerance)
        for tensor, path in zip(tensors, reference, strict=True)
    )


def _close(actual: Tensor, expected: Tensor, tolerance: float) -> bool:
    if actual.shape != expected.shape:
        return False
    if not expected.is_floating_point() or expected.numel() == 0:
        return bool((actual == expected).all())
    floor = torch.linalg.vector_norm(expected, 1) / expected.numel()
    # Blocks that fit the cache keep the check quicker than the work that it checks.
    blocks = zip(*(t.reshape(-1).split(2**16) for t in (actual, expected)), strict=True)
    return all(((a - e).abs_() <= tolerance * (e.abs() + floor)).all() for a, e in blocks)


def _tensors(result: Any) -> Iterator[Tensor]:
    """Flattens a result. A sparse matrix of any library becomes its shape and sorted entries."""
    if isinstance(result, tuple | list):
        for part in result:
            yield from _tensors(part)
    elif hasattr(result, "sparse_sizes"):
        storage = getattr(result, "storage", result)
        parts = (storage.sparse_sizes(), storage.rowptr(), storage.col(), storage.value())
        yield from _tensors(parts)
    elif sp.issparse(result):
        csr = result.tocsr().sorted_indices()
        yield from _tensors((csr.shape, csr.indptr, csr.indices, csr.data))
    elif isinstance(result, Tensor) and result.layout != torch.strided:
        yield from _tensors(as_scipy(result.detach().to_sparse_csr()))
    elif result is not None:
        yield torch.as_tensor(result).detach()


def as_scipy(csr: Tensor) -> sp.csr_array:
    """Shares the tensor's memory, but for half types, which SciPy lacks."""
    value = csr.values().to(torch.promote_types(csr.dtype, torch.float32))
    arrays = (value.numpy(), csr.col_indices().numpy(), csr.crow_indices().numpy())
    return sp.csr_array(arrays, tuple(csr.shape))
