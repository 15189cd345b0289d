"""Calls of every kernel that a GPU has. Values are small whole numbers, so that sums are exact."""

import math
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from sparsel._ops.graph.formulas import Operation
from sparsel._ops.graph.messages import OWN_ROW
from sparsel._ops.graph.spmm_extreme import spmm_with_arg_kernel
from sparsel._ops.graph.transpose import transpose_kernel
from sparsel._ops.reduce import MAX, MEAN, MIN, SUM
from sparsel._ops.segments.grouping import group_ids
from sparsel._ops.tables import arguments as table
from sparsel._ops.tables.rows import quantize_rows

_WIDTH = 64


def _results_and_arguments(operator: Callable[..., Any], *arguments: Any) -> Any:
    return operator(*arguments), arguments


class Case(NamedTuple):
    kernel: str
    detail: str
    arguments: tuple[Any, ...]
    is_timed: bool = False
    is_refused: bool = False
    script: Callable[..., Any] = _results_and_arguments
    """Calls the operator, and returns what must agree."""

    @property
    def label(self) -> str:
        return f"{self.kernel}, {self.detail}" if self.detail else self.kernel


def _timed(kernel: str, *arguments: Any) -> Case:
    return Case(kernel, "", arguments, is_timed=True)


def _refused(kernel: str, *arguments: Any) -> Case:
    return Case(kernel, "with a bad id", arguments, is_refused=True)


