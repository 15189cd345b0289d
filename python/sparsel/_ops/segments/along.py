"""Segments along any dimension of a tensor, by an index or by pointers that broadcast to it.

The dimensions in which those vary are laid end to end as the rows of a table, and the others as its
columns. So each job is one call of a kernel.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..autograd import has_values
from ..checks import INDEX_DTYPES, check_dtype, first_true
from ..errors import Refusal, bad_argument
from ..graph.convert import ptr2ind
from ..reduce import CODES
from .by_ids import reduce_by_ids, take_by_ids
from .extremes import extremes_by_ids, extremes_by_pointers
from .segments import segment_reduce


def checked_dim(dim: int, rank: int) -> int:
    if not -rank <= dim < rank:
        raise Refusal(IndexError, "dim", f" is {dim}, but src has {rank} dimensions").error()
    return dim % rank


def size_from(value: Tensor) -> Any:
    """The number in a tensor, which a compiled graph then takes for a size."""
    size = value.clamp(min=0).item()
    torch._check(size >= 0)
    return size


def count_of(index: Tensor) -> Any:
    if not has_values(index):  # Nor, then, a known length.
        return size_from(pad(index.flatten(), [0, 1], value=-1).max() + 1)
    return max(int(index.max()) + 1, 0) if index.numel() > 0 else 0


def as_size(count: Any) -> Any:
    """Programs also give a tensor, such as `index.max() + 1`."""
    return size_from(count) if isinstance(count, Tensor) else count


class Segments:
    """`shape` is that of the entries. That of the results has `count` in dimension `dim`."""

    def __init__(self, name: str, given: Tensor, shape: torch.Size, dim: int, count: int) -> None:
        """`given` has the dimensions of `shape`, or the first of them."""
        others = [at for at in range(given.dim()) if at != dim]
        fits = given.dim() <= len(shape) and all(given.size(at) in (1, shape[at]) for at in others)
        if not fits:
            raise _misfit(name, given, shape)
        varying = [at for at in others if given.size(at) != 1 and given.stride(at) != 0]
        self.dim, self.count, self.entries = dim, count, shape[dim]
        self._shape = list(shape)
        self._varying = sorted([dim, *varying])
        self._order = self._varying + [at for at in range(len(shape)) if at not in self._varying]
        self._outer = math.prod(shape[at] for at in varying if at < dim)
        self._inner = math.prod(shape[at] for at in varying if at > dim)

    def reduce(self, src: Tensor, reduce: str) -> Tensor:
        raise NotImplementedError

    def extremes(self, src: Tensor, reduce: str) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def lengths(self, device: torch.device) -> Tensor:
        """How many entries each segment has, in a shape that broadcasts to the results."""
        shape = [size if at in self._varying else 1 for at, size in enumerate(self._shape)]
        return self.reduce(torch.ones(shape, dtype=torch.int64, device=device), "sum")

    @property
    def is_shared(self) -> bool:
        """Whether all slices along `dim` have the same segments."""
        return len(self._varying) == 1

    def result_shape(self) -> list[int]:
        return [*self._shape[: self.dim], self.count, *self._shape[self.dim + 1 :]]

    def as_table(self, tensor: Tensor) -> Tensor:
        if self.is_shared and self.dim == 0 and tensor.dim() == 2:
            return tensor
        moved, split = tensor.permute(self._order), len(self._varying)
        return moved.reshape(math.prod(moved.shape[:split]), math.prod(moved.shape[split:]))

    def shaped(self, table: Tensor, like: Tensor, length: int) -> Tensor:
        """Undoes `as_table`, for another length of `dim`."""
        if self.is_shared and self.dim == 0 and like.dim() == 2:
            return table
        moved = table.reshape([length if at == self.dim else like.size(at) for at in self._order])
        return moved.permute([self._order.index(at) for at in range(like.dim())]).contiguous()

    def _without_repeats(self, given: Tensor) -> Tensor:
        """Only the dimensions in which it varies."""
        if given.dim() == 1:
            return given
        if any(given.size(at) == 0 for at in range(given.dim()) if at not in self._varying):
            return given.new_zeros([given.size(at) for at in self._varying])
        return given[tuple(slice(None) if at in self._varying else 0 for at in range(given.dim()))]

    def _positions(self, rows: Tensor) -> Tensor:
        """Where the rows of a table lie along `dim`. The row after the last stands for none."""
        if self.is_shared or self.entries == 0:
            return rows
        none = rows == self._outer * self.entries * self._inner
        return (rows // self._inner % self.entries).masked_fill_(none, self.entries)


def _misfit(name: str, given: Tensor, shape: torch.Size) -> Exception:
    return bad_argument(name, f" of shape {list(given.shape)} does not suit {list(shape)}")


class ByIndex(Segments):
    def __init__(self, index: Tensor, shape: torch.Size, dim: int, count: int | None) -> None:
        """An index of one dimension lies along `dim`."""
        if index.dtype not in INDEX_DTYPES and index.numel() == 0:  # As `torch.tensor([])` is.
            index = index.long()
        check_dtype("index", index, INDEX_DTYPES)
        dim = checked_dim(dim, len(shape))
        count = count_of(index) if count is None else count
        if isinstance(count, int) and count < 0:
            raise bad_argument("dim_size", f" must not be negative, but is {count}")
        if index.dim() <= dim:
            ones = [1] * (dim + 1 - index.dim())
            index = index.view(
                [*ones, index.size(0)] if index.dim() == 1 else [*index.shape, *ones]
            )
        super().__init__("index", index, shape, dim, count)
        if index.size(dim) != self.entries:
            if index.size(dim) != 1:
                raise _misfit("index", index, shape)
            index = index.expand([self.entries if at == dim else -1 for at in range(index.dim())])
        self.ids = self._without_repeats(index)
        self.all_segments = self._outer * count * self._inner
        if not self.is_shared:
            self.ids = self._numbered(self.ids.reshape(self._outer, self.entries, self._inner))

    def _numbered(self, ids: Tensor) -> Tensor:
        """Gives each slice segments of its own. A bad id must not turn into another slice's."""
        ids = ids.long()
        starts = torch.arange(self._outer, device=ids.device).view(-1, 1, 1) * self.count
        offsets = starts * self._inner + torch.arange(self._inner, device=ids.device)
        numbered = torch.add(offsets, ids, alpha=self._inner).flatten()
        if not has_values(ids):
            return numbered.masked_fill(((ids < 0) | (ids >= self.count)).flatten(), -1)
        for id_ in map(int, torch.aminmax(ids)) if ids.numel() > 0 else ():
            if not 0 <= id_ < self.count:
                problem = f" holds {id_}, outside [0, {self.count})"
                raise Refusal(IndexError, "index", problem).error()
        return numbered

    def reduce(self, src: Tensor, reduce: str) -> Tensor:
        table = reduce_by_ids(self.ids, self.as_table(src), self.all_segments, reduce)
        return self.shaped(table, src, self.count)

    def extremes(self, src: Tensor, reduce: str) -> tuple[Tensor, Tensor]:
        table = self.as_table(src)
        out, rows = extremes_by_ids(self.ids, table, self.all_segments, CODES[reduce])
        return self.shaped(out, src, self.count), self.shaped(
            self._positions(rows), src, self.count
        )

    def spread(self, results: Tensor) -> Tensor:
        """Gives each entry its segment's result."""
        return self.shaped(take_by_ids(self.ids, self.as_table(results)), results, self.entries)


