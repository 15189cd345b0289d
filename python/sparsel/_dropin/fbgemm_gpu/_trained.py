"""What the two kinds of trained tables share."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ._features import Features, starts_of
from ._lacking import lacking
from ._variable_batches import Batches, batches_of
from .split_embedding_configs import SparseType
from .tbe.config import PoolingMode

_FLOATS = (SparseType.FP32, SparseType.FP16, SparseType.BF16)


class Trained(Features):
    hash_size_cumsum: Tensor
    weights_offsets: Tensor

    def __init__(
        self,
        shapes: Sequence[tuple[int, int]],
        feature_table_map: Sequence[int] | None,
        pooling_mode: PoolingMode,
        device: torch.device,
        weights_precision: SparseType,
        output_dtype: SparseType,
    ) -> None:
        rows, dims = [each for each, _ in shapes], [each for _, each in shapes]
        super().__init__(rows, dims, feature_table_map, pooling_mode, device)
        for name, kind in ("weights_precision", weights_precision), ("output_dtype", output_dtype):
            if kind not in _FLOATS:
                raise lacking(f"{name}={kind} in training")
        if self.feature_table_map != sorted(self.feature_table_map):
            raise lacking(f"a feature_table_map that does not ascend ({self.feature_table_map})")
        self.weights_precision, self.output_dtype = weights_precision, output_dtype.as_int()
        *first_rows, total = starts_of(rows)
        self.total_hash_size_bits = total.bit_length()
        self.register_buffer("feature_dims", torch.tensor(self.feature_widths, device="cpu"))
        self.register_buffer(
            "hash_size_cumsum", torch.cat([self._by_feature(first_rows), self._tensor([total])])
        )
        *self.weights_physical_offsets, self._size = starts_of(a * b for a, b in shapes)
        self.register_buffer("weights_offsets", self._by_feature(self.weights_physical_offsets))

    def _tables_in(self, numbers: Tensor) -> list[Tensor]:
        return [
            numbers.detach()[start : start + rows * width].view(rows, width)
            for start, rows, width in zip(self.weights_physical_offsets, self.rows, self.dims)
        ]

    def _batches(self, sizes: list[list[int]] | None) -> Batches:
        if sizes is not None and int(self.pooling_mode) == PoolingMode.NONE.value:
            raise ValueError("batch_size_per_feature_per_rank needs a pooling_mode other than NONE")
        return batches_of(sizes, self.feature_widths, self.D_offsets.device)

    def split_embedding_weights(self) -> list[Tensor]:
        raise NotImplementedError

    def init_embedding_weights_uniform(self, min_val: float, max_val: float) -> None:
        for table in self.split_embedding_weights():
            table.uniform_(min_val, max_val)
