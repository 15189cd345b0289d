"""Steps on bare index and value tensors that several operators share."""

import math

import torch
from torch import Tensor

from sparsel._torch import ops

from ._checks import ArgumentError, as_int, as_size
from ._tracing import known


def is_vast(size: int, entries: int) -> bool:
    """Whether an array as long as a dimension would dwarf the matrix, so must not be built."""
    return known(size > 8 * entries + 1048576)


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
    if known(int(ops.survey(ids, ids)[4]) > 0):
        return ids
    return ops.sort_coo(ids, torch.zeros_like(ids), None, size, 1)[0]


def renumber(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor, int]:
    """Both vectors with their ids numbered from 0 in order, and how many ids there are."""
    ids, ranks = torch.unique(torch.cat([first, second]), return_inverse=True)
    return ranks[: first.size(0)], ranks[first.size(0) :], ids.size(0)


def last_duplicates(
    row: Tensor, col: Tensor, value: Tensor, m: int, n: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The entries that remain when each overwrites earlier ones at the same place."""
    if known(int(ops.survey(row, col)[4]) == 2):
        return row, col, value
    row, col, pointer, order = ops.group_coo(row, col, m, n)
    return row, col, value.index_select(0, order.index_select(0, pointer[1:] - 1))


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
