"""Quantizing rows, and lookups in quantized tables."""

import functools
from typing import Any

import torch
from torch import Tensor

from sparsel._ops.jagged.forms import leading
from sparsel._ops.tables import ops
from sparsel._ops.tables.arguments import INT4, NONE, Packing

from . import _tables
from ._bags import bags_of
from ._handover import check_for_original
from ._recording import can_read
from ._serving import Declined, Support, check_first, serve

_QUANTIZE = "FloatOrHalfToFusedNBitRowwiseQuantizedSBHalf"


def _lookup(weights: Tensor, managed: Tensor, _: Tensor, starts: Tensor, *args: Any) -> Tensor:
    formats, columns, total_width, *max_widths, indices, offsets, pooling, sample_weights = args[
        :12
    ]
    output_dtype, cache, _, alignment, max_float8_width, exponent_bits, exponent_bias = args[12:]
    if alignment is not None and alignment < 1:  # FBGEMM divides by it.
        raise ValueError(f"lookup: row_alignment must be from 1 on, but is {alignment}")
    if output_dtype == INT4 and can_read(formats):  # Or else FBGEMM writes past the result.
        _check_int4_output(formats, pooling)
    tables = _tables.tables_of(weights, starts, columns)
    try:
        _tables.require_no_cache(managed, cache)
        _tables.require_float_result(output_dtype)
    except Declined:
        stored = weights if weights.numel() > managed.numel() else managed
        check_for_original(
            tables._replace(weights=stored), total_width, indices, offsets, sample_weights
        )
        raise
    if sample_weights is not None:
        sample_weights = sample_weights.detach() if sample_weights.numel() > 0 else None
    default_alignment = 16 if weights.is_cuda else 1
    packing = Packing(
        leading(formats, tables.starts.numel()),
        default_alignment if alignment is None else alignment,
    )
    # Without a float8 table, either may be left at -1.
    if (exponent_bits or 0) > 0 and (max_float8_width or (exponent_bias or 0) >= 0):
        packing = packing._replace(exponent_bits=exponent_bits, exponent_bias=exponent_bias or 0)
    return ops.lookup_packed(
        tables,
        packing,
        bags_of(indices, offsets, pooling, sample_weights),
        max(*max_widths, max_float8_width or 0) if pooling == NONE else total_width,
        output_dtype,
    )


def _check_int4_output(formats: Tensor, pooling: int) -> None:
    if pooling != NONE or (formats != INT4).any():
        raise ValueError(
            "lookup: output_dtype int4 needs int4 tables and no pooling, "
            f"but weights_tys is {formats.tolist()} and pooling_mode is {pooling}"
        )


def _check_bit_rate(name: str, _: Tensor, bit_rate: int, *__: Any) -> None:
    if not 1 <= bit_rate <= 8:  # FBGEMM divides by it, and then by 8 // bit_rate.
        raise ValueError(f"{name}: bit_rate must be 1 to 8, but is {bit_rate}")


def _quantize(rows: Tensor, bit_rate: int) -> Tensor:
    _check_bit_rate(_QUANTIZE, rows, bit_rate)
    _tables.require_float_tables(rows)
    if bit_rate in (2, 4, 8):
        return ops.quantize_rows(rows.detach(), bit_rate, header_last=True)
    if not rows.is_contiguous():  # FBGEMM would read it as if it were.
        return getattr(torch.ops.fbgemm, _QUANTIZE)(rows.contiguous(), bit_rate)
    raise Declined(f"bit_rate is {bit_rate}")


# Both are made of kernels that have shapes, so each is its own fake.
serve(
    "int_nbit_split_embedding_codegen_lookup_function(Tensor dev_weights, Tensor uvm_weights,"
    " Tensor weights_placements, Tensor weights_offsets, Tensor weights_tys, Tensor D_offsets,"
    " SymInt total_D, int max_int2_D, int max_int4_D, int max_int8_D, int max_float16_D,"
    " int max_float32_D, Tensor indices, Tensor offsets, int pooling_mode, Tensor? indice_weights,"
    " int output_dtype=1, Tensor? lxu_cache_weights=None, Tensor? lxu_cache_locations=None,"
    " int? row_alignment=None, int? max_float8_D=0, int? fp8_exponent_bits=-1,"
    " int? fp8_exponent_bias=-1) -> Tensor",
    _lookup,
    fake=_lookup,
    support=Support("fp32, fp16, bf16, fp8, int8, int4, int2"),
)
serve(
    f"{_QUANTIZE}(Tensor input, int bit_rate) -> Tensor",
    _quantize,
    fake=_quantize,
    support=Support("fp32, fp16, bf16"),
)
for _name in (
    "FloatToFusedNBitRowwiseQuantizedSBHalf",
    "HalfToFusedNBitRowwiseQuantizedSBHalf",
    "FloatOrHalfToFusedNBitRowwiseQuantizedSBHalfWithRowwiseMinMax",
    "FusedNBitRowwiseQuantizedSBHalfToFloat",
    "FusedNBitRowwiseQuantizedSBHalfToHalf",
    "FusedNBitRowwiseQuantizedSBHalfToFloatOrHalf",
    "FusedNBitRowwiseQuantizedSBHalfFrontToFloatOrHalf",
):
    check_first(_name, functools.partial(_check_bit_rate, _name))
