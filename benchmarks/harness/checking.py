"""Compares results of different libraries, element by element, across processes."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

if TYPE_CHECKING:  # TensorFlow's processes have no torch.
    from torch import Tensor

# Blocks that fit the cache keep the check quicker than the work that it checks.
_BLOCK = 2**16


def save_reference(result: Any, prefix: str) -> list[str]:
    paths = []
    for number, array in enumerate(_arrays(result)):
        paths.append(f"{prefix}-{number}.npy")
        np.save(paths[-1], array)
    return paths


def agrees(result: Any, reference: list[str], tolerance: float) -> bool:
    """Integers must be equal. A float may be off by `tolerance` of its own plus the mean size."""
    arrays = list(_arrays(result))
    return len(arrays) == len(reference) and all(
        _close(array, np.load(path, mmap_mode="r"), tolerance)
        for array, path in zip(arrays, reference, strict=True)
    )


def _close(actual: np.ndarray, expected: np.ndarray, tolerance: float) -> bool:
    if actual.shape != expected.shape:
        return False
    if expected.dtype.kind != "f" or expected.size == 0:
        return bool((actual == expected).all())
    cuts = range(_BLOCK, expected.size, _BLOCK)
    blocks = list(zip(*(np.split(a.reshape(-1), cuts) for a in (actual, expected)), strict=True))
    floor = sum(float(np.abs(e).sum()) for _, e in blocks) / expected.size
    return all((np.abs(a - e) <= tolerance * (np.abs(e) + floor)).all() for a, e in blocks)


def _arrays(result: Any) -> Iterator[np.ndarray]:
    """Flattens a result. A sparse matrix of any library becomes its shape and sorted entries."""
    if isinstance(result, tuple | list):
        for part in result:
            yield from _arrays(part)
    elif hasattr(result, "sparse_sizes"):
        storage = getattr(result, "storage", result)
        parts = (storage.sparse_sizes(), storage.rowptr(), storage.col(), storage.value())
        yield from _arrays(parts)
    elif sp.issparse(result):
        csr = result.tocsr().sorted_indices()
        yield from _arrays((csr.shape, csr.indptr, csr.indices, csr.data))
    elif hasattr(result, "to_sparse_csr"):
        if str(result.layout) == "torch.strided":
            yield _widened(result).numpy(force=True)
        else:
            yield from _arrays(as_scipy(result.detach().to_sparse_csr()))
    elif result is not None:
        yield np.asarray(result)


def _widened(tensor: "Tensor") -> "Tensor":
    return tensor.float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor


def as_scipy(csr: "Tensor") -> sp.csr_array:
    """Shares the tensor's memory, but for half types, which SciPy lacks."""
    arrays = (_widened(csr.values()).numpy(), csr.col_indices().numpy(), csr.crow_indices().numpy())
    return sp.csr_array(arrays, tuple(csr.shape))
