"""What all tables share: which feature reads which table, and where that lies."""

import os
from collections.abc import Iterable, Sequence
from itertools import accumulate

import torch
from torch import Tensor, nn

from ._lacking import lacking
from .tbe.config import BoundsCheckMode, EmbeddingLocation, PoolingMode


class Features(nn.Module):
    D_offsets: Tensor
    rows_per_table: Tensor
    bounds_check_warning: Tensor

    def __init__(
        self,
        rows: Sequence[int],
        dims: Sequence[int],
        feature_table_map: Sequence[int] | None,
        pooling_mode: PoolingMode,
        device: torch.device,
    ) -> None:
        super().__init__()
        tables = list(range(len(rows)) if feature_table_map is None else feature_table_map)
        if not rows or set(tables) != set(range(len(rows))):
            raise ValueError(
                f"feature_table_map must name each of the {len(rows)} tables, but is {tables}"
            )
        if pooling_mode == PoolingMode.NONE and len(set(dims)) > 1:
            raise ValueError(f"without pooling all tables need one width, but have {list(dims)}")
        self.feature_table_map = tables
        self.rows, self.dims = list(rows), list(dims)
        self.feature_widths = [dims[table] for table in tables]
        self.total_D, self.max_D = sum(self.feature_widths), max(dims)
        self.pooling_mode = PoolingMode(pooling_mode)
        self.current_device, self.use_cpu = device, device.type == "cpu"
        self.register_buffer("D_offsets", self._tensor(starts_of(self.feature_widths), torch.int32))

    def _tensor(self, numbers: Sequence[int], dtype: torch.dtype = torch.int64) -> Tensor:
        return torch.tensor(numbers, dtype=dtype, device=self.current_device)

    def _by_feature(self, by_table: Sequence[int], dtype: torch.dtype = torch.int64) -> Tensor:
        return self._tensor([by_table[table] for table in self.feature_table_map], dtype)

    def _prepare_bounds_check(self, mode: BoundsCheckMode) -> None:
        self.bounds_check_mode_int = BoundsCheckMode[mode.name.removeprefix("V2_")].value
        self._checks_bounds = mode != BoundsCheckMode.NONE
        self.register_buffer("rows_per_table", self._by_feature(self.rows))
        self.register_buffer("bounds_check_warning", self._tensor([0]))

    def _check_bounds(
        self, ids: Tensor, offsets: Tensor, first_bags: Tensor | None = None, most_bags: int = -1
    ) -> None:
        if self._checks_bounds:
            mode, faults = self.bounds_check_mode_int, self.bounds_check_warning
            torch.ops.fbgemm.bounds_check_indices(
                self.rows_per_table, ids, offsets, mode, faults, None, first_bags, most_bags
            )


def starts_of(sizes: Iterable[int]) -> list[int]:
    return list(accumulate(sizes, initial=0))


def bounds_check_mode_for_training(given: BoundsCheckMode) -> BoundsCheckMode:
    return BoundsCheckMode(int(os.environ.get("FBGEMM_TBE_BOUNDS_CHECK_MODE", given)))


def is_on_host(locations: Sequence[EmbeddingLocation], device: torch.device) -> bool:
    """Refuses all but ordinary memory of that device. A model on `meta` holds no memory yet."""
    if device.type != "meta":
        usual = EmbeddingLocation.HOST if device.type == "cpu" else EmbeddingLocation.DEVICE
        for location in locations:
            if location != usual:
                raise lacking(f"EmbeddingLocation.{EmbeddingLocation(location).name} on {device}")
    return all(location == EmbeddingLocation.HOST for location in locations)
