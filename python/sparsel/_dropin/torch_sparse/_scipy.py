"""The crossing to and from SciPy, which is imported only when it is needed."""

from typing import Any

import torch
from torch import Tensor

from ._checks import ArgumentError, ArgumentTypeError, check_vector


def check_matrix(name: str, matrix: Any) -> None:
    import scipy.sparse

    if not scipy.sparse.issparse(matrix):
        raise ArgumentTypeError(
            f"{name} must be a SciPy sparse matrix, got {type(matrix).__name__}"
        )
    if matrix.ndim != 2:
        raise ArgumentError(f"{name} must be two-dimensional, got shape {list(matrix.shape)}")


def to_tensor(array: Any) -> Tensor:
    """Shares a NumPy array's memory, unless it is read-only or runs backwards."""
    can_share = array.flags.writeable and all(stride >= 0 for stride in array.strides)
    return torch.from_numpy(array if can_share else array.copy())


def build(layout: str, first: Tensor, second: Tensor, value: Tensor, shape: tuple[int, int]) -> Any:
    """A SciPy matrix from the triple that `coo()`, `csr()` or `csc()` returns."""
    import scipy.sparse

    check_vector("value", value)
    if value.dtype in (torch.float16, torch.bfloat16):
        raise ArgumentError(f"value must have a dtype that SciPy supports, got {value.dtype}")
    major, minor, data = (tensor.numpy(force=True) for tensor in (first, second, value))
    if layout == "coo":
        return scipy.sparse.coo_matrix((data, (major, minor)), shape)
    compressed = scipy.sparse.csr_matrix if layout == "csr" else scipy.sparse.csc_matrix
    return compressed((data, minor, major), shape)
