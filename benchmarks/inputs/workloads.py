"""The tables and batches that are measured.

Calls take turns with enough batches that the rows which one reads have left the cache.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from benchmarks.harness.cases import Case, Contender, Group
from benchmarks.harness.selection import Selection

_COLD_BYTES = 256 << 20
_MAX_BATCHES = 256
_ZIPF_EXPONENT = 1.05
_BATCHES = (64, 1024, 8192)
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

    def case(
        self, group: Group, operation: str, contenders: list[Contender], tolerance: float = 1e-4
    ) -> Case:
        """The first peer is also the reference."""
        variant = f"{self.batch:,}, {'Zipf' if self.is_zipf else 'uniform'}"
        return Case(
            group, operation, self.model.name, (*contenders,), (contenders[1],), variant, tolerance
        )

    def offsets(self) -> Tensor:
        return torch.arange(0, self.lookups + 1, self.model.bag)

    def batches(self, row_bytes: int) -> list[Tensor]:
        """Ids of shape [tables, ids of a table]."""
        count = min(_MAX_BATCHES, -(-_COLD_BYTES // (self.lookups * row_bytes)))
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


UNEVEN_MODEL = Model("26 uneven x 64, bags of 1", _UNEVEN_ROWS, 64, 1)


def even_model(rows: int, width: int) -> Model:
    return Model(f"8 x {rows:,} x {width}, bags of 20", (rows,) * 8, width, 20)


def workloads(selection: Selection) -> Iterator[Workload]:
    """Model by model, as a worker keeps one module."""
    if selection.quick:
        yield Workload(even_model(100, 16), 512, is_zipf=True)
        return
    selection.note("Columns give the batch size and the distribution of the ids.")
    for width in selection.chosen_widths or (64, 16, 256):
        models = [even_model(500_000 * 64 // max(width, 64), width)]
        if width == 64:
            models.append(UNEVEN_MODEL)
        for model in models:
            for batch in _BATCHES if width == 64 else _BATCHES[1:2]:
                yield from (Workload(model, batch, is_zipf) for is_zipf in (False, True))
