"""The stochastic rounding of _ops/tables/rounding.py, in the signed integers that Ascend has."""

import triton
import triton.language as tl


@triton.jit
def _mix(word):
    word = (word ^ (word >> 30) & (1 << 34) - 1) * (0xBF58476D1CE4E5B9 - (1 << 64))
    word = (word ^ (word >> 27) & (1 << 37) - 1) * (0x94D049BB133111EB - (1 << 64))
    return word ^ (word >> 31) & (1 << 33) - 1


@triton.jit
def _scramble(words):
    words = (words ^ (words >> 16) & 0xFFFF) * 0x7FEB352D
    words = (words ^ (words >> 15) & 0x1FFFF) * (0x846CA68B - (1 << 32))
    return words ^ (words >> 16) & 0xFFFF


@triton.jit
def key_of_row(seed, step, start, row):
    key = _mix(_mix(_mix(seed) + step) + start) ^ row
    return _scramble(_scramble(key.to(tl.int32)) ^ (key >> 32).to(tl.int32))


@triton.jit
def round_by_chance(values, keys, IS_FLOAT16: tl.constexpr):
    absolute = tl.abs(values)
    if IS_FLOAT16:
        lift = tl.where(absolute < 1 / 16384, 1 / 16384, 0.0)
        lifted = (absolute + lift).to(tl.int32, bitcast=True) + (_scramble(keys) & 0x1FFF)
        rounded = (lifted & -0x2000).to(tl.float32, bitcast=True) - lift
    else:
        lifted = absolute.to(tl.int32, bitcast=True) + (_scramble(keys) & 0xFFFF)
        rounded = (lifted & -0x10000).to(tl.float32, bitcast=True)
    sign = (values.to(tl.int32, bitcast=True) >> 31) << 31
    signed = (rounded.to(tl.int32, bitcast=True) | sign).to(tl.float32, bitcast=True)
    return tl.where(values != values, values, signed)
