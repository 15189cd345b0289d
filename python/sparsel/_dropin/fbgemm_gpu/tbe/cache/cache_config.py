"""A plan may hold these settings, whether or not a table of it has a cache."""

import enum
from typing import NamedTuple


class CacheAlgorithm(enum.Enum):
    LRU = 0
    LFU = 1


class MultiPassPrefetchConfig(NamedTuple):
    num_passes: int = 12
    min_splitable_pass_size: int = 6 * 2**20
