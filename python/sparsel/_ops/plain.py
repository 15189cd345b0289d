"""The graph operators in ATen's alone, for saved programs, `torch.func` and forward mode.

These script, trace and export: no Python branch or number depends on a tensor's contents. Unlike
the kernels, a product takes memory in proportion to entries times width.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from .portable.coalesce import group_bounds, lexical_order
from .portable.convert import pointers_of, preceding, survey_of
from .reduce import divide_by_lengths, product_dtype, widened


def ind2ptr(ind: Tensor, size: int) -> Tensor:
    ptr = pointers_of(ind, size)
    is_valid = (ind >= preceding(ind)).all() & (ptr[0] == 0) & (ptr[-1] == ind.size(0))
    torch._assert_async(is_valid, "ind2ptr: ind must ascend, and lie in [0, size)")
    return ptr


def ptr2ind(ptr: Tensor, entries: int) -> Tensor:
    return torch.repeat_interleave((ptr[1:] - ptr[:-1]).long(), output_size=entries)


survey = survey_of


def _taken(value: Tensor | None, positions: Tensor) -> Tensor | None:
    return None if value is None else value.index_select(0, positions)


def _entries_at(
    row: Tensor, col: Tensor, value: Tensor | None, positions: Tensor
) -> tuple[Tensor, Tensor, Tensor | None]:
    return row.index_select(0, positions), col.index_select(0, positions), _taken(value, positions)


def sort_order(row: Tensor, col: Tensor, m: int, n: int) -> Tensor:
    return lexical_order(row, col)


def sort_coo(
    row: Tensor, col: Tensor, value: Tensor | None, m: int, n: int
) -> tuple[Tensor, Tensor, Tensor | None]:
    return _entries_at(row, col, value, lexical_order(row, col))


def group_coo(row: Tensor, col: Tensor, m: int, n: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    order = lexical_order(row, col)
    row, col, _ = _entries_at(row, col, None, order)
    ptr = group_bounds(row, col)
    row, col, _ = _entries_at(row, col, None, ptr[:-1])
    return row, col, ptr, order


def coalesce(
    row: Tensor, col: Tensor, value: Tensor | None, m: int, n: int, reduce: str
) -> tuple[Tensor, Tensor, Tensor | None]:
    row, col, ptr, order = group_coo(row, col, m, n)
    return row, col, None if value is None else segment_reduce(ptr, order, value, reduce)


def transpose_order(rowptr: Tensor, col: Tensor, n: int) -> tuple[Tensor, Tensor, Tensor]:
    sorted_col, order = col.sort(stable=True)
    return ind2ptr(sorted_col, n), ptr2ind(rowptr, col.size(0)).index_select(0, order), order


def transpose(
    rowptr: Tensor, col: Tensor, value: Tensor | None, n: int
) -> tuple[Tensor, Tensor, Tensor | None]:
    colptr, row, order = transpose_order(rowptr, col, n)
    return colptr, row, _taken(value, order)


def _expand_rows(rowptr: Tensor, index: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Lists the entries of the indexed rows: their pointers, new rows and old positions."""
    starts = rowptr.index_select(0, index)
    lengths = rowptr.index_select(0, index + 1) - starts
    ptr, row = pad(lengths.cumsum(0), [1, 0]), torch.repeat_interleave(lengths)
    shifts = (starts - ptr[:-1]).index_select(0, row)
    return ptr, row, torch.arange(row.size(0), device=row.device) + shifts


def select_rows(
    rowptr: Tensor, col: Tensor, value: Tensor | None, index: Tensor
) -> tuple[Tensor, Tensor, Tensor | None]:
    ptr, _, source = _expand_rows(rowptr, index)
    return ptr, col.index_select(0, source), _taken(value, source)


def filter_entries(
    row: Tensor, col: Tensor, value: Tensor | None, mask: Tensor
) -> tuple[Tensor, Tensor, Tensor | None]:
    return _entries_at(row, col, value, mask.nonzero().flatten())


