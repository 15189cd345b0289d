"""Turns stored rows into float32, and back."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..checks import check_dtype
from ..chunks import chunks
from ..library import declare
from .arguments import (
    DTYPE_OF_FORMAT,
    ELEMENT_BITS,
    FLOAT8,
    FORMAT_OF_DTYPE,
    HEADER_BYTES,
    Packing,
    row_bytes,
)


def decode(stored: Tensor, row_format: int, width: int, packing: Packing) -> Tensor:
    """`stored` holds a row of bytes for each row."""
    stored = stored[:, : row_bytes(row_format, width)]
    if row_format in DTYPE_OF_FORMAT:
        return _reinterpreted(stored, DTYPE_OF_FORMAT[row_format]).float()
    if row_format == FLOAT8:
        return _float8_values(packing).to(stored.device)[stored.long()]
    scale, bias = _reinterpreted(stored[:, :HEADER_BYTES], torch.float16).float().split(1, dim=1)
    bits = ELEMENT_BITS[row_format]
    codes = (stored[:, HEADER_BYTES:, None].int() >> _shifts(bits, stored)) & (2**bits - 1)
    return codes.flatten(1)[:, :width] * scale + bias


def quantize_rows(rows: Tensor, bits: int, header_last: bool = False) -> Tensor:
    return quantize_rows_kernel(rows, bits, header_last)


def _shapes(rows: Tensor, bits: int) -> Tensor:
    stride = (rows.size(1) * bits + 7) // 8 + HEADER_BYTES
    return rows.new_empty(rows.size(0), stride, dtype=torch.uint8)


@declare(_shapes)
def quantize_rows_kernel(rows: Tensor, bits: int, header_last: bool) -> Tensor:
    check_dtype("rows", rows, tuple(FORMAT_OF_DTYPE))
    if rows.dim() != 2:
        raise ValueError(f"rows must be 2-D, but has shape {list(rows.shape)}")
    if bits not in (8, 4, 2):
        raise ValueError(f"bits must be 8, 4 or 2, but is {bits}")
    parts = [rows[chunk] for chunk in chunks(0, *rows.shape)] or [rows]
    return torch.cat([_quantized(part.float(), bits, header_last) for part in parts])


def _quantized(rows: Tensor, bits: int, header_last: bool) -> Tensor:
    top, per_byte = 2**bits - 1, 8 // bits
    # NaN has no part in the range, and the extra column gives a row without elements one.
    padded = pad(rows, (0, 1), value=torch.nan)
    low = padded.masked_fill(padded.isnan(), torch.inf).min(1, keepdim=True).values
    high = padded.masked_fill(padded.isnan(), -torch.inf).max(1, keepdim=True).values
    bias = low.half()
    scale = ((high - bias) / top).half()
    scale = scale.masked_fill(scale == 0, 1)
    levels = ((rows - bias) * scale.float().reciprocal()).nan_to_num(0).clamp(0, top).round()
    levels = pad(levels.int(), (0, -rows.size(1) % per_byte))
    codes = (levels.unflatten(1, (-1, per_byte)) << _shifts(bits, rows)).sum(2).to(torch.uint8)
    header = torch.cat([scale, bias], dim=1).view(torch.uint8)
    return torch.cat([codes, header] if header_last else [header, codes], dim=1)


def _shifts(bits: int, like: Tensor) -> Tensor:
    return torch.arange(0, 8, bits, dtype=torch.int32, device=like.device)


def _reinterpreted(stored: Tensor, dtype: torch.dtype) -> Tensor:
    return stored.clone(memory_format=torch.contiguous_format).view(dtype)


def _float8_values(packing: Packing) -> Tensor:
    steps = 2 ** (7 - packing.exponent_bits)
    magnitudes = [
        (fraction / steps + (exponent > 0)) * 2.0 ** (max(exponent, 1) - packing.exponent_bias)
        for exponent in range(128 // steps)
        for fraction in range(steps)
    ]
    return torch.tensor(magnitudes + [-value for value in magnitudes], dtype=torch.float32)
