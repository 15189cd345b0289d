"""Shrinks the embeddings and gradients that ranks exchange."""

import os
import warnings
from dataclasses import dataclass

import torch
from torch import Tensor

from .quantize_utils import RoundingMode, fp32_to_mx4, mx4_to_float
from .split_embedding_configs import SparseType

_ops = torch.ops.fbgemm
_HALVES = (SparseType.FP16, SparseType.BF16)
_EXPONENT_BITS, _BIAS, _LARGEST = 4, 15, 0.9375  # Of FP8 without rows.
_TRAILER = 8
_GROUP = 32


@dataclass
class QuantizationContext:
    row_dim: int = 32
    row_dim_quant: int = -1
    mx_group_size: int = _GROUP
    rounding_mode: RoundingMode | None = RoundingMode.even
    padded_dim_sum_per_rank: list[int] | None = None


class QuantizedCommCodec:
    def __init__(
        self,
        comm_precision: SparseType,
        loss_scale: float | None = None,
        row_dim: int | None = None,
        is_fwd: bool = True,
        rounding_mode: RoundingMode | None = None,
        output_dtype: SparseType | None = None,
    ) -> None:
        """As in FBGEMM, `row_dim` and `output_dtype` are for FP8 and MX4 alone."""
        if comm_precision in (SparseType.INT4, SparseType.INT2, SparseType.NFP8):
            raise ValueError(f"comm_precision cannot be {comm_precision}")
        if loss_scale is not None and comm_precision not in _HALVES:
            warnings.warn(f"{comm_precision} takes no loss_scale, as in FBGEMM", stacklevel=2)
            loss_scale = None
        self._comm_precision, self._loss_scale, self._is_fwd = comm_precision, loss_scale, is_fwd
        self._is_mx4, self._rounding_mode = comm_precision == SparseType.MX4, rounding_mode
        self._row_dim = (_GROUP if self._is_mx4 else -1) if row_dim is None else row_dim
        self._output_dtype = output_dtype or SparseType.FP32

    @property
    def quantized_dtype(self) -> torch.dtype:
        return self._comm_precision.as_dtype()

    def create_context(self) -> QuantizationContext:
        if self._is_mx4:
            return QuantizationContext(self._row_dim, -1, self._row_dim, self._rounding_mode)
        is_fp8 = self._comm_precision == SparseType.FP8
        return QuantizationContext(self._row_dim) if is_fp8 else QuantizationContext()

    def _with_rows(self, ctx: QuantizationContext | None) -> QuantizationContext | None:
        """The context, if the numbers travel in rows that each have a scale."""
        if self._comm_precision == SparseType.INT8:
            if ctx is None:
                raise ValueError("int8 needs the context of create_context()")
            return ctx
        return ctx if self._comm_precision == SparseType.FP8 and ctx and ctx.row_dim > 0 else None

    def encode(self, input_tensor: Tensor, ctx: QuantizationContext | None = None) -> Tensor:
        numbers = input_tensor if self._loss_scale is None else input_tensor * self._loss_scale
        if self._comm_precision in _HALVES:
            largest = torch.finfo(self.quantized_dtype).max
            return numbers.clamp(-largest, largest).to(self.quantized_dtype)
        if self._comm_precision == SparseType.FP32:
            return numbers
        if self._is_mx4:
            ctx = ctx or QuantizationContext()
            return fp32_to_mx4(
                numbers, ctx.mx_group_size, rounding_mode=ctx.rounding_mode
            ).flatten()
        if (ctx := self._with_rows(ctx)) is None:
            return _ops.FloatToHFP8Quantized(numbers, _EXPONENT_BITS, _BIAS, _LARGEST)
        rows = numbers.reshape(-1, ctx.row_dim) if ctx.row_dim > 0 else numbers
        if self._comm_precision == SparseType.INT8:
            coded = _ops.FloatToFused8BitRowwiseQuantized(rows)
        else:
            coded = _ops.FloatToFP8RowwiseQuantized(rows, self._is_fwd)
        ctx.row_dim_quant = coded.size(1)
        return coded.flatten()

    def decode(self, input_tensor: Tensor, ctx: QuantizationContext | None = None) -> Tensor:
        if input_tensor.dtype != self.quantized_dtype:
            raise ValueError(f"{self._comm_precision} does not travel as {input_tensor.dtype}")
        if self._comm_precision in (SparseType.FP32, *_HALVES):
            # FBGEMM's order, although small gradients underflow in it.
            scale = self._loss_scale
            return (input_tensor if scale is None else input_tensor / scale).float()
        if self._is_mx4:
            group = ctx.mx_group_size if ctx else _GROUP
            return mx4_to_float(input_tensor, group, output_dtype=self._output_dtype)
        if (ctx := self._with_rows(ctx)) is None:
            return _ops.HFP8QuantizedToFloat(input_tensor, _EXPONENT_BITS, _BIAS)
        rows = input_tensor.view(-1, ctx.row_dim_quant)
        if self._comm_precision == SparseType.INT8:
            return _ops.Fused8BitRowwiseQuantizedToFloat(rows).flatten()
        output_dtype = self._output_dtype.as_int()
        return _ops.FP8RowwiseQuantizedToFloat(rows, self._is_fwd, output_dtype).flatten()

    def calc_quantized_size(self, input_len: int, ctx: QuantizationContext | None = None) -> int:
        if self._is_mx4:
            width = ctx.mx_group_size if ctx else _GROUP
            size = width // 2 + 1
        elif ctx := self._with_rows(ctx):
            width = ctx.row_dim
            size = width + -width % 4 + _TRAILER
        else:
            return input_len
        if input_len % width:
            raise RuntimeError(f"{input_len} numbers are not a multiple of row dim {width}")
        return input_len // width * size

    def padded_size(
        self,
        input_tensor: Tensor,
        dim_per_rank: list[int],
        my_rank: int,
        qcomm_ctx: QuantizationContext,
    ) -> tuple[int, int]:
        """The width at which this rank's matrix travels, and how much of that is padding."""
        pads = int(os.environ.get("TORCHREC_ENABLE_FP8_ROWWISE_PADDING", "0")) != 0
        has_fp8_rows = self._comm_precision == SparseType.FP8 and self._row_dim > 0
        if input_tensor.dim() == 1 or not (self._is_mx4 or (pads and has_fp8_rows)):
            return input_tensor.size(min(input_tensor.dim() - 1, 1)), 0
        unit = qcomm_ctx.mx_group_size if self._is_mx4 else qcomm_ctx.row_dim
        widths = [width + -width % unit for width in dim_per_rank]
        qcomm_ctx.padded_dim_sum_per_rank = widths
        return widths[my_rank], widths[my_rank] - dim_per_rank[my_rank]