def _numbers(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.randint(-3, 4, shape).to(dtype)


def _skewed_lengths(count: int) -> Tensor:
    """About 6 on average. Many are 0, and one is very long."""
    lengths = (torch.rand(count).clamp(min=1e-3) ** -0.7 * 3).long() - 3
    return lengths.index_fill(0, torch.tensor([count // 3]), count // 2)


def _pointers(lengths: Tensor) -> Tensor:
    return pad(lengths.flatten().cumsum(0), (1, 0))


def _matrix(n: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """(rowptr, row, col, value), sorted and distinct, with long rows and long columns."""
    row = torch.repeat_interleave(_skewed_lengths(n))
    keys = (row * n + (torch.rand(len(row)) ** 3 * (n - 1)).long()).unique()
    return _pointers((keys // n).bincount(minlength=n)), keys // n, keys % n, _numbers(len(keys))


def _spoiled(ids: Tensor) -> Tensor:
    return ids.index_fill(0, torch.tensor([len(ids) // 2]), 2**30)


def graph(n: int) -> Iterator[Case]:
    rowptr, row, col, value = _matrix(n)
    mat, grad, entries = _numbers(n, _WIDTH), _numbers(n, _WIDTH), len(col)
    yield _timed("spmm", rowptr, col, value, None, mat, SUM)
    for dtype, width, reduce in (
        (torch.float32, 3, MEAN),
        (torch.float32, 260, MIN),
        (torch.float16, 32, SUM),
        (torch.bfloat16, 7, MAX),
        (torch.int32, 1, SUM),
    ):
        dense = _numbers(2, n, width, dtype=dtype)
        given = rowptr.int(), col.int(), value.to(dtype), torch.randperm(entries), dense, reduce
        yield Case("spmm", f"{dtype}, width {width}", given)
    yield _refused("spmm", rowptr, _spoiled(col), value, None, mat, SUM)
    yield _timed("sddmm", rowptr, col, grad, mat)

    arg = spmm_with_arg_kernel(rowptr, col, value, mat, MAX)[1]
    yield _timed("spmm_with_arg", rowptr, col, value, mat, MAX)
    yield _timed("extreme_value_grad", col, arg, grad, mat)
    yield _timed("extreme_mat_grad", col, value, arg, grad, n)
    yield Case("extreme_mat_grad_by_column", "", (*group_ids(col, n), value, arg, grad))

    steps = [Operation.MULTIPLY.value, 0, 1, 0, Operation.TANH.value, 2, 2, 0]
    messages = [mat, value.unsqueeze(1)], [0, OWN_ROW], [col.int()], steps, entries, _WIDTH
    yield _timed("reduce_messages", rowptr, *messages, MAX)
    yield _timed("write_messages", *messages, 4)

    yield _timed("ind2ptr", row, n)
    yield _timed("ptr2ind", rowptr, entries)
    yield _timed("survey", row, col)
    yield _timed("sort_coo", col, row, value, False, n, n)
    yield _timed("group_coo", col // 2, row // 2, None, True, n, n)
    yield _timed("transpose", rowptr, col, value, False, n, False)
    yield _timed("select_rows", rowptr, col, value, False, torch.randint(n, [n]))
    yield _timed("filter_entries", row, col, value, False, value > 0)
    yield _timed("select_edges", torch.stack([row, col]), None, n, True)
    yield _timed("set_diag", rowptr, col, None, True, n, 0)
    yield _timed("non_diag_mask", row[row != col], col[row != col], n, n, 0)
    firsts = torch.randint(n - 1, [n, 1])
    band = torch.arange(n + 1) * 2, (firsts + torch.arange(2)).flatten()
    factors = rowptr, col, value, *band, _numbers(2 * n), n
    yield _timed("spspmm", *factors)
    yield _timed("spspmm_sampled", rowptr, col, *factors)


def _mended(refresh: Callable[..., Any], old: Any, new: Any, kept: Any, watch: Tensor) -> Any:
    refresh(*old, *kept, watch)
    refresh(*new, *kept, watch)
    return kept, watch[2]


def segments(n: int) -> Iterator[Case]:
    rowptr, _, ids, _ = _matrix(n)
    rows = _numbers(len(ids), _WIDTH)
    yield _timed("segment_reduce", ids, rows, n, SUM)
    yield Case("segment_reduce", "max of halves", (ids.int(), rows[:, :5].half(), n, MAX))
    yield _refused("segment_reduce", _spoiled(ids), rows, n, SUM)
    yield _timed("extremes_by_pointers", rowptr, rows, MIN)
    yield _timed("group_ids", ids, n)
    yield _timed("take_rows", ids, _numbers(n, _WIDTH))
    ptr, row, order = transpose_kernel(rowptr, ids, None, True, n, True)
    old, new = (ids, rowptr), (ids.flip(0), len(ids) - rowptr.flip(0))
    given = old, new, (ptr, order, row), torch.zeros(3, dtype=torch.int64)
    yield Case("refresh_grouping", "", given, script=_mended)


def neighbors(n: int) -> Iterator[Case]:
    ptr = _pointers(torch.randint(40, 200, [max(n // 1000, 2)]))
    count = int(ptr[-1])
    points, features = torch.randint(100, [count, 3]).float(), _numbers(count, 40)
    yield _timed("find_neighbors", points, ptr, points, ptr, 16, math.inf, True, False)
    yield Case("find_neighbors", "radius", (points, ptr, points, ptr, 8, 20.5, False, True))
    yield Case("find_neighbors", "wide", (features, ptr, features, ptr, 5, math.inf, False, False))
    yield _refused("find_neighbors", points, _spoiled(ptr), points, ptr, 4, math.inf, False, False)
    yield _timed("farthest_points", points, ptr, ptr.diff() // 4, torch.zeros_like(ptr[1:]))


def _walked(walk: Callable[..., Tensor], rowptr: Tensor, col: Tensor, *others: Any) -> Tensor:
    """Walks have no portable version to compare the CPU's with, so this follows them."""
    walks, n = walk(rowptr, col, *others).cpu(), len(rowptr) - 1
    lengths, here, there = rowptr.cpu().diff(), walks[:, :-1], walks[:, 1:]
    edges = torch.repeat_interleave(lengths) * n + col.cpu()
    if not torch.isin(here * n + there, edges).where(lengths[here] > 0, here == there).all():
        raise RuntimeError("a walk has left the edges")
    return walks


def sampling(n: int) -> Iterator[Case]:
    rowptr, _, col, _ = _matrix(n)
    yield _timed("random_walk", rowptr, col, torch.arange(n), 20, 5)
    yield Case("random_walk", "followed", (rowptr, col, torch.arange(n), 3, -1), script=_walked)
    yield _refused("random_walk", rowptr, col, _spoiled(torch.arange(n)), 20, 5)


def jagged(n: int) -> Iterator[Case]:
    features, batch = 4, n // 4
    lengths = _skewed_lengths(features * batch)
    offsets, total = _pointers(lengths), int(lengths.sum())
    ids, weights, order = torch.randint(n, [total]), _numbers(total), torch.randperm(features)
    of_bags = torch.randperm(len(lengths))
    for kernel in ("complete_cumsum", "inclusive_cumsum", "exclusive_cumsum"):
        yield _timed(kernel, lengths)
    yield _timed("segment_sum_csr", 1, offsets, weights)
    yield _timed("permute_1d", of_bags, lengths, ids, weights, total)
    yield _refused("permute_1d", _spoiled(of_bags), lengths, ids, weights, None)
    yield _timed("permute_2d", order.int(), lengths.view(features, batch).int(), ids, None, None)
    yield _timed("permute_2d_flat", order, lengths, ids.int(), batch, weights, total)
    yield _timed("keyed_select", ids, lengths, offsets, torch.randperm(batch), batch, None, total)
    yield _timed("invert_permute", of_bags)
    columns = torch.tensor([0, 16, 19, 51, 64])
    yield _timed("permute_pooled_embs", _numbers(n, _WIDTH), columns, order)
    yield _timed("offsets_range", offsets[:-1], total)
    moved = _pointers(lengths[of_bags])
    yield _timed("expand_into_jagged_permute", of_bags, offsets, moved, total)
    yield _timed("init_address_lookup", torch.zeros_like(ids), offsets, lengths // 2)

    rows, dense = _numbers(total, 16), _numbers(len(lengths), 12, 16)
    yield _timed("to_padded", rows, [offsets], [12], -1.0)
    yield _timed("padding_gradient", dense, [offsets], total)
    yield _timed("to_jagged_rows", dense, [offsets], total)

    sizes = torch.full([features], n)
    options = None, -1, None, False, None, None
    yield _timed("block_bucketize", lengths, ids, True, True, sizes // 4, 4, weights, *options)
    repairs, launch = (2, torch.zeros(1).long()), (-1, None, -1, -1, 1, False)
    given = sizes, _spoiled(ids), offsets, *repairs, None, None, *launch
    yield _timed("bounds_check_indices", *given)


def _optimizer(method: int, rows: Tensor, tables: table.Tables) -> table.Optimizer:
    def state(is_rowwise: bool) -> tuple[Tensor, Tensor]:
        size = int(rows.sum()) if is_rowwise else tables.weights.numel()
        return 1 + torch.rand(size), _pointers(rows)[:-1] if is_rowwise else tables.starts

    states = {
        table.SGD: (),
        table.ADAGRAD: state(False),
        table.ROWWISE_ADAGRAD: state(True),
        table.ADAM: (*state(False), *state(False)),
    }[method]
    rate, step = torch.tensor(0.125), torch.tensor(3)
    return table.Optimizer(method, rate, 1e-3, 0.0, False, 0.0, 0.5, 0.75, step, None, *states)


def tables(n: int) -> Iterator[Case]:
    rows, widths, batch = torch.tensor([4 * n, n, 5]), [_WIDTH, 132, 7], n // 4
    sizes, columns = rows * torch.tensor(widths), torch.tensor([0, *accumulate(widths)])
    stored = table.Tables(_numbers(int(sizes.sum())), _pointers(sizes)[:-1], columns, None)
    lengths = _skewed_lengths(3 * batch)
    limits = rows.repeat_interleave(batch).repeat_interleave(lengths)
    ids = (torch.rand(len(limits)) ** 3 * (limits - 1)).long()
    bags = table.Bags(ids, _pointers(lengths), table.SUM, _numbers(len(ids)), [])
    grad, total = _numbers(batch, sum(widths)), sum(widths)

    yield _timed("lookup", *stored, *bags, total, table.FLOAT32)
    halves = stored._replace(weights=stored.weights.half())
    means = bags._replace(ids=ids.int(), pooling=table.MEAN, sample_weights=None)
    yield Case("lookup", "means of halves", (*halves, *means, total, table.FLOAT16))
    yield _refused("lookup", *stored, *bags._replace(ids=_spoiled(ids)), total, table.FLOAT32)
    yield _timed("lookup_weights_grad", *stored, *bags, grad)
    yield _timed("lookup_tables_grad", *stored, *bags, grad)
    yield _timed("step_tables", *stored, *bags, grad, *_optimizer(table.ADAM, rows, stored))
    for method, name in enumerate(("SGD", "Adagrad", "row-wise Adagrad", "Adam")):
        given = *stored, *bags, grad, *_optimizer(method, rows, stored)
        yield Case("update_tables", name, given)
    bad = bags._replace(ids=_spoiled(ids))
    yield _refused("step_tables", *stored, *bad, grad, *_optimizer(table.SGD, rows, stored))

    floats = _numbers(4 * n, _WIDTH)
    yield _timed("quantize_rows", floats, 8, False)
    for bits, row_format in ((8, table.INT8), (4, table.INT4), (2, table.INT2)):
        packed = quantize_rows(floats, bits, False).flatten()
        layout = packed, torch.zeros(3).long(), torch.arange(4) * _WIDTH, None
        packing = table.Packing(torch.full([3], row_format, dtype=torch.uint8))
        call = *layout, *packing, *means, 3 * _WIDTH, table.FLOAT32
        yield Case("lookup_packed", f"{bits} bits", call, is_timed=bits == 8)


CASES: dict[str, Callable[[int], Iterator[Case]]] = {
    family.__name__: family for family in (graph, segments, neighbors, sampling, jagged, tables)
}