class ByPointers(Segments):
    """The segments lie along the last dimension of `indptr`, and need not cover it."""

    def __init__(self, indptr: Tensor, shape: torch.Size) -> None:
        check_dtype("indptr", indptr, INDEX_DTYPES)
        if not 0 < indptr.dim() <= len(shape):
            raise _misfit("indptr", indptr, shape)
        if indptr.size(-1) == 0:
            indptr = pad(indptr, [1, 0])
        super().__init__("indptr", indptr, shape, indptr.dim() - 1, indptr.size(-1) - 1)
        ptr = self._without_repeats(indptr)
        self._first, self._last = 0, self.entries
        self._is_padded = not (self.is_shared and ptr.is_cpu and has_values(ptr))
        if self._is_padded:
            self._ptr = self._padded(ptr.reshape(self._outer, self.count + 1).long())
            return
        self._first, self._last = int(ptr[0]), int(ptr[-1])
        if not 0 <= self._first <= self._last <= self.entries or self._first > 0:
            self._check(ptr.view(1, -1))
        self._ptr = ptr - self._first if self._first > 0 else ptr

    def _padded(self, ptr: Tensor) -> Tensor:
        """Each slice gets a spare segment at either end, so that no pointer has to be read."""
        if ptr.is_cpu and has_values(ptr):
            self._check(ptr)
        starts = torch.arange(self._outer + 1, device=ptr.device) * self.entries
        return torch.cat([(pad(ptr, [1, 0]) + starts[:-1, None]).flatten(), starts[-1:]])

    def _check(self, ptr: Tensor) -> None:
        steps = pad(pad(ptr, [1, 0]), [0, 1], value=self.entries).diff()
        if (at := first_true(steps.flatten() < 0)) is not None:
            row, place = divmod(at, self.count + 2)
            place = min(place, self.count)
            problem = f" must ascend within [0, {self.entries}], but has {int(ptr[row, place])}"
            raise bad_argument("indptr", f"{problem} at position {place}")

    def _covered(self, src: Tensor) -> Tensor:
        if self._is_padded or self._last - self._first == self.entries:
            return self.as_table(src)
        return self.as_table(src.narrow(self.dim, self._first, self._last - self._first))

    def _results(self, table: Tensor, src: Tensor) -> Tensor:
        if self._is_padded:
            table = table.view(self._outer, self.count + 2, table.size(1))[:, 1:-1]
            table = table.reshape(self._outer * self.count, table.size(2))
        return self.shaped(table, src, self.count)

    def reduce(self, src: Tensor, reduce: str) -> Tensor:
        return self._results(segment_reduce(self._ptr, None, self._covered(src), reduce), src)

    def extremes(self, src: Tensor, reduce: str) -> tuple[Tensor, Tensor]:
        table = self._covered(src)
        out, rows = extremes_by_pointers(self._ptr, table, CODES[reduce])
        if not self._is_padded and table.size(0) != self.entries:
            rows = (rows + self._first).masked_fill_(rows == table.size(0), self.entries)
        return self._results(out, src), self._results(self._positions(rows), src)

    def spread(self, results: Tensor) -> Tensor:
        """Gives each entry its segment's result, and 0 if it is in none."""
        table = self.as_table(results)
        if self._is_padded:
            width = table.size(1)
            table = pad(table.view(self._outer, self.count, width), [0, 0, 1, 1]).flatten(0, 1)
        ids = ptr2ind(self._ptr.long(), self._outer * (self._last - self._first))
        rows = take_by_ids(ids, table)
        if not self._is_padded and rows.size(0) != self.entries:
            rows = pad(rows, [0, 0, self._first, self.entries - self._last])
        return self.shaped(rows, results, self.entries)