def set_diag(
    rowptr: Tensor, col: Tensor, value: Tensor | None, diagonal: Tensor | None, n: int, k: int
) -> tuple[Tensor, Tensor, Tensor | None]:
    m, entries, first = rowptr.size(0) - 1, col.size(0), max(-k, 0)
    rows = torch.arange(first, max(first, min(m, n - k)), device=col.device)
    distance = col - ptr2ind(rowptr, entries)
    is_kept = distance != k
    kept = is_kept.nonzero().flatten()
    kept_ptr = _counts_before(is_kept).index_select(0, rowptr)
    lefts = _counts_before(distance < k).index_select(0, rowptr).diff()
    # Where each row's diagonal entry goes among the kept ones, which then move up by one.
    cuts = kept_ptr.index_select(0, rows) + lefts.index_select(0, rows)
    steps = col.new_zeros([kept.size(0) + 1]).index_add(0, cuts, torch.ones_like(cuts))
    ranks = torch.arange(kept.size(0), device=col.device)
    places = torch.cat([ranks + steps.cumsum(0).index_select(0, ranks), cuts + (rows - first)])
    source = torch.empty_like(places).scatter(0, places, torch.cat([kept, rows + entries - first]))
    if value is not None and diagonal is not None:
        value = torch.cat([value, diagonal.to(value.dtype)])
    new_rowptr = kept_ptr + pointers_of(rows, m)
    return new_rowptr, torch.cat([col, rows + k]).index_select(0, source), _taken(value, source)


def _counts_before(mask: Tensor) -> Tensor:
    return pad(mask.cumsum(0), [1, 0])


def segment_reduce(ptr: Tensor, index: Tensor | None, value: Tensor, reduce: str) -> Tensor:
    items = widened(value if index is None else value.index_select(0, index))
    reduced = _reduce_runs(ptr, items.unsqueeze(-1).flatten(1), reduce, value.dtype)[0]
    return reduced.view([reduced.size(0)] + list(value.shape[1:]))


def spmm_with_arg(
    rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: str
) -> tuple[Tensor, Tensor]:
    dtype = mat.dtype if value is None else product_dtype(value, mat)
    products = widened(mat.to(dtype)).index_select(-2, col)
    if value is not None:
        products = products * value.to(dtype).view(col.size(0), 1)
    return _reduce_runs(rowptr, products, reduce, dtype)


def spmm(rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor, reduce: str) -> Tensor:
    return spmm_with_arg(rowptr, col, value, mat, reduce)[0]


def _reduce_runs(
    ptr: Tensor, items: Tensor, reduce: str, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """Reduces runs along dimension -2. For min and max, the second result is where each won."""
    entries = items.size(-2)
    run = ptr2ind(ptr, entries)
    shape = list(items.shape)
    shape[-2] = ptr.size(0) - 1
    zeros = items.new_zeros(shape)
    if reduce in ["sum", "add", "mean"]:
        sums = zeros.index_add(-2, run, items)
        return (divide_by_lengths(sums, ptr) if reduce == "mean" else sums).to(dtype), run

    runs = run.unsqueeze(-1).expand_as(items)
    if reduce == "mul":
        return zeros.scatter_reduce(-2, runs, items, "prod", include_self=False).to(dtype), run
    rounded = widened(items.detach().to(dtype))  # Ties are those of the rounded items.
    best = zeros.scatter_reduce(-2, runs, rounded, "a" + reduce, include_self=False)
    wins = (rounded == best.gather(-2, runs)) | rounded.isnan()
    positions = torch.arange(entries, device=run.device).unsqueeze(-1)
    nobody = run.new_zeros([]) + entries
    arg = nobody.expand(shape).scatter_reduce(-2, runs, positions.where(wins, nobody), "amin")
    return pad(items, [0, 0, 0, 1]).gather(-2, arg).to(dtype), arg


def spspmm(
    rowptr_a: Tensor,
    col_a: Tensor,
    value_a: Tensor | None,
    rowptr_b: Tensor,
    col_b: Tensor,
    value_b: Tensor | None,
    n: int,
) -> tuple[Tensor, Tensor, Tensor | None]:
    m = rowptr_a.size(0) - 1
    _, in_a, in_b = _expand_rows(rowptr_b, col_a)
    row = ptr2ind(rowptr_a, col_a.size(0)).index_select(0, in_a)
    row, col, ptr, order = group_coo(row, col_b.index_select(0, in_b), m, n)
    left, right = _taken(value_a, in_a), _taken(value_b, in_b)
    value = left if right is None else right
    if left is not None and right is not None:
        dtype = torch.promote_types(left.dtype, right.dtype)
        products = widened(left.to(dtype)) * widened(right.to(dtype))
        value = segment_reduce(ptr, order, products, "sum").to(dtype)
    elif value is not None:
        value = segment_reduce(ptr, order, value, "sum")
    return pointers_of(row, m), col, value
