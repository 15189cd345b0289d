"""Another place from which programs import the tables."""

# ruff: noqa: F401
from .split_embedding_configs import EmbOptimType as OptimType
from .split_embedding_configs import SparseType
from .split_table_batched_embeddings_ops_inference import IntNBitTableBatchedEmbeddingBagsCodegen
from .split_table_batched_embeddings_ops_training import (
    DenseTableBatchedEmbeddingBagsCodegen,
    SplitTableBatchedEmbeddingBagsCodegen,
)
from .tbe.config import BoundsCheckMode, ComputeDevice, EmbeddingLocation, PoolingMode
