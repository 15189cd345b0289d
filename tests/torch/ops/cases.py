"""Awkward inputs, and oracles that share no code with the kernels."""

import os
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from hypothesis import strategies as st
from torch.utils._pytree import tree_flatten, tree_unflatten

from sparsel._ops.native import calling

DEVICE = torch.device(os.environ.get("SPARSEL_TEST_DEVICE", "cpu"))
FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
INTEGERS = [torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8]
REDUCTIONS = ["sum", "mean", "min", "max"]


def tensor(data, dtype=None):
    return torch.as_tensor(data, dtype=dtype).to(DEVICE)


def ids(data):
    return tensor(data, torch.int64)


class Pattern(NamedTuple):
    rowptr: torch.Tensor
    col: torch.Tensor
    n: int

    @property
    def m(self):
        return len(self.rowptr) - 1

    @property
    def entries(self):
        return len(self.col)

    @property
    def row(self):
        return ids(np.repeat(np.arange(self.m), np.diff(self.rowptr.cpu().numpy())))


def pattern(lengths, n, seed=0):
    """Rows of these lengths, sorted, with duplicates wherever chance puts them."""
    rng = np.random.default_rng(seed)
    lengths = np.asarray(lengths, dtype=np.int64)
    row = np.repeat(np.arange(len(lengths)), lengths)
    col = rng.integers(0, max(n, 1), len(row))
    return Pattern(ids(np.cumsum([0, *lengths])), ids(col[np.lexsort((col, row))]), n)


def _skewed_lengths(rows):
    return np.minimum(np.random.default_rng(1).zipf(1.7, rows) - 1, 1500)


PATTERNS = {
    "no rows": pattern([], 3),
    "no columns": pattern([0, 0], 0),
    "no entries": pattern([0, 0, 0], 4),
    "one row": pattern([5], 7),
    "mixed": pattern([0, 1, 2, 0, 0, 17, 3, 40, 0], 11),
    "one huge row": pattern([2, 0, 40_000, 1], 300),
    "block edges": pattern([1023, 1024, 1025, 0, 2048, 2049, 31, 32, 33, 255, 256, 257], 50),
    "many empty rows": pattern([0] * 3000 + [2] + [0] * 3000, 5),
    "skewed": pattern(_skewed_lengths(3000), 2500),
}

small_patterns = st.builds(
    pattern,
    st.lists(st.integers(0, 6), max_size=8),
    st.integers(1, 9),
    st.integers(0, 2**16),
)


def whole_numbers(shape, dtype):
    """Small enough that every sum is exact, so results can be compared for equality."""
    return tensor(torch.randint(0 if dtype == torch.uint8 else -3, 4, shape), dtype)


def strided(values):
    """The same values, neither contiguous nor aligned to a vector."""
    wider = values.new_zeros(*values.shape[:-1], 2 * values.size(-1) + 1)
    wider[..., 1::2] = values
    return wider[..., 1::2]


def expanded(values):
    """The first element of each row, repeated with a stride of 0."""
    return values[..., :1].expand_as(values)


def check_views(operator, arguments, view):
    """Each tensor in turn becomes a view, and must act as a contiguous copy of that view does."""
    leaves, structure = tree_flatten(arguments)
    operator = calling(operator, may_stop=False)  # From 2.15 on, torch hides an error's type.

    def outcome(at, tensor):
        try:
            return operator(*tree_unflatten([*leaves[:at], tensor, *leaves[at + 1 :]], structure))
        except (IndexError, ValueError) as error:
            return str(error)

    for at, leaf in enumerate(leaves):
        if isinstance(leaf, torch.Tensor):
            actual, expected = outcome(at, view(leaf)), outcome(at, view(leaf).contiguous())
            if isinstance(expected, str):
                assert view is expanded
                assert actual == expected
            else:
                torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def misaligned(values):
    """The same values, contiguous but one element past an aligned address."""
    return torch.cat([values.new_zeros(1), values.flatten()])[1:].view(values.shape)


def spmm_oracle(matrix, value, mat, reduce):
    """(out, arg) in float64, one row at a time."""
    dense = mat.double().cpu().numpy()
    weights = np.ones(matrix.entries) if value is None else value.double().cpu().numpy()
    col = matrix.col.cpu().numpy()
    out = np.zeros((*dense.shape[:-2], matrix.m, dense.shape[-1]))
    arg = np.full(out.shape, matrix.entries)
    for row, (first, last) in enumerate(pairwise(matrix.rowptr.tolist())):
        if first < last:
            with np.errstate(invalid="ignore"):
                products = dense[..., col[first:last], :] * weights[first:last, None]
                out[..., row, :] = getattr(np, reduce)(products, axis=-2)
            if reduce in ("min", "max"):
                arg[..., row, :] = first + getattr(np, f"arg{reduce}")(products, axis=-2)
    return torch.from_numpy(out), torch.from_numpy(arg)


def rounded(exact, dtype):
    """Integers round toward zero and wrap around."""
    return exact.to(dtype) if dtype.is_floating_point else exact.long().to(dtype)


def assert_same(actual, expected):
    assert actual.device.type == DEVICE.type
    torch.testing.assert_close(actual.cpu(), expected.cpu(), rtol=0, atol=0, equal_nan=True)


def to_dense(matrix, value):
    """Duplicates add up. Differentiable."""
    return value.new_zeros(matrix.m, matrix.n).index_put((matrix.row, matrix.col), value, True)
