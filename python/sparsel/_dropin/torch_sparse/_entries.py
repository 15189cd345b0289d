"""Steps on bare index and value tensors that several operators share."""

import math

import torch
from torch import Tensor

from sparsel._ops.graph import ops
from sparsel._ops.tracing import known, known_of_contents

from ._checks import ArgumentError, as_int, as_size, check_same_features


def is_vast(size: int, entries: int) -> bool:
    """Whether an array as long as a dimension would dwarf the matrix, so must not be built."""
    return known(size > 8 * entries + 1048576)


def order_of(row: Tensor, col: Tensor) -> int:
    """0 if the entries are unsorted, 1 if they are sorted with duplicates, and else 2."""
    found: list[int] = ops.survey(row, col).tolist()
    return found[4]


def take(value: Tensor | None, positions: Tensor) -> Tensor | None:
    return None if value is None else gather(value, positions)


def gather(source: Tensor, positions: Tensor) -> Tensor:
    """`source[positions]`, with a gradient that half types accumulate in float32."""
    if source.requires_grad:
        return half_as_float(source).index_select(0, positions).to(source.dtype)
    return source.index_select(0, positions)


def half_as_float(value: Tensor) -> Tensor:
    """Half types as float32, in which their sums are accumulated. Others stay as they are."""
    if value.dtype == torch.float16 or value.dtype == torch.bfloat16:
        return value.float()
    return value


def count_ids(ids: Tensor, size: int) -> Tensor:
    if ids.is_cpu and not torch.compiler.is_compiling():
        return ids.bincount(minlength=size)
    # Slower, but with a shape that is known without reading the ids.
    return ids.new_zeros([size]).scatter_add_(0, ids, ids.new_ones([1]).expand_as(ids))


def ascending(ids: Tensor, size: int) -> Tensor:
    """`ids`, which lie in [0, size), sorted."""
    if known_of_contents(order_of(ids, ids) >= 1):
        return ids
    return ops.sort_coo(ids, torch.zeros_like(ids), None, size, 1)[0]


def renumber(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor, int]:
    """Both vectors with their ids numbered from 0 in order, and how many ids there are."""
    ids, ranks = torch.unique(torch.cat([first, second]), return_inverse=True)
    return ranks[: first.size(0)], ranks[first.size(0) :], ids.size(0)


def added(
    name: str,
    left: tuple[Tensor, Tensor, Tensor | None],
    right: tuple[Tensor, Tensor, Tensor | None],
    sizes: tuple[int, int],
) -> tuple[Tensor, Tensor, Tensor | None]:
    """The coalesced sum of two (row, col, value) triples. `name` is the second one's.

    Missing values count as ones. They stay missing only where every sum is 1.
    """
    row, col = torch.cat([left[0], right[0]]), torch.cat([left[1], right[1]])
    value = joined_values(name, [left[2], right[2]], [left[1].size(0), right[1].size(0)])
    if value is not None:
        return ops.coalesce(row, col, value, sizes[0], sizes[1], "sum")
    entries = col.size(0)
    row, col, pointer, _ = ops.group_coo(row, col, sizes[0], sizes[1])
    if known_of_contents(col.size(0) == entries):
        return row, col, None
    return row, col, (pointer[1:] - pointer[:-1]) * 1.0  # `diff` cannot be exported here.


def joined_values(name: str, values: list[Tensor | None], counts: list[int]) -> Tensor | None:
    """The values end to end, with ones for any that are missing, unless all are."""
    model: Tensor | None = None
    for value in values:
        if model is None:
            model = value
        elif value is not None:
            check_same_features(name, value, model)
    if model is None:
        return None
    pieces: list[Tensor] = []
    for value, count in zip(values, counts):
        pieces.append(model.new_ones([count] + list(model.shape[1:])) if value is None else value)
    return torch.cat(pieces)


