"""Concatenation. A layout that every part has cached is carried over, where that is cheap."""

import torch
from torch import Tensor
from torch.jit import annotate

from sparsel._ops.graph import ops
from sparsel._ops.tracing import fails, known_of_contents

from . import _checks, _entries
from ._checks import ArgumentError
from .storage import SparseStorage, _Arrays
from .tensor import SparseTensor, _check_sparse


def cat(tensors: list[SparseTensor], dim: int | tuple[int, int] | list[int]) -> SparseTensor:
    """Joins matrices along `dim`; `dim=(0, 1)` puts them on a block diagonal.

    The other sparse size is the largest of the parts. Missing values count as ones.
    """
    if isinstance(dim, list):
        return _cat_both(tensors, dim)
    elif isinstance(dim, tuple):
        return _cat_both(tensors, list(dim))
    else:
        _check_parts(tensors)
        axis = _checks.as_dim(dim, tensors[0].dim())
        if axis == 0:
            return cat_first(tensors)
        return cat_second(tensors) if axis == 1 else _cat_values(tensors, axis)


def _cat_both(tensors: list[SparseTensor], dims: list[int]) -> SparseTensor:
    if sorted(dims) != [0, 1]:
        raise ArgumentError(f"dim must be one dimension or the pair (0, 1), got {dims}")
    return cat_diag(tensors)


def cat_first(tensors: list[SparseTensor]) -> SparseTensor:
    """Stacks matrices from top to bottom."""
    parts = _check_parts(tensors)
    widths = [part._sparse_sizes[1] for part in parts]
    return _stacked(tensors[0], parts, torch.cat([part._col for part in parts]), max(widths))


def cat_second(tensors: list[SparseTensor]) -> SparseTensor:
    """Sets matrices side by side."""
    parts = _check_parts(tensors)
    heights = [part._sparse_sizes[0] for part in parts]
    col, n = _shifted_columns(parts)
    row = torch.cat([part._rows() for part in parts])
    row, col, value = ops.sort_coo(row, col, _joined_values(parts), max(heights), n)
    out = tensors[0]._derive(row, None, col, value, (max(heights), n))
    _carry_column_counts(parts, out.storage)
    return out


def cat_diag(tensors: list[SparseTensor]) -> SparseTensor:
    """Puts matrices on a block diagonal."""
    parts = _check_parts(tensors)
    col, n = _shifted_columns(parts)
    out = _stacked(tensors[0], parts, col, n)
    _carry_column_counts(parts, out.storage)
    entries = [part._col.size(0) for part in parts]
    out.storage._csr2csc = _joined(annotate(_Arrays, [p._csr2csc for p in parts]), entries)
    out.storage._csc2csr = _joined(annotate(_Arrays, [p._csc2csr for p in parts]), entries)
    return out


def _cat_values(tensors: list[SparseTensor], dim: int) -> SparseTensor:
    first = tensors[0]
    for position, tensor in enumerate(tensors):
        sizes, expected = tensor.sizes(), first.sizes()
        if len(sizes) == len(expected):
            expected[dim] = sizes[dim]
        if sizes != expected or not _same_places(first.storage, tensor.storage):
            raise ArgumentError(
                f"tensors[{position}] must store the same places as tensors[0] of shape "
                f"{first.sizes()} to join along dim {dim}, got other places or shape {sizes}"
            )
    return first._with_value(torch.cat([tensor._value_or_ones() for tensor in tensors], dim - 1))


def _same_places(left: SparseStorage, right: SparseStorage) -> bool:
    if left._col is right._col and left._rows() is right._rows():
        return True
    if fails(left._col.size(0) == right._col.size(0)):
        return False
    return not fails(int(((left._col != right._col) | (left._rows() != right._rows())).sum()) == 0)


def _check_parts(tensors: list[SparseTensor]) -> list[SparseStorage]:
    if not torch.jit.is_scripting():
        if not isinstance(tensors, (list, tuple)):
            raise _checks.ArgumentTypeError(f"tensors must be a list, got {type(tensors).__name__}")
    if len(tensors) == 0:
        raise ArgumentError("tensors must hold at least one SparseTensor, got none")
    for tensor in tensors:
        _check_sparse("each of tensors", tensor)
    parts = [tensor.storage._settled() for tensor in tensors]
    device = tensors[0].device()
    for part in parts:
        _checks.check_device("each of tensors", part._col, device)
    return parts


def _stacked(first: SparseTensor, parts: list[SparseStorage], col: Tensor, n: int) -> SparseTensor:
    """The parts' rows one below another, with the columns that the caller worked out."""
    heights = [part._sparse_sizes[0] for part in parts]
    m = _checks.as_size("the total height of tensors", sum(heights))
    rowptr = _joined_pointers(annotate(_Arrays, [p._rowptr for p in parts]), parts)
    if rowptr is None:
        for part in parts:
            part._rows()
    row = _joined(annotate(_Arrays, [p._row for p in parts]), heights)
    out = first._derive(row, rowptr, col, _joined_values(parts), (m, n))
    out.storage._rowcount = _joined(annotate(_Arrays, [p._rowcount for p in parts]), None)
    return out


def _shifted_columns(parts: list[SparseStorage]) -> tuple[Tensor, int]:
    widths = [part._sparse_sizes[1] for part in parts]
    n = _checks.as_size("the total width of tensors", sum(widths))
    return _shifted([part._col for part in parts], widths), n


def _carry_column_counts(parts: list[SparseStorage], out: SparseStorage) -> None:
    out._colptr = _joined_pointers(annotate(_Arrays, [p._colptr for p in parts]), parts)
    out._colcount = _joined(annotate(_Arrays, [p._colcount for p in parts]), None)


def _joined_values(parts: list[SparseStorage]) -> Tensor | None:
    values = annotate(_Arrays, [p._value for p in parts])
    return _entries.joined_values("each of tensors", values, [p._col.size(0) for p in parts])


def _all_present(pieces: _Arrays) -> list[Tensor] | None:
    present: list[Tensor] = []
    for piece in pieces:
        if piece is None:
            return None
        present.append(piece)
    return present


def _shifted(pieces: list[Tensor], steps: list[int]) -> Tensor:
    """The pieces end to end, each raised by the sum of the steps before its own."""
    lengths = [piece.size(0) for piece in pieces]
    shifts = [0]
    for step in steps[:-1]:
        shifts.append(shifts[-1] + step)
    joined = torch.cat(pieces)
    if known_of_contents(joined.size(0) < 1024 * len(pieces)):  # A batch of small graphs.
        table = torch.tensor([shifts, lengths], device=joined.device)
        return joined.add_(table[0].repeat_interleave(table[1], output_size=joined.size(0)))
    for position, part in enumerate(joined.split(lengths)[1:]):
        part.add_(shifts[position + 1])
    return joined


def _joined(pieces: _Arrays, steps: list[int] | None) -> Tensor | None:
    present = _all_present(pieces)
    if present is None:
        return None
    return torch.cat(present) if steps is None else _shifted(present, steps)


def _joined_pointers(pointers: _Arrays, parts: list[SparseStorage]) -> Tensor | None:
    present = _all_present(pointers)
    if present is None:
        return None
    pieces = [present[0]] + [pointer[1:] for pointer in present[1:]]
    return _shifted(pieces, [part._col.size(0) for part in parts])
