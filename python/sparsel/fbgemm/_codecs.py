"""The formats of one byte a number in which ranks exchange embeddings."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from sparsel._ops.checks import check_dtype
from sparsel._ops.tables.arguments import DTYPE_OF_FORMAT, FORMAT_OF_DTYPE

from ._serving import supply

_TRAILER = 8  # Two float32 end each row.
# For the backward and the forward pass: exponent bits, their bias, and the largest number.
_ROWWISE_FP8 = (5, 31, 0.875), (4, 15, 0.9375)


def _floats(numbers: Tensor) -> Tensor:
    check_dtype("input", numbers, tuple(FORMAT_OF_DTYPE))
    return numbers.detach().float()


def _with_trailer(codes: Tensor, first: Tensor, second: Tensor) -> Tensor:
    return torch.cat([codes, torch.cat([first, second], -1).contiguous().view(torch.uint8)], -1)


def _without_trailer(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    check_dtype("input", rows, (torch.uint8,))
    if rows.dim() == 0 or rows.size(-1) < _TRAILER:
        raise ValueError(f"a row needs {_TRAILER} bytes, but input has shape {list(rows.shape)}")
    trailer = rows[..., -_TRAILER:].clone(memory_format=torch.contiguous_format).view(torch.float32)
    return rows[..., :-_TRAILER], trailer[..., :1], trailer[..., 1:]


def _to_int8(rows: Tensor) -> Tensor:
    rows = _floats(rows)
    low, high = rows.aminmax(dim=-1, keepdim=True)
    span = high - low
    # Dividing a Python number would multiply by a rounded reciprocal.
    codes = ((rows - low) * (torch.full_like(span, 255) / (span + 1e-8))).round()
    return _with_trailer(codes.to(torch.uint8), span / 255, low)


def _from_int8(rows: Tensor) -> Tensor:
    codes, scale, bias = _without_trailer(rows)
    return torch.addcmul(bias, codes.float(), scale)


def _fraction_bits(exponent_bits: int, bias: int) -> int:
    if not 1 <= exponent_bits <= 7 or not 2**exponent_bits - 128 <= bias <= 120:
        raise ValueError(f"ebits is {exponent_bits} and exponent_bias {bias}, beyond float32")
    return 7 - exponent_bits


def _power_of_two(exponents: Tensor) -> Tensor:
    return ((exponents + 127) << 23).view(torch.float32)


def _to_fp8(numbers: Tensor, exponent_bits: int, bias: int, largest: float) -> Tensor:
    """Rounds to nearest even. The format has subnormal numbers, but no infinity and no NaN."""
    numbers, bits = _floats(numbers), _fraction_bits(exponent_bits, bias)
    sizes = numbers.abs().nan_to_num(largest).clamp_max(largest)
    exponents = ((sizes.view(torch.int32) >> 23) - 127).clamp_min(1 - bias)
    # With its leading 1, a fraction that rounds up carries into the exponent.
    fractions = (sizes / _power_of_two(exponents - bits)).round().int()
    codes = ((exponents + (bias - 1)) << bits) + fractions
    return (codes + 128 * numbers.signbit()).to(torch.uint8)


def _from_fp8(codes: Tensor, exponent_bits: int, bias: int) -> Tensor:
    check_dtype("input", codes, (torch.uint8,))
    bits, unsigned = _fraction_bits(exponent_bits, bias), codes.int() & 127
    exponents = (unsigned >> bits).clamp_min(1)
    sizes = (unsigned - ((exponents - 1) << bits)) * _power_of_two(exponents - (bias + bits))
    return sizes.where(codes < 128, -sizes)


def _to_rowwise_fp8(rows: Tensor, is_forward: bool) -> Tensor:
    rows, (exponent_bits, bias, largest) = _floats(rows), _ROWWISE_FP8[is_forward]
    scale = largest / (rows.abs().amax(-1, keepdim=True) + 1e-20)
    codes = pad(_to_fp8(rows * scale, exponent_bits, bias, largest), (0, -rows.size(-1) % 4))
    return _with_trailer(codes, scale, torch.zeros_like(scale))


def _from_rowwise_fp8(rows: Tensor, is_forward: bool, output_dtype: int) -> Tensor:
    if output_dtype not in DTYPE_OF_FORMAT:
        raise ValueError(f"output_dtype must stand for a float type, but is {output_dtype}")
    codes, scale, _ = _without_trailer(rows)
    numbers = _from_fp8(codes, *_ROWWISE_FP8[is_forward][:2]) / scale
    return numbers.to(DTYPE_OF_FORMAT[output_dtype])


supply("FloatToFused8BitRowwiseQuantized(Tensor t) -> Tensor", _to_int8)
supply("Fused8BitRowwiseQuantizedToFloat(Tensor input) -> Tensor", _from_int8)
supply(
    "FloatToHFP8Quantized(Tensor input, int ebits, int exponent_bias, float max_pos) -> Tensor",
    _to_fp8,
)
supply("HFP8QuantizedToFloat(Tensor input, int ebits, int exponent_bias) -> Tensor", _from_fp8)
supply("FloatToFP8RowwiseQuantized(Tensor t, bool forward) -> Tensor", _to_rowwise_fp8)
supply(
    "FP8RowwiseQuantizedToFloat(Tensor input, bool forward, int output_dtype=0) -> Tensor",
    _from_rowwise_fp8,
)