def product(
    left: tuple[Tensor, Tensor, Tensor | None],
    right: tuple[Tensor, Tensor, Tensor | None],
    m: int,
    k: int,
    n: int,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """The product of two sorted (row, col, value) triples, of shapes [m, k] and [k, n]."""
    (row_a, col_a, value_a), (row_b, col_b, value_b) = left, right
    row_ids: Tensor | None = None
    col_ids: Tensor | None = None
    if is_vast(max(m, k), col_a.size(0)) or is_vast(max(k, n), col_b.size(0)):
        # Multiply over the ids that occur, numbered in order, and then restore them.
        row_ids, row_a = torch.unique(row_a, return_inverse=True)
        col_ids, col_b = torch.unique(col_b, return_inverse=True)
        col_a, row_b, k = renumber(col_a, row_b)
        m, n = row_ids.size(0), col_ids.size(0)
    rowptr, col, value = ops.spspmm(
        ops.ind2ptr(row_a, m), col_a, value_a, ops.ind2ptr(row_b, k), col_b, value_b, n
    )
    row = ops.ptr2ind(rowptr, col.size(0))
    if row_ids is not None and col_ids is not None:
        return row_ids[row], col_ids[col], value
    return row, col, value


def summed(
    row: Tensor, col: Tensor, value: Tensor, m: int, n: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The entries with those at one place added up."""
    if known_of_contents(order_of(row, col) >= 2):
        return row, col, value
    row, col, sums = ops.coalesce(row, col, value, m, n, "sum")
    assert sums is not None
    return row, col, sums


def holding(value: Tensor, operand: Tensor) -> torch.dtype:
    """The dtype of `value`, unless it is one of integers that could not hold `operand`."""
    if value.is_floating_point() or value.is_complex():
        return value.dtype
    return torch.result_type(value, operand)


def reshaped_sizes(m: int, n: int, num_rows: int, num_cols: int) -> tuple[int, int]:
    """Checks that both shapes have as many cells, and fills in a size given as -1."""
    rows, cols = as_int("num_rows", num_rows), as_int("num_cols", num_cols)
    if rows == -1:
        rows = _cofactor(m, n, cols)
    elif cols == -1:
        cols = _cofactor(m, n, rows)
    both_empty = min(m, n) == 0 and min(rows, cols) == 0
    if not both_empty and (min(rows, cols) <= 0 or _cofactor(m, n, cols) != rows):
        raise ArgumentError(
            f"num_rows and num_cols must give the cells of a {m} x {n} matrix, "
            f"got {num_rows} and {num_cols}"
        )
    return as_size("num_rows", rows), as_size("num_cols", cols)


def _cofactor(m: int, n: int, size: int) -> int:
    """m * n / size, or -1 if that is not whole. TorchScript's integers cannot hold m * n."""
    if size <= 0:
        return -1
    common = math.gcd(n, size)
    return m // (size // common) * (n // common) if m % (size // common) == 0 else -1


def reflow(row: Tensor, col: Tensor, m: int, n: int, width: int) -> tuple[Tensor, Tensor]:
    """divmod(row * n + col, width), also where the product needs more than 63 bits."""
    if float(m) * float(n) < 2.0**62:
        cell = torch.add(col, row, alpha=n)
        quotient = cell.div(width, rounding_mode="trunc")
        return quotient, cell.sub_(quotient, alpha=width)

    # Long multiplication by the bits of n, on numbers kept as (quotient, remainder).
    product = (torch.zeros_like(row), torch.zeros_like(row))
    factor = (row // width, row % width)
    for bit in range(62, -1, -1):
        product = _add_with_carry(product, product, width)
        if (n >> bit) & 1 == 1:
            product = _add_with_carry(product, factor, width)
    return _add_with_carry(product, (col // width, col % width), width)


def _add_with_carry(
    left: tuple[Tensor, Tensor], right: tuple[Tensor, Tensor], width: int
) -> tuple[Tensor, Tensor]:
    excess = left[1] - (width - right[1])
    carry = excess >= 0
    return left[0] + right[0] + carry, torch.where(carry, excess, excess + width)


def cloned(value: Tensor | None) -> Tensor | None:
    """For shortcuts: whether a result shares its source's values must not depend on the data."""
    return None if value is None else value.clone()
