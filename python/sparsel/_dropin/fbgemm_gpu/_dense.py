"""Tables that are one parameter with an ordinary gradient."""

import torch
from torch import Tensor, nn

from ._lacking import lacking
from ._trained import Trained
from .split_embedding_configs import SparseType
from .tbe.config import PoolingMode


class DenseTableBatchedEmbeddingBagsCodegen(Trained):
    def __init__(
        self,
        embedding_specs: list[tuple[int, int]],
        feature_table_map: list[int] | None = None,
        weights_precision: SparseType = SparseType.FP32,
        pooling_mode: PoolingMode = PoolingMode.SUM,
        use_cpu: bool = False,
        output_dtype: SparseType = SparseType.FP32,
        use_mtia: bool = False,
    ) -> None:
        if use_mtia:
            raise lacking("use_mtia=True")
        device = torch.device("cpu" if use_cpu else "cuda")
        super().__init__(
            embedding_specs,
            feature_table_map,
            pooling_mode,
            device,
            weights_precision,
            output_dtype,
        )
        self.embedding_specs = embedding_specs
        self.weights_physical_offsets.append(self._size)  # FBGEMM's list has the end here.
        dtype = weights_precision.as_dtype()
        self.weights = nn.Parameter(torch.randn(self._size, dtype=dtype, device=device))

    def forward(
        self,
        indices: Tensor,
        offsets: Tensor,
        per_sample_weights: Tensor | None = None,
        feature_requires_grad: Tensor | None = None,
        batch_size_per_feature_per_rank: list[list[int]] | None = None,
    ) -> Tensor:
        batches = self._batches(batch_size_per_feature_per_rank)
        return torch.ops.fbgemm.dense_embedding_codegen_lookup_function(
            self.weights,
            self.weights_offsets,
            self.D_offsets,
            self.total_D,
            self.max_D,
            self.hash_size_cumsum,
            self.total_hash_size_bits,
            indices,
            offsets.to(indices.dtype),
            int(self.pooling_mode),
            per_sample_weights,
            feature_requires_grad,
            self.output_dtype,
            batches.first_bags,
            batches.out_starts,
            batches.rank_bags,
            batches.most_bags,
            batches.most_rank_bags,
            batches.out_size,
        )

    @torch.jit.export
    def split_embedding_weights(self) -> list[Tensor]:
        return self._tables_in(self.weights)
