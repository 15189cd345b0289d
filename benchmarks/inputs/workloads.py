"""The tables and batches that are measured.

Calls take turns with enough batches that the rows which one reads have left the cache.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

COLD_BYTES = 256 << 20
_MAX_BATCHES = 256
_ZIPF_EXPONENT = 1.05
# From 3 rows to 2 million in even ratios, shuffled.
_UNEVEN_ROWS = tuple(round(3 * (2e6 / 3) ** (at * 11 % 26 / 25)) for at in range(26))


@dataclass(frozen=True)
class Model:
    name: str
    rows: tuple[int, ...]
    width: int
    bag: int  # ids in a bag


@dataclass(frozen=True)
class Workload:
    model: Model
    batch: int
    is_zipf: bool

    @property
    def lookups(self) -> int:
        return len(self.model.rows) * self.batch * self.model.bag

    @property
    def ids(self) -> str:
        return f"batch {self.batch:,}, {'Zipf' if self.is_zipf else 'uniform'} ids"

    def offsets(self) -> Tensor:
        return torch.arange(0, self.lookups + 1, self.model.bag)

    def batches(self, row_bytes: int) -> list[Tensor]:
        """Ids of shape [tables, ids of a table]."""
        count = min(_MAX_BATCHES, -(-COLD_BYTES // (self.lookups * row_bytes)))
        generator = np.random.default_rng(0)
        rows = np.array(self.model.rows)[:, None]
        draws = generator.random((count, len(rows), self.batch * self.model.bag))
        if not self.is_zipf:
            return list(torch.from_numpy((draws * rows).astype(np.int64)))
        power = 1 - _ZIPF_EXPONENT
        ranks = ((1 + draws * ((rows + 1.0) ** power - 1)) ** (1 / power)).astype(np.int64)
        # Popular rows are not neighbours in a real table.
        return list(torch.from_numpy(ranks * 2_654_435_761 % rows))

    def gradient(self) -> Tensor:
        shape = (self.batch, len(self.model.rows) * self.model.width)
        return torch.randn(shape, generator=torch.Generator().manual_seed(0))


UNEVEN_MODEL = Model("26 uneven tables of width 64, bags of 1", _UNEVEN_ROWS, 64, 1)


def even_model(rows: int, width: int) -> Model:
    return Model(f"8 tables of {rows:,} x {width}, bags of 20", (rows,) * 8, width, 20)
