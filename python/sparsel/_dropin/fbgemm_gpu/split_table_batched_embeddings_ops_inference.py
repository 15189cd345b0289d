"""Quantized tables, for inference."""

from typing import Any

import torch
from torch import Tensor

from sparsel._ops.tables.arguments import CODED_FORMATS, HEADER_BYTES, row_bytes

from ._features import Features, is_on_host, starts_of
from ._lacking import check_options, lacking
from .split_embedding_configs import SparseType
from .tbe.config import BoundsCheckMode, EmbeddingLocation, PoolingMode

_CACHE_LINE = 128
_IDLE = (
    # For caches and managed memory.
    "cache_algorithm",
    "cache_load_factor",
    "cache_sets",
    "cache_reserved_memory",
    "cache_assoc",
    "enforce_hbm",
    "gather_uvm_cache_stats",
    "uvm_host_mapped",
    # For index_remapping.
    "pruning_hash_load_factor",
    "use_array_for_index_remapping",
    "indices_dtype",
)
_ONLY_AS = {
    "index_remapping": None,
    "record_cache_metrics": None,
    "scale_bias_size_in_bytes": HEADER_BYTES,
    "reverse_qparam": False,
}


def _rounded_up(size: int, unit: int) -> int:
    return size + -size % unit


def unpadded_row_size_in_bytes(
    dim: int, weight_ty: SparseType, scale_bias_size_in_bytes: int = HEADER_BYTES
) -> int:
    return dim * weight_ty.bit_rate() // 8 + (
        0 if weight_ty.is_float() else scale_bias_size_in_bytes
    )


def rounded_row_size_in_bytes(
    dim: int,
    weight_ty: SparseType,
    row_alignment: int,
    scale_bias_size_in_bytes: int = HEADER_BYTES,
) -> int:
    size = unpadded_row_size_in_bytes(dim, weight_ty, scale_bias_size_in_bytes)
    return _rounded_up(size, row_alignment)


@torch.fx.wrap
def inputs_to_device(
    indices: Tensor, offsets: Tensor, per_sample_weights: Tensor | None, like: Tensor
) -> tuple[Tensor, Tensor, Tensor | None]:
    """One node of a traced graph, which asks for the device only when it runs."""
    if like.is_meta:
        return indices, offsets, per_sample_weights
    if per_sample_weights is not None:
        per_sample_weights = per_sample_weights.to(like.device)
    return indices.to(like.device), offsets.to(like.device), per_sample_weights


