"""The settings of all tables."""

from .embedding_config import BoundsCheckMode, ComputeDevice, EmbeddingLocation, PoolingMode
from .optimizer_config import WeightDecayMode

__all__ = [
    "BoundsCheckMode",
    "ComputeDevice",
    "EmbeddingLocation",
    "PoolingMode",
    "WeightDecayMode",
]
