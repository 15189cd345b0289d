"""The tables for training, and their settings."""

# ruff: noqa: F401
from types import SimpleNamespace

from ._dense import DenseTableBatchedEmbeddingBagsCodegen
from ._fused import SplitTableBatchedEmbeddingBagsCodegen
from .split_embedding_configs import EmbOptimType as OptimType
from .split_embedding_configs import SparseType
from .tbe.cache.cache_config import CacheAlgorithm, MultiPassPrefetchConfig
from .tbe.config import (
    BoundsCheckMode,
    ComputeDevice,
    EmbeddingLocation,
    PoolingMode,
    WeightDecayMode,
)


class RESParams(SimpleNamespace):
    """TorchRec fills one in for every table. Only streaming would read it, and that is refused."""
