"""What the kernels share. Every address here is valid without a mask, but for `lanes < n`."""

import triton
import triton.language as tl

from .calls import VALUE_BITS

_VALUE_BITS = tl.constexpr(VALUE_BITS)
_LARGEST = tl.constexpr((1 << VALUE_BITS - 1) - 1)


@triton.jit
def wide(number):
    return tl.cast(number, tl.int64)


@triton.jit
def report(faults, check, value):
    """An earlier fault stays, as it may be the cause of this one."""
    if tl.load(faults) == 0:
        clamped = tl.minimum(tl.maximum(wide(value), -_LARGEST), _LARGEST)
        tl.store(faults, (wide(check) << _VALUE_BITS) | (clamped & (2 * _LARGEST + 1)))


@triton.jit
def joined(high, low):
    """Undoes `halves`."""
    return (wide(high) << 30) + low


@triton.jit
def load_id(ids, at, bound, faults, check):
    """An int32 in [0, bound), or -1 once it is reported."""
    found = tl.load(ids + at).to(tl.int64)
    number = found.to(tl.int32)
    if (found < 0) | (found >= bound):
        report(faults, check, found)
        number = number | -1
    return number


@triton.jit
def own_steps(share, steps):
    first = tl.program_id(0) * share
    return first, tl.minimum(first + share, steps)


@triton.jit
def first_reaching(ptr, rows, target, row_steps):
    """The first row whose pointer, and `row_steps` for each row before, reach the target."""
    low = rows * 0
    high = rows
    while low < high:
        middle = low + (high - low) // 2
        is_before = tl.load(ptr + middle) < target - middle * row_steps
        low = tl.where(is_before, middle + 1, low)
        high = tl.where(is_before, high, middle)
    return low


@triton.jit
def own_rows(ptr, rows, share):
    """Shares out rows and entries evenly. Every row has one owner, whatever the pointers hold."""
    me = tl.program_id(0)
    first = first_reaching(ptr, rows, me * share, 1)
    end = first_reaching(ptr, rows, (me + 1) * share, 1)
    return tl.where(me == 0, 0, first), tl.where(me + 1 == tl.num_programs(0), rows, end)


@triton.jit
def entries_of(ptr, row, rows, entries, faults, check):
    """The row's first entry and its end. One with bad pointers is reported, and has none."""
    first = tl.load(ptr + row)
    end = tl.load(ptr + row + 1)
    is_bad = (first < 0) | (end < first) | (end > entries)
    is_bad = is_bad | ((first != 0) & (wide(row) == 0)) | ((row == rows - 1) & (end != entries))
    if is_bad:
        report(faults, check, end)
    return tl.where(is_bad, 0, first.to(tl.int32)), tl.where(is_bad, 0, end.to(tl.int32))


@triton.jit
def load_tile(row, left, BLOCK: tl.constexpr):
    """As float32, with zeros from `left` on."""
    lanes = tl.arange(0, BLOCK)
    return tl.load(row + lanes, mask=lanes < left, other=0.0).to(tl.float32)


@triton.jit
def store_tile(row, left, values, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    tl.store(row + lanes, values.to(row.dtype.element_ty), mask=lanes < left)


@triton.jit
def copy(source, target, count, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    for done in range(0, count, BLOCK):
        is_inside = lanes < count - done
        tl.store(target + done + lanes, tl.load(source + done + lanes, mask=is_inside), is_inside)


@triton.jit
def fill(target, count, value, BLOCK: tl.constexpr):
    for done in range(0, count, BLOCK):
        store_tile(target + done, count - done, tl.zeros([BLOCK], tl.int32) + value, BLOCK)


@triton.jit
def beats(later, earlier):
    """For a maximum. NaN beats any number, and a tie goes to the earlier."""
    return (later > earlier) | ((later != later) & (earlier == earlier))


@triton.jit
def expm1(x):
    series = x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    return tl.where(tl.abs(x) < 0.25, series, tl.exp(x) - 1)