class IntNBitTableBatchedEmbeddingBagsCodegen(Features):
    weights_tys: Tensor

    def __init__(
        self,
        embedding_specs: list[tuple[str, int, int, SparseType, EmbeddingLocation]],
        feature_table_map: list[int] | None = None,
        *,
        pooling_mode: PoolingMode = PoolingMode.SUM,
        device: str | int | torch.device | None = None,
        bounds_check_mode: BoundsCheckMode = BoundsCheckMode.WARNING,
        weight_lists: list[tuple[Tensor, Tensor | None]] | None = None,
        output_dtype: SparseType = SparseType.FP16,
        row_alignment: int | None = None,
        fp8_exponent_bits: int | None = None,
        fp8_exponent_bias: int | None = None,
        cacheline_alignment: bool = True,
        feature_names_per_table: list[list[str]] | None = None,
        **options: Any,
    ) -> None:
        check_options(options, _IDLE, _ONLY_AS)
        names, rows, dims, kinds, locations = map(list, zip(*embedding_specs))
        device = torch.device("cuda" if device is None else device)
        super().__init__(rows, dims, feature_table_map, pooling_mode, device)
        for kind, dim in zip(kinds, dims):
            if kind in (SparseType.BF16, SparseType.MX4, SparseType.NFP8):
                raise lacking(f"tables of {kind} in inference")
            if dim * kind.bit_rate() % 8:
                raise ValueError(f"a row must fill whole bytes, but has {dim} numbers of {kind}")
        self.use_cpu = is_on_host(locations, device)
        self._prepare_bounds_check(bounds_check_mode)
        self.embedding_specs, self.output_dtype = embedding_specs, output_dtype.as_int()
        self.feature_names, self.feature_names_per_table = names, feature_names_per_table
        usual_alignment = 1 if self.use_cpu else 16
        self.row_alignment = usual_alignment if row_alignment is None else row_alignment
        self.fp8_exponent_bits = 4 if fp8_exponent_bits is None else fp8_exponent_bits
        self.fp8_exponent_bias = 7 if fp8_exponent_bias is None else fp8_exponent_bias
        self._widest = {
            kind.value: max((dim for dim, each in zip(dims, kinds) if each == kind), default=0)
            for kind in SparseType
        }

        formats = [kind.as_int() for kind in kinds]
        self._headers = [HEADER_BYTES * (each in CODED_FORMATS) for each in formats]
        self._row_bytes = list(map(row_bytes, formats, dims))
        self._strides = [_rounded_up(size, self.row_alignment) for size in self._row_bytes]
        *self.weights_physical_offsets, self._size = starts_of(
            _rounded_up(count * stride, _CACHE_LINE if cacheline_alignment else 1)
            for count, stride in zip(rows, self._strides)
        )
        self.register_buffer("weights_tys", self._by_feature(formats, torch.uint8))
        # No buffers, as in FBGEMM: TorchRec puts views of the tables into its checkpoints.
        self.weights_offsets = self._by_feature(self.weights_physical_offsets)
        self.weights_placements = self._by_feature(locations, torch.int32)
        self.weights_host, self.weights_dev, self.weights_uvm = (
            self._tensor([], torch.uint8) for _ in range(3)
        )
        self.weight_initialized = False
        if weight_lists:
            self.initialize_weights()
            self.assign_embedding_weights(weight_lists)

    @torch.jit.export
    def initialize_weights(self) -> None:
        if not self.weight_initialized:
            if self.use_cpu:
                self.weights_host = self.weights_host.new_zeros(self._size)
            else:
                self.weights_dev = self.weights_dev.new_zeros(self._size)
            self.weight_initialized = True

    def _weights(self) -> Tensor:
        if not self.weight_initialized:
            raise RuntimeError("the tables have no memory yet: call initialize_weights()")
        return self.weights_host if self.use_cpu else self.weights_dev

    def forward(
        self, indices: Tensor, offsets: Tensor, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        return self._forward_impl(indices, offsets, per_sample_weights)

    def _forward_impl(
        self, indices: Tensor, offsets: Tensor, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        """A subclass in TorchRec calls it by this name."""
        indices, offsets, per_sample_weights = inputs_to_device(
            indices, offsets, per_sample_weights, self.bounds_check_warning
        )
        self._check_bounds(indices, offsets)
        return torch.ops.fbgemm.int_nbit_split_embedding_codegen_lookup_function(
            dev_weights=self._weights(),
            uvm_weights=self.weights_uvm,
            weights_placements=self.weights_placements,
            weights_offsets=self.weights_offsets,
            weights_tys=self.weights_tys,
            D_offsets=self.D_offsets,
            total_D=self.total_D,
            max_int2_D=self._widest["int2"],
            max_int4_D=self._widest["int4"],
            max_int8_D=self._widest["int8"],
            max_float16_D=self._widest["fp16"],
            max_float32_D=self._widest["fp32"],
            indices=indices,
            offsets=offsets,
            pooling_mode=int(self.pooling_mode),
            indice_weights=per_sample_weights,
            output_dtype=self.output_dtype,
            row_alignment=self.row_alignment,
            max_float8_D=self._widest["fp8"],
            fp8_exponent_bits=self.fp8_exponent_bits,
            fp8_exponent_bias=self.fp8_exponent_bias,
        )

    @torch.jit.export
    def split_embedding_weights_with_scale_bias(
        self, split_scale_bias_mode: int = 1
    ) -> list[tuple[Tensor, Tensor | None, Tensor | None]]:
        """Views: in mode 0 of whole rows, in 1 of codes and headers, in 2 of codes, scale, bias."""
        tables: list[tuple[Tensor, Tensor | None, Tensor | None]] = []
        for at, start in enumerate(self.weights_physical_offsets):
            count, stride, header = self.rows[at], self._strides[at], self._headers[at]
            rows = self._weights()[start : start + count * stride].view(count, stride)
            codes = rows[:, header : self._row_bytes[at]]
            if split_scale_bias_mode not in [1, 2]:
                tables.append((rows, None, None))
            elif header == 0:
                tables.append((codes, None, None))
            elif split_scale_bias_mode == 1:
                tables.append((codes, rows[:, :header], None))
            else:
                halves = rows[:, :header].view(torch.float16)
                tables.append((codes, halves[:, :1], halves[:, 1:]))
        return tables

    @torch.jit.export
    def split_embedding_weights(
        self, split_scale_shifts: bool = True
    ) -> list[tuple[Tensor, Tensor | None]]:
        tables = self.split_embedding_weights_with_scale_bias(int(split_scale_shifts))
        return [(table[0], table[1]) for table in tables]

    def assign_embedding_weights(self, q_weight_list: list[tuple[Tensor, Tensor | None]]) -> None:
        pairs = list(zip(self.split_embedding_weights(), q_weight_list, strict=True))
        for name, ((_, header), (_, given)) in zip(self.feature_names, pairs):
            if (header is None) != (given is None):
                raise ValueError(
                    f"table {name!r} needs a scale and bias if, and only if, it has codes"
                )
        for views, parts in pairs:
            for view, part in zip(views, parts):
                if view is not None and part is not None:
                    view.copy_(part)

    def fill_random_weights(self) -> None:
        self.initialize_weights()
        for codes, _ in self.split_embedding_weights():
            codes.random_(0, 255)
