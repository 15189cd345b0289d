"""The arrays behind a SparseTensor.

TorchScript compiles this class and SparseTensor whole. In their methods it cannot read `|` inside
brackets, and does not know the default arguments of the class's own methods.
"""

import warnings
from typing import Optional

import torch
from torch import Tensor

from sparsel._ops.graph import ops
from sparsel._ops.tracing import known, known_of_contents

from . import _checks, _entries, _saved
from ._checks import ArgumentError
from ._loans import lent, may_have_changed

layouts = ["coo", "csr", "csc"]

_Arrays = list[Optional[Tensor]]


def get_layout(layout: str | None = None) -> str:
    """Checks the name of an entry order. None warns and means "coo"."""
    if layout is None:
        if not torch.compiler.is_compiling():  # A warning would break the graph.
            warnings.warn(
                "`layout` argument unset, so entries are taken to be in 'coo' order: by row, "
                "then by column",
                stacklevel=2,
            )
        return "coo"
    if layout != "coo":
        _checks.check_choice("layout", layout, ["coo", "csr", "csc"])
    return layout


class SparseStorage:
    """Entries sorted by row and then column, with other layouts computed on demand and kept.

    At least one of `row` and `rowptr` is present. With `row`, the indices are copied. Other
    index tensors are shared, so a layout is checked against them before it is used. The attribute
    names are the pickle format, and in a script those of the original.

    `is_sorted=True` keeps the entries in their order. Ids are checked whatever `trust_data` says,
    since a bad one would reach libraries that do not check.
    """

    def __init__(
        self,
        row: Tensor | None = None,
        rowptr: Tensor | None = None,
        col: Tensor | None = None,
        value: Tensor | None = None,
        sparse_sizes: tuple[Optional[int], Optional[int]] | None = None,
        rowcount: Tensor | None = None,
        colptr: Tensor | None = None,
        colcount: Tensor | None = None,
        csr2csc: Tensor | None = None,
        csc2csr: Tensor | None = None,
        is_sorted: bool = False,
        trust_data: bool = False,
    ) -> None:
        if col is None:
            raise ArgumentError("col is required, got None")
        if row is None and rowptr is None:
            raise ArgumentError("row or rowptr is required, got None for both")
        col = _checks.as_ids("col", col)
        entries, device = col.size(0), col.device
        row = _checks.as_ids_of("row", row, entries, device)
        value = _checks.as_value("value", value, entries, device)
        height, width = _stated_sizes(sparse_sizes)

        if rowptr is not None:
            if height is None:
                height = max(_checks.as_ids("rowptr", rowptr).size(0) - 1, 0)
            rowptr = _checks.as_ids_of("rowptr", rowptr, height + 1, device)
            _checks.check_pointer("rowptr", rowptr, entries)
        is_coo = row is not None
        if is_coo and rowptr is not None:
            rowptr = rowptr.clone()
        if row is None and rowptr is not None and not is_sorted:
            row = ops.ptr2ind(rowptr, entries)

        found: list[int] = ops.survey(row, col).tolist()
        m = _checks.size_holding("row", found[0], found[1], height)
        n = _checks.size_holding("col", found[2], found[3], width)
        colptr = _checks.as_ids_of("colptr", colptr, n + 1, device)
        _checks.check_pointer("colptr", colptr, entries)

        if row is not None and not is_sorted and not known_of_contents(found[4] >= 1):
            row, col, value = ops.sort_coo(row, col, value, m, n)
            csr2csc, csc2csr = None, None
        elif row is not None and is_coo:
            row, col = row.clone(), col.clone()
        else:
            lent(col, any([x is not None for x in [colptr, colcount, csr2csc, csc2csr]]))  # noqa: C419

        self._row: Tensor | None = row
        self._rowptr: Tensor | None = rowptr
        self._col: Tensor = col
        self._value: Tensor | None = value
        self._sparse_sizes: tuple[int, int] = (m, n)
        self._rowcount: Tensor | None = _checks.as_ids_of("rowcount", rowcount, m, device)
        self._colptr: Tensor | None = colptr
        self._colcount: Tensor | None = _checks.as_ids_of("colcount", colcount, n, device)
        self._csr2csc: Tensor | None = _checks.as_ids_of("csr2csc", csr2csc, entries, device)
        self._csc2csr: Tensor | None = _checks.as_ids_of("csc2csr", csc2csr, entries, device)
        for given in [self._rowcount, colptr, self._colcount, self._csr2csc, self._csc2csr]:
            if given is not None:
                lent(given)
        if is_coo:
            self._check_rows()
        elif rowptr is not None:
            lent(rowptr, row is not None or rowcount is not None)

    def _assign(
        self,
        row: Tensor | None,
        rowptr: Tensor | None,
        col: Tensor,
        value: Tensor | None,
        sparse_sizes: tuple[int, int],
    ) -> "SparseStorage":
        """Sets every field, from arrays that need no checks. Nothing stays cached."""
        self._row, self._rowptr, self._col, self._value = row, rowptr, col, value
        self._sparse_sizes = sparse_sizes
        self._rowcount, self._colptr, self._colcount = None, None, None
        self._csr2csc, self._csc2csr = None, None
        return self

    @classmethod
    def empty(cls) -> "SparseStorage":
        """A 0 x 0 storage."""
        none = torch.empty(0, dtype=torch.int64)
        return SparseStorage(
            none,
            None,
            none,
            None,
            None,
            None,
            None,
            None,
            None,
            None,
            is_sorted=True,
            trust_data=True,
        )

    def _blank(self) -> "SparseStorage":
        """An object for `_assign` to fill. TorchScript cannot skip the constructor."""
        if torch.jit.is_scripting():
            return self.empty()
        else:
            return object.__new__(SparseStorage)

    # Layouts. The public getters lend their tensors to the program, and the private ones do not.

    def has_row(self) -> bool:
        return self._row is not None

    def row(self) -> Tensor:
        return lent(self._rows())

    def has_rowptr(self) -> bool:
        return self._rowptr is not None

    def rowptr(self) -> Tensor:
        return lent(self._row_pointers())

    def col(self) -> Tensor:
        return lent(self._col)

    def has_rowcount(self) -> bool:
        return self._rowcount is not None

    def rowcount(self) -> Tensor:
        return lent(self._row_counts())

    def has_colptr(self) -> bool:
        return self._colptr is not None

    def colptr(self) -> Tensor:
        return lent(self._col_pointers())

    def has_colcount(self) -> bool:
        return self._colcount is not None

    def colcount(self) -> Tensor:
        return lent(self._col_counts())

    def has_csr2csc(self) -> bool:
        return self._csr2csc is not None

    def csr2csc(self) -> Tensor:
        """The permutation for which `x[csr2csc]` lists per-entry data column by column."""
        return lent(self._column_order())

    def has_csc2csr(self) -> bool:
        return self._csc2csr is not None

    def csc2csr(self) -> Tensor:
        """The inverse of `csr2csc`."""
        return lent(self._row_order())

    def _rows(self) -> Tensor:
        row, rowptr = self._row, self._rowptr
        if rowptr is not None and may_have_changed(rowptr):
            self._check_rows()
        if row is None:
            assert rowptr is not None
            row = ops.ptr2ind(rowptr, self._col.size(0))
            self._row = self._keepable(row)
        return row

    def _row_pointers(self) -> Tensor:
        return self._pointers_to_read(True)

    def _pointers_to_read(self, reads_all: bool) -> Tensor:
        """A caller that reads only some rows must not pay for a look at all of them."""
        row, rowptr = self._row, self._rowptr
        if row is not None and may_have_changed(row, reads_all or rowptr is None):
            self._check_rows()
        if rowptr is None:
            assert row is not None
            rowptr = _saved.pointers(row, self._sparse_sizes[0])
            self._rowptr = self._keepable(rowptr)
        return rowptr

    def _check_rows(self) -> None:
        row, rowptr = self._row, self._rowptr
        if row is not None and rowptr is not None:
            _checks.check_same_rows(_saved.pointers(row, self._sparse_sizes[0]), rowptr)

    def _fresh(self, layout: Tensor | None) -> Tensor | None:
        """A cached layout of the columns, unless it or they may have been written to since."""
        if may_have_changed(self._col) or layout is None:
            return None
        return None if may_have_changed(layout) else layout

    def _settled(self) -> "SparseStorage":
        """Itself, or a copy with no stale layout, for callers that carry layouts elsewhere."""
        if self._row is not None and self._rowptr is not None:
            self._rows()
            self._row_pointers()
        has_counts = self._rowcount is not None or self._colcount is not None
        has_order = self._csr2csc is not None or self._csc2csr is not None
        if not has_counts and not has_order and self._colptr is None:
            return self
        out = self.copy()
        if self._rowcount is not None:
            out._rowcount = self._row_counts()
        out._colptr, out._colcount = self._fresh(self._colptr), self._fresh(self._colcount)
        out._csr2csc, out._csc2csr = self._fresh(self._csr2csc), self._fresh(self._csc2csr)
        return out

    def _row_counts(self) -> Tensor:
        rowptr, rowcount = self._row_pointers(), self._rowcount
        if may_have_changed(rowptr) or rowcount is None or may_have_changed(rowcount):
            rowcount = rowptr.diff()
            self._rowcount = self._keepable(rowcount)
        return rowcount

    def _col_pointers(self) -> Tensor:
        colptr = self._fresh(self._colptr)
        if colptr is None:
            colptr = torch.constant_pad_nd(self._col_counts().cumsum(0), [1, 0])
            self._colptr = self._keepable(colptr)
        return colptr

    def _col_counts(self) -> Tensor:
        colcount = self._fresh(self._colcount)
        if colcount is None:
            n, colptr = self._sparse_sizes[1], self._fresh(self._colptr)
            colcount = _entries.count_ids(self._col, n) if colptr is None else colptr.diff()
            self._colcount = self._keepable(colcount)
        return colcount

    def _column_order(self) -> Tensor:
        order = self._fresh(self._csr2csc)
        if order is None:
            m, n = self._sparse_sizes
            if self._is_vast():
                order = ops.sort_order(self._col, self._rows(), n, m)
            else:
                colptr, _, order = ops.transpose_order(self._row_pointers(), self._col, n)
                self._colptr = self._keepable(colptr)
            self._csr2csc = self._keepable(order)
        return order

    def _row_order(self) -> Tensor:
        inverse = self._fresh(self._csc2csr)
        if inverse is None:
            order = self._column_order()
            positions = torch.arange(order.size(0), device=order.device)
            inverse = torch.zeros_like(order).scatter_(0, order, positions)
            self._csc2csr = self._keepable(inverse)
        return inverse

    def _keepable(self, layout: Tensor) -> Tensor | None:
        """What may be cached of a layout, so that it still serves when the present mode is over."""
        if not torch.jit.is_scripting():
            if torch.compiler.is_dynamo_compiling():
                return layout
            if type(layout) is not type(self._col):  # A stand-in made by torch.export.
                return None
            if layout.is_inference() and not self._col.is_inference():
                with torch.inference_mode(False):
                    return layout.clone()
        return layout

    def _is_vast(self) -> bool:
        m, n = self._sparse_sizes
        return _entries.is_vast(max(m, n), self._col.size(0))

    def _transposed(self) -> "SparseStorage":
        m, n = self._sparse_sizes
        row: Tensor | None = None
        cached = self._settled()
        rowptr = cached._colptr
        if cached._csr2csc is None and not self._is_vast():
            pointers = self._pointers_to_read(False)  # They have just been checked.
            rowptr, col, value = ops.transpose(pointers, self._col, self._value, n)
        else:
            order = self._column_order()
            col, value = self._rows().index_select(0, order), _entries.take(self._value, order)
            if rowptr is None:
                row = self._col.index_select(0, order)
        out = self._blank()._assign(row, rowptr, col, value, (n, m))
        out._rowcount, out._colptr, out._colcount = cached._colcount, self._rowptr, cached._rowcount
        out._csr2csc, out._csc2csr = cached._csc2csr, cached._csr2csc
        return out

    def fill_cache_(self) -> "SparseStorage":
        self._rows()
        self._row_counts()
        self._row_pointers()
        self._row_order()
        self._column_order()
        self._col_counts()
        self._col_pointers()
        return self

    def clear_cache_(self) -> "SparseStorage":
        """Drops everything but `row`, `rowptr`, `col` and `value`."""
        if not torch.jit.is_scripting():
            if not torch.compiler.is_compiling():
                ops.forget_groupings(self._col)
        return self._assign(self._row, self._rowptr, self._col, self._value, self._sparse_sizes)

    def cached_keys(self) -> list[str]:
        names = ["rowcount", "colptr", "colcount", "csr2csc", "csc2csr"]
        caches = [self._rowcount, self._colptr, self._colcount, self._csr2csc, self._csc2csr]
        keys: list[str] = []
        for position, cache in enumerate(caches):
            if cache is not None:
                keys.append(names[position])
        return keys

    def num_cached_keys(self) -> int:
        return len(self.cached_keys())

    # Values

    def has_value(self) -> bool:
        return self._value is not None

    def value(self) -> Tensor | None:
        return self._value

    def set_value_(self, value: Tensor | None, layout: str | None = None) -> "SparseStorage":
        """Replaces the values with ones listed in the order that `layout` names."""
        value = _checks.as_value("value", value, self._col.size(0), self._col.device)
        if value is not None and get_layout(layout) == "csc":
            value = value.index_select(0, self._row_order())
        self._value = value
        return self

    def set_value(self, value: Tensor | None, layout: str | None = None) -> "SparseStorage":
        return self.copy().set_value_(value, layout)

    def _with_value(self, value: Tensor | None) -> "SparseStorage":
        out = self._blank()._assign(self._row, self._rowptr, self._col, value, self._sparse_sizes)
        out._rowcount, out._colptr, out._colcount = self._rowcount, self._colptr, self._colcount
        out._csr2csc, out._csc2csr = self._csr2csc, self._csc2csr
        return out

    def is_coalesced(self) -> bool:
        """Whether no two entries share a place."""
        return _entries.order_of(self._rows(), self._col) == 2

    def _sorted(self) -> "SparseStorage":
        """Itself, unless `is_sorted=True` was not the whole truth."""
        if known_of_contents(_entries.order_of(self._rows(), self._col) >= 1):
            return self
        m, n = self._sparse_sizes
        row, col, value = ops.sort_coo(self._rows(), self._col, self._value, m, n)
        return self._blank()._assign(row, None, col, value, (m, n))

    def coalesce(self, reduce: str = "add") -> "SparseStorage":
        """Merges entries that share a place, by sum (or add), mean, min, max or mul."""
        _checks.check_merge("reduce", reduce)
        if known_of_contents(_entries.order_of(self._rows(), self._col) >= 2):
            return self
        m, n = self._sparse_sizes
        row, col, value = ops.coalesce(self._rows(), self._col, self._value, m, n, reduce)
        return self._blank()._assign(row, None, col, value, (m, n))

    # Shape

    def sparse_sizes(self) -> tuple[int, int]:
        return self._sparse_sizes

    def sparse_size(self, dim: int) -> int:
        return self._sparse_sizes[_checks.as_dim(dim, 2)]

    def sparse_resize(self, sparse_sizes: tuple[int, int]) -> "SparseStorage":
        """Changes the sizes and leaves entries in place. Those that fall outside are dropped."""
        m, n = _stated_sizes(sparse_sizes)
        if m is None or n is None:
            raise ArgumentError(f"sparse_sizes must hold two integers, got {sparse_sizes}")
        old_m, old_n = self._sparse_sizes
        if not (known(m >= old_m) and known(n >= old_n)):
            row, col = self._rows(), self._col
            row, col, value = ops.filter_entries(row, col, self._value, (row < m) & (col < n))
            return self._blank()._assign(row, None, col, value, (m, n))

        out = self.copy()
        out._sparse_sizes = (m, n)
        if not known(n == old_n):
            out._colptr, out._colcount = None, None
        if not known(m == old_m):
            entries, rowptr = self._col.size(0), self._rowptr
            if rowptr is None or _entries.is_vast(m, entries):
                out._row, out._rowptr = self._rows(), None
            else:
                out._rowptr = torch.cat([self._row_pointers(), rowptr[-1:].expand(m - old_m)])
            out._rowcount = None
        return out

    def sparse_reshape(self, num_rows: int, num_cols: int) -> "SparseStorage":
        """Reshapes as a row-major dense matrix would. One size may be -1."""
        m, n = self._sparse_sizes
        sizes = _entries.reshaped_sizes(m, n, num_rows, num_cols)
        row, col = _entries.reflow(self._rows(), self._col, m, n, max(sizes[1], 1))
        return self._blank()._assign(row, None, col, self._value, sizes)

    # Copies and placement

    def _tensors(self) -> _Arrays:
        col: Tensor | None = self._col
        caches = [self._rowcount, self._colptr, self._colcount, self._csr2csc, self._csc2csr]
        return [self._row, self._rowptr, col, self._value] + caches

    def _with_tensors(self, tensors: _Arrays) -> "SparseStorage":
        row, rowptr, col, value = tensors[:4]
        assert col is not None
        out = self._blank()._assign(row, rowptr, col, value, self._sparse_sizes)
        out._rowcount, out._colptr, out._colcount, out._csr2csc, out._csc2csr = tensors[4:]
        return out

    def copy(self) -> "SparseStorage":
        """A new storage that shares every tensor."""
        return self._with_value(self._value)

    def clone(self) -> "SparseStorage":
        """A new storage that shares nothing."""
        clones: _Arrays = [None if x is None else x.clone() for x in self._settled()._tensors()]
        return self._with_tensors(clones)

    def type(self, dtype: torch.dtype, non_blocking: bool = False) -> "SparseStorage":
        value = self._value
        if value is None or value.dtype == dtype:
            return self
        return self._with_value(value.to(dtype=dtype, non_blocking=non_blocking))

    def type_as(self, tensor: Tensor, non_blocking: bool = False) -> "SparseStorage":
        return self.type(tensor.dtype, non_blocking)

    def to_device(self, device: torch.device, non_blocking: bool = False) -> "SparseStorage":
        if device == self._col.device:
            return self
        moved: _Arrays = [
            None if x is None else x.to(device, non_blocking=non_blocking)
            for x in self._settled()._tensors()
        ]
        return self._with_tensors(moved)

    def device_as(self, tensor: Tensor, non_blocking: bool = False) -> "SparseStorage":
        return self.to_device(tensor.device, non_blocking)

    def cuda(self) -> "SparseStorage":
        return self if self._col.is_cuda else self.to_device(torch.device("cuda"), False)

    def pin_memory(self) -> "SparseStorage":
        pinned: _Arrays = [
            None if x is None else x.pin_memory() for x in self._settled()._tensors()
        ]
        return self._with_tensors(pinned)

    def is_pinned(self) -> bool:
        return all([x is None or x.is_pinned() for x in self._tensors()])  # noqa: C419

    @torch.jit.unused
    def share_memory_(self) -> "SparseStorage":
        for tensor in self._tensors():
            if tensor is not None:
                tensor.share_memory_()
        return self

    @torch.jit.unused
    def is_shared(self) -> bool:
        return self._col.is_shared() and all([x is None or x.is_shared() for x in self._tensors()])  # noqa: C419


def _stated_sizes(
    sizes: tuple[Optional[int], Optional[int]] | None,
) -> tuple[Optional[int], Optional[int]]:
    if sizes is None:
        return None, None
    if not torch.jit.is_scripting():
        _checks.check_pair("sparse_sizes", sizes)
    m, n = sizes[0], sizes[1]
    return (
        None if m is None else _checks.as_size("sparse_sizes[0]", m),
        None if n is None else _checks.as_size("sparse_sizes[1]", n),
    )
