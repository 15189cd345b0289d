"""Another place from which programs import the settings."""

# ruff: noqa: F401
from .tbe.cache.cache_config import CacheAlgorithm, MultiPassPrefetchConfig
from .tbe.config import BoundsCheckMode, ComputeDevice, EmbeddingLocation, PoolingMode
from .tbe.ssd import BackendType, EvictionPolicy, KVZCHParams, KVZCHTBEConfig
