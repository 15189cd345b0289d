"""Quantizing rows, and lookups in quantized tables."""

from typing import Any

from torch import Tensor

from sparsel._torch.tables import kernels
from sparsel._torch.tables.arguments import NONE, Packing, Tables

from . import _tables
from ._serving import Declined, Support, serve


def _lookup(weights: Tensor, managed: Tensor, _: Tensor, starts: Tensor, *args: Any) -> Tensor:
    formats, columns, total_width, *max_widths, indices, offsets, pooling, sample_weights = args[
        :12
    ]
    output_dtype, cache, _, alignment, max_float8_width, exponent_bits, exponent_bias = args[12:]
    _tables.require_no_cache(managed, cache)
    _tables.require_float_result(output_dtype)
    if sample_weights is not None:
        sample_weights = sample_weights.detach() if sample_weights.numel() > 0 else None
    default_alignment = 16 if weights.is_cuda else 1
    packing = Packing(formats, default_alignment if alignment is None else alignment)
    if exponent_bits is not None and exponent_bits > 0:  # Else there is no float8 table.
        packing = packing._replace(exponent_bits=exponent_bits, exponent_bias=exponent_bias or 0)
    return kernels.lookup_packed(
        Tables(weights, starts, columns, None),
        packing,
        _tables.bags_of(indices, offsets, pooling, sample_weights),
        max(*max_widths, max_float8_width or 0) if pooling == NONE else total_width,
        output_dtype,
    )


def _quantize(rows: Tensor, bit_rate: int) -> Tensor:
    _tables.require_float_tables(rows)
    if bit_rate not in (2, 4, 8):
        raise Declined(f"bit_rate is {bit_rate}")
    return kernels.quantize_rows(rows.detach(), bit_rate, header_last=True)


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
    "FloatOrHalfToFusedNBitRowwiseQuantizedSBHalf(Tensor input, int bit_rate) -> Tensor",
    _quantize,
    fake=_quantize,
    support=Support("fp32, fp16, bf16"),
)
