"""The SparseTensor class. Methods that TorchScript does not see are added in `_methods`."""

from typing import Any, Optional

import torch
from torch import Tensor

from sparsel._ops.graph import ops
from sparsel._ops.tracing import fails, known

from . import _checks, _entries, _scipy
from ._checks import ArgumentError
from ._loans import lent
from .storage import SparseStorage, get_layout


class SparseTensor:
    """A sparse matrix whose entries hold a number, a dense tensor or nothing (which acts as 1).

    Entries are sorted by row and then column unless `is_sorted` says that they are; duplicates
    are kept. A missing size becomes the largest id plus one.
    """

    def __init__(
        self,
        row: Tensor | None = None,
        rowptr: Tensor | None = None,
        col: Tensor | None = None,
        value: Tensor | None = None,
        sparse_sizes: tuple[Optional[int], Optional[int]] | None = None,
        is_sorted: bool = False,
        trust_data: bool = False,
    ) -> None:
        self.storage = SparseStorage(
            row, rowptr, col, value, sparse_sizes, is_sorted=is_sorted, trust_data=trust_data
        )

    # Other ways to build one

    @classmethod
    def from_storage(cls, storage: SparseStorage) -> "SparseTensor":
        if not isinstance(storage, SparseStorage):
            raise _checks.ArgumentTypeError(
                f"storage must be a SparseStorage, got {type(storage).__name__}"
            )
        if torch.jit.is_scripting():  # A script cannot skip the constructor.
            none = torch.empty(0, dtype=torch.int64)
            out = SparseTensor(none, None, none, None, None, is_sorted=True, trust_data=True)
        else:
            out = object.__new__(SparseTensor)
        out.storage = storage.copy()
        return out

    def _wrap(self, storage: SparseStorage) -> "SparseTensor":
        """`from_storage` for a storage that nothing else holds."""
        if torch.jit.is_scripting():
            out = self.from_storage(storage)
        else:
            out = object.__new__(SparseTensor)
            out.storage = storage
        return out

    @classmethod
    def from_edge_index(
        cls,
        edge_index: Tensor,
        edge_attr: Tensor | None = None,
        sparse_sizes: tuple[Optional[int], Optional[int]] | None = None,
        is_sorted: bool = False,
        trust_data: bool = False,
    ) -> "SparseTensor":
        row, col = _checks.split_index("edge_index", edge_index)
        return SparseTensor(row, None, col, edge_attr, sparse_sizes, is_sorted, trust_data)

    @classmethod
    def from_dense(cls, mat: Tensor, has_value: bool = True) -> "SparseTensor":
        """Keeps the cells of an [M, N, ...] tensor that are not all zero."""
        _checks.check_dense("mat", mat)
        if mat.dim() < 2:
            raise ArgumentError(f"mat must have shape [M, N, ...], got {list(mat.shape)}")
        occupied = mat if mat.dim() == 2 else mat.flatten(2).any(2)
        index = occupied.nonzero()
        row, col = index[:, 0].contiguous(), index[:, 1].contiguous()
        if torch.jit.is_scripting():
            out = SparseTensor(row[:0], None, row[:0], None, None, is_sorted=True, trust_data=True)
        else:
            out = _unfilled()
        value = mat[row, col].contiguous() if has_value else None
        out.storage._assign(row, None, col, value, (mat.size(0), mat.size(1)))
        return out

    @classmethod
    def from_torch_sparse_coo_tensor(cls, mat: Tensor, has_value: bool = True) -> "SparseTensor":
        """Duplicates are added up."""
        _check_torch_matrix(mat, torch.sparse_coo)
        mat = mat.coalesce()
        index = mat.indices()
        value = mat.values() if has_value else None
        return SparseTensor(
            index[0],
            None,
            index[1],
            value,
            (mat.size(0), mat.size(1)),
            is_sorted=False,
            trust_data=False,
        )

    @classmethod
    def from_torch_sparse_csr_tensor(cls, mat: Tensor, has_value: bool = True) -> "SparseTensor":
        _check_torch_matrix(mat, torch.sparse_csr)
        rowptr, col = mat.crow_indices().long(), mat.col_indices().long()
        value = mat.values() if has_value else None
        return SparseTensor(
            None, rowptr, col, value, (mat.size(0), mat.size(1)), is_sorted=False, trust_data=False
        )

    @classmethod
    def eye(
        cls,
        M: int,
        N: int | None = None,
        has_value: bool = True,
        dtype: torch.dtype | None = None,
        device: torch.device | None = None,
        fill_cache: bool = False,
    ) -> "SparseTensor":
        m = _checks.as_size("M", M)
        n = m if N is None else _checks.as_size("N", N)
        length = min(m, n)
        ids = torch.arange(length, device=device)
        rowptr: Tensor | None = None
        if not _entries.is_vast(m, length):
            rowptr = _diagonal_pointers(m, length, device)
        value = torch.ones(length, dtype=dtype, device=device) if has_value else None
        if torch.jit.is_scripting():
            out = SparseTensor(ids[:0], None, ids[:0], None, None, is_sorted=True, trust_data=True)
        else:
            out = _unfilled()
        storage = out.storage._assign(ids, rowptr, ids, value, (m, n))
        if fill_cache:
            storage._row_pointers()
            colptr = _diagonal_pointers(n, length, device)
            storage._rowcount, storage._colptr, storage._colcount = (
                _diagonal_counts(m, length, ids),
                colptr,
                _diagonal_counts(n, length, ids),
            )
            storage._csr2csc, storage._csc2csr = ids, ids
        return out

    def _derive(
        self,
        row: Tensor | None,
        rowptr: Tensor | None,
        col: Tensor,
        value: Tensor | None,
        sizes: tuple[int, int],
    ) -> "SparseTensor":
        """A matrix from an operator's results, which are sorted and need no checks."""
        return self._wrap(self.storage._blank()._assign(row, rowptr, col, value, sizes))

    def copy(self) -> "SparseTensor":
        """A new matrix that shares every tensor."""
        return self._wrap(self.storage.copy())

    def clone(self) -> "SparseTensor":
        """A new matrix that shares nothing."""
        return self._wrap(self.storage.clone())

    # Entries

    def coo(self) -> tuple[Tensor, Tensor, Optional[Tensor]]:
        """(row, col, value)."""
        return self.storage.row(), self.storage.col(), self.storage._value

    def csr(self) -> tuple[Tensor, Tensor, Optional[Tensor]]:
        """(rowptr, col, value)."""
        return self.storage.rowptr(), self.storage.col(), self.storage._value

    def csc(self) -> tuple[Tensor, Tensor, Optional[Tensor]]:
        """(colptr, row, value), column by column."""
        transposed = self.storage._transposed()
        return transposed.rowptr(), transposed._col, transposed._value

    def _coo(self) -> tuple[Tensor, Tensor, Optional[Tensor]]:
        return self.storage._rows(), self.storage._col, self.storage._value

    def _csr(self) -> tuple[Tensor, Tensor, Optional[Tensor]]:
        return self.storage._row_pointers(), self.storage._col, self.storage._value

    def has_value(self) -> bool:
        return self.storage._value is not None

    def set_value_(self, value: Tensor | None, layout: str | None = None) -> "SparseTensor":
        """Replaces the values with ones listed in the order that `layout` names."""
        self.storage.set_value_(value, layout)
        return self

    def set_value(self, value: Tensor | None, layout: str | None = None) -> "SparseTensor":
        return self._wrap(self.storage.set_value(value, layout))

    def _with_value(self, value: Tensor | None) -> "SparseTensor":
        return self._wrap(self.storage._with_value(value))

    def fill_value_(self, fill_value: float, dtype: torch.dtype | None = None) -> "SparseTensor":
        """Gives every entry the one number `fill_value`."""
        self.storage._value = torch.full(
            [self.nnz()], fill_value, dtype=dtype, device=self.device()
        )
        return self

    def fill_value(self, fill_value: float, dtype: torch.dtype | None = None) -> "SparseTensor":
        return self.copy().fill_value_(fill_value, dtype)

    def _value_or_ones(self, dtype: torch.dtype | None = None) -> Tensor:
        value = self.storage._value
        if value is None:
            return torch.ones(self.nnz(), dtype=dtype, device=self.device())
        return value

    def is_coalesced(self) -> bool:
        """Whether no two entries share a place."""
        return self.storage.is_coalesced()

    def coalesce(self, reduce: str = "sum") -> "SparseTensor":
        """Merges entries that share a place, by sum (or add), mean, min, max or mul."""
        return self.from_storage(self.storage.coalesce(reduce))

    def to_symmetric(self, reduce: str = "sum") -> "SparseTensor":
        """Merges the matrix with its transpose, so a sum doubles the diagonal."""
        _checks.check_merge("reduce", reduce)
        m, n = self.sparse_sizes()
        size = max(m, n)
        row, col, value = self._coo()
        if value is not None:
            value = torch.cat([value, value])
        row, col, value = ops.coalesce(
            torch.cat([row, col]), torch.cat([col, row]), value, size, size, reduce
        )
        return self._derive(row, None, col, value, (size, size))

    def fill_cache_(self) -> "SparseTensor":
        self.storage.fill_cache_()
        return self

    def clear_cache_(self) -> "SparseTensor":
        self.storage.clear_cache_()
        return self

    def __eq__(self, other: "SparseTensor") -> bool:  # type: ignore[override]
        """Whether sizes, stored entries and values are the same."""
        if not isinstance(other, SparseTensor):
            return False
        if self.sizes() != other.sizes() or self.device() != other.device():
            return False
        mine, theirs = self.storage, other.storage
        if not torch.equal(mine._col, theirs._col):
            if self.nnz() != other.nnz():
                return False
            mine, theirs = mine._sorted(), theirs._sorted()
            if not torch.equal(mine._col, theirs._col):
                return False
        if mine.has_rowptr() or theirs.has_rowptr():
            same_rows = torch.equal(mine._row_pointers(), theirs._row_pointers())
        else:
            same_rows = torch.equal(mine._rows(), theirs._rows())
        value, other_value = mine._value, theirs._value
        if value is None or other_value is None:
            return same_rows and value is None and other_value is None
        return same_rows and torch.equal(value, other_value)

    # Shape

    def sparse_sizes(self) -> tuple[int, int]:
        return self.storage._sparse_sizes

    def sparse_size(self, dim: int) -> int:
        return self.storage._sparse_sizes[_checks.as_dim(dim, 2)]

    def sparse_resize(self, sparse_sizes: tuple[int, int]) -> "SparseTensor":
        """Changes the sizes and leaves entries in place. Those that fall outside are dropped."""
        return self._wrap(self.storage.sparse_resize(sparse_sizes))

    def sparse_reshape(self, num_rows: int, num_cols: int) -> "SparseTensor":
        """Reshapes as a row-major dense matrix would. One size may be -1."""
        return self._wrap(self.storage.sparse_reshape(num_rows, num_cols))

    def sizes(self) -> list[int]:
        """The two sparse sizes, then the shape of one entry's value."""
        m, n = self.storage._sparse_sizes
        value = self.storage._value
        return [m, n] if value is None or value.dim() == 1 else [m, n] + list(value.shape[1:])

    def size(self, dim: int) -> int:
        sizes = self.sizes()
        return sizes[_checks.as_dim(dim, len(sizes))]

    def dim(self) -> int:
        value = self.storage._value
        return 2 if value is None else value.dim() + 1

    def nnz(self) -> int:
        return self.storage._col.numel()

    def numel(self) -> int:
        """How many numbers are stored."""
        value = self.storage._value
        return self.nnz() if value is None else value.numel()

    def density(self) -> float:
        m, n = self.storage._sparse_sizes
        return self.storage._col.numel() / (float(m) * float(n) if m > 0 and n > 0 else 1.0)

    def sparsity(self) -> float:
        return 1 - self.density()

    def avg_row_length(self) -> float:
        return self.storage._col.numel() / max(self.storage._sparse_sizes[0], 1)

    def avg_col_length(self) -> float:
        return self.storage._col.numel() / max(self.storage._sparse_sizes[1], 1)

    def _distances(self) -> Tensor:
        return (self.storage._rows() - self.storage._col).abs_()

    def bandwidth(self) -> int:
        """The greatest distance of an entry from the diagonal."""
        return int(self._distances().max()) if self.nnz() > 0 else 0

    def avg_bandwidth(self) -> float:
        return float(self._distances().float().mean())

    def bandwidth_proportion(self, bandwidth: int) -> float:
        """The share of entries within `bandwidth` of the diagonal."""
        return int((self._distances() <= bandwidth).count_nonzero()) / max(self.nnz(), 1)

    def is_quadratic(self) -> bool:
        m, n = self.storage._sparse_sizes
        return m == n

    def is_symmetric(self) -> bool:
        return self.is_quadratic() and self.__eq__(self._wrap(self.storage._transposed()))

    # Autograd

    def detach_(self) -> "SparseTensor":
        # Rebinding, unlike Tensor.detach_, also works on the views that narrow() makes.
        value = self.storage._value
        if value is not None:
            self.storage._value = value.detach()
        return self

    def detach(self) -> "SparseTensor":
        return self.copy().detach_()

    def requires_grad(self) -> bool:
        value = self.storage._value
        return value is not None and value.requires_grad

    def requires_grad_(
        self, requires_grad: bool = True, dtype: torch.dtype | None = None
    ) -> "SparseTensor":
        """A matrix without values first gets ones of `dtype`."""
        if requires_grad or self.has_value():
            self.storage._value = self._value_or_ones(dtype).requires_grad_(requires_grad)
        return self

    # Export. In each of these, `dtype` is that of the ones which stand in for missing values.

    def to_dense(self, dtype: torch.dtype | None = None) -> Tensor:
        """Entries that share a place add up."""
        m, n = self.sparse_sizes()
        row, col, value = _entries.summed(
            self.storage._rows(), self.storage._col, self._value_or_ones(dtype), m, n
        )
        return value.new_zeros(self.sizes()).index_put_((row, col), value)

    def to_torch_sparse_coo_tensor(self, dtype: torch.dtype | None = None) -> Tensor:
        value = self._value_or_ones(dtype)
        index = torch.stack([self.storage._rows(), self.storage._col])
        return torch.sparse_coo_tensor(
            index, value, self.sizes(), dtype=value.dtype, device=value.device
        )

    def to_torch_sparse_csr_tensor(self, dtype: torch.dtype | None = None) -> Tensor:
        rowptr, col, value = self.storage.rowptr(), self.storage.col(), self._value_or_ones(dtype)
        return torch.sparse_csr_tensor(
            rowptr, col, value, self.sizes(), dtype=value.dtype, device=value.device
        )

    def to_torch_sparse_csc_tensor(self, dtype: torch.dtype | None = None) -> Tensor:
        colptr, row, value = self.csc()
        if value is None:
            value = self._value_or_ones(dtype)
        return torch.sparse_csc_tensor(
            colptr, row, value, self.sizes(), dtype=value.dtype, device=value.device
        )

    # Placement. A matrix without values has no dtype to change.

    def _placed(self, storage: SparseStorage) -> "SparseTensor":
        return self if storage is self.storage else self._wrap(storage)

    def device(self) -> torch.device:
        return self.storage._col.device

    def to_device(self, device: torch.device, non_blocking: bool = False) -> "SparseTensor":
        return self._placed(self.storage.to_device(device, non_blocking))

    def device_as(self, tensor: Tensor, non_blocking: bool = False) -> "SparseTensor":
        return self.to_device(tensor.device, non_blocking)

    def cpu(self) -> "SparseTensor":
        return self.to_device(torch.device("cpu"), non_blocking=False)

    def is_cuda(self) -> bool:
        return self.storage._col.is_cuda

    def pin_memory(self) -> "SparseTensor":
        return self._wrap(self.storage.pin_memory())

    def is_pinned(self) -> bool:
        return self.storage.is_pinned()

    def dtype(self) -> torch.dtype:
        value = self.storage._value
        return torch.float32 if value is None else value.dtype

    def is_floating_point(self) -> bool:
        value = self.storage._value
        return value is None or value.is_floating_point()

    def type(self, dtype: torch.dtype, non_blocking: bool = False) -> "SparseTensor":
        return self._placed(self.storage.type(dtype, non_blocking))

    def type_as(self, tensor: Tensor, non_blocking: bool = False) -> "SparseTensor":
        return self.type(tensor.dtype, non_blocking)

    # These come last because three of them hide built-in types from later annotations.

    def bfloat16(self) -> "SparseTensor":
        return self.type(torch.bfloat16, non_blocking=False)

    def half(self) -> "SparseTensor":
        return self.type(torch.float16, non_blocking=False)

    def float(self) -> "SparseTensor":
        return self.type(torch.float32, non_blocking=False)

    def double(self) -> "SparseTensor":
        return self.type(torch.float64, non_blocking=False)

    def bool(self) -> "SparseTensor":
        return self.type(torch.bool, non_blocking=False)

    def byte(self) -> "SparseTensor":
        return self.type(torch.uint8, non_blocking=False)

    def char(self) -> "SparseTensor":
        return self.type(torch.int8, non_blocking=False)

    def short(self) -> "SparseTensor":
        return self.type(torch.int16, non_blocking=False)

    def int(self) -> "SparseTensor":
        return self.type(torch.int32, non_blocking=False)

    def long(self) -> "SparseTensor":
        return self.type(torch.int64, non_blocking=False)


