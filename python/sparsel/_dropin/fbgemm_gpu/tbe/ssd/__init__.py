"""Tables on SSDs and in key-value stores, of which we have only the names."""

import enum

from ..._lacking import KeyValueOnly
from .training import SSDTableBatchedEmbeddingBags as SSDTableBatchedEmbeddingBags

ASSOC = 32


class BackendType(enum.IntEnum):
    SSD = 0
    DRAM = 1
    PS = 2
    DRAM_SSD = 3


class EvictionPolicy(KeyValueOnly):
    pass


class KVZCHParams(KeyValueOnly):
    pass


class KVZCHTBEConfig(KeyValueOnly):
    pass