def _diagonal_pointers(size: int, length: int, device: torch.device | None) -> Tensor:
    pointers = torch.arange(size + 1, device=device)
    return pointers if known(size == length) else pointers.clamp_(max=length)


def _diagonal_counts(size: int, length: int, like: Tensor) -> Tensor:
    counts = like.new_ones([length])
    return counts if known(size == length) else torch.constant_pad_nd(counts, [0, size - length])


def _unfilled() -> SparseTensor:
    """For `_assign` to fill, which spares a check and a copy. A script needs the constructor."""
    out = object.__new__(SparseTensor)
    out.storage = object.__new__(SparseStorage)
    return out


def _check_sparse(name: str, matrix: SparseTensor) -> None:
    if not isinstance(matrix, SparseTensor):
        raise _checks.ArgumentTypeError(
            f"{name} must be a SparseTensor, got {type(matrix).__name__}"
        )


def _check_square(src: SparseTensor) -> int:
    """Returns the size."""
    _check_sparse("src", src)
    m, n = src.sparse_sizes()
    if fails(m == n):
        raise ArgumentError(f"src must be square, got shape {src.sizes()}")
    return m


def _check_torch_matrix(mat: Tensor, layout: _checks.Layout) -> None:
    _checks.check_layout("mat", mat, layout)
    if mat.dim() - mat.dense_dim() != 2:
        raise ArgumentError(
            f"mat must have two sparse dimensions and no batch, got shape {list(mat.shape)} "
            f"with {mat.dense_dim()} dense"
        )


def from_scipy(mat: Any, has_value: bool = True) -> SparseTensor:
    """Converts a SciPy sparse matrix or array. Duplicates in COO format are added up."""
    _scipy.check_matrix("mat", mat)
    mat = mat.tocsr()
    rowptr, col = _scipy.to_tensor(mat.indptr).long(), _scipy.to_tensor(mat.indices).long()
    value = _scipy.to_tensor(mat.data) if has_value else None
    return SparseTensor(None, rowptr, col, value, mat.shape)


def to_scipy(src: SparseTensor, layout: str | None = None, dtype: torch.dtype | None = None) -> Any:
    """A SciPy matrix in `layout`. `dtype` is that of the ones that stand in for missing values."""
    layout = get_layout(layout)
    storage = src.storage._transposed() if layout == "csc" else src.storage
    first = storage._rows() if layout == "coo" else storage._row_pointers()
    value = src._value_or_ones(dtype) if storage._value is None else storage._value
    out = _scipy.build(layout, first, storage._col, value, src.sparse_sizes())
    if (out.col if layout == "coo" else out.indices).itemsize == 8:  # Narrower ones are copies.
        lent(first)
        lent(storage._col)
    return out
