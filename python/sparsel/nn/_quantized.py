"""Tables for serving, in a quarter of the memory or less."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from sparsel._ops.tables import arguments, ops
from sparsel._ops.tables.arguments import CODED_FORMATS, DTYPE_OF_FORMAT, Packing

from ._base import Size, TableModule, TorchTable, check_dtype, read_modules, sizes_of
from ._fused import FusedEmbeddingBags
from ._inputs import Batch, OptionalBatch

_FORMATS = {
    "float32": arguments.FLOAT32,
    "float16": arguments.FLOAT16,
    "bfloat16": arguments.BFLOAT16,
    "int8": arguments.INT8,
    "int4": arguments.INT4,
    "int2": arguments.INT2,
}
_CHUNK_ROWS = 1 << 16


class QuantizedEmbeddingBags(TableModule):
    """The twin of `FusedEmbeddingBags` for inference. It takes the same batches.

    `formats` is "int8", "int4", "int2", "float16", "bfloat16" or "float32", for all tables or as a
    list with one for each. The constructor gives tables of zeros, to load a `state_dict` into.
    The output is float32, until `.to()` or `.half()` asks for another dtype.
    """

    def __init__(
        self,
        sizes: Iterable[Size],
        formats: str | Sequence[str] = "int8",
        *,
        mode: str = "sum",
        feature_tables: Sequence[int] | None = None,
        device: torch.device | str | None = None,
    ) -> None:
        super().__init__(sizes, mode, feature_tables)
        is_list = isinstance(formats, Iterable) and not isinstance(formats, str)
        self.formats: tuple[Any, ...] = tuple(formats) if is_list else (formats,) * len(self.sizes)
        if len(self.formats) != len(self.sizes):
            raise ValueError(f"there are {len(self.formats)} formats for {len(self.sizes)} tables")
        for name in self.formats:
            if name not in _FORMATS:
                raise ValueError(f"a format must be one of {', '.join(_FORMATS)}, but is {name!r}")
        size = sum(self._table_lengths())
        self.register_buffer("weight", torch.zeros(size, dtype=torch.uint8, device=device))
        self._output_dtype = torch.float32
        self._place_metadata()

    @classmethod
    def from_float(
        cls,
        tables: FusedEmbeddingBags | Iterable[TorchTable],
        formats: str | Sequence[str] = "int8",
    ) -> "QuantizedEmbeddingBags":
        """Quantizes a `FusedEmbeddingBags`, or `torch.nn.EmbeddingBag` or `Embedding` modules."""
        feature_tables: Sequence[int]
        if isinstance(tables, FusedEmbeddingBags):
            tables._check_stepped()
            weights = [tables.table(at) for at in range(len(tables.sizes))]
            mode, feature_tables = tables.mode, tables.feature_tables
        else:
            weights, mode, feature_tables = read_modules(tables)
        module = cls(
            sizes_of(weights),
            formats,
            mode=mode,
            feature_tables=feature_tables,
            device=weights[0].device,
        )
        for table, weight in enumerate(weights):
            for first in range(0, len(weight), _CHUNK_ROWS):
                module._store(table, first, weight.detach()[first : first + _CHUNK_ROWS].float())
        return module

    def table(self, index: int) -> Tensor:
        """A float32 copy of a table, with the values that lookups read."""
        stored = self._stored(index)
        rows, width = self.sizes[index]
        device = stored.device
        ids = torch.arange(rows, device=device)
        return ops.lookup_packed(
            arguments.Tables(
                stored.flatten(), ids[:1], torch.tensor([0, width], device=device), None
            ),
            Packing(stored.new_tensor([_FORMATS[self.formats[index]]])),
            arguments.Bags(ids, ids.new_tensor([0, rows]), arguments.NONE, None, []),
            width,
            arguments.FLOAT32,
        )

    def forward(
        self, ids: Batch, offsets: OptionalBatch = None, per_sample_weights: OptionalBatch = None
    ) -> Tensor:
        """See `FusedEmbeddingBags.forward`. Nothing gets a gradient."""
        with torch.no_grad():
            tables, bags, size = self._arguments(ids, offsets, per_sample_weights)
            result_format = arguments.FORMAT_OF_DTYPE[self._output_dtype]
            return ops.lookup_packed(tables, Packing(self._formats), bags, size, result_format)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, formats={list(self.formats)}"

    def _store(self, table: int, first: int, rows: Tensor) -> None:
        row_format = _FORMATS[self.formats[table]]
        if row_format in CODED_FORMATS:
            packed = ops.quantize_rows(rows, arguments.ELEMENT_BITS[row_format])
            numbers = packed[:, : arguments.HEADER_BYTES].clone(
                memory_format=torch.contiguous_format
            )
            numbers = numbers.view(torch.float16)
        else:
            numbers = rows.to(DTYPE_OF_FORMAT[row_format]).contiguous()
            packed = numbers.view(torch.uint8)
        if len(lost := (~numbers.isfinite().all(1) | rows.isnan().any(1)).nonzero()):
            row = int(lost[0, 0])
            raise ValueError(
                f"row {first + row} of table {table} has values from {float(rows[row].min())} to "
                f"{float(rows[row].max())}, which {self.formats[table]} cannot hold"
            )
        self._stored(table)[first : first + len(rows)] = packed

    def _table_lengths(self) -> list[int]:
        return [
            rows * arguments.row_bytes(_FORMATS[name], width)
            for (rows, width), name in zip(self.sizes, self.formats, strict=True)
        ]

    def _description(self) -> dict[str, Tensor]:
        formats = torch.tensor([_FORMATS[name] for name in self.formats], device="cpu")
        return super()._description() | {"formats": formats}

    def _place_metadata(self) -> None:
        super()._place_metadata()
        formats = [_FORMATS[self.formats[table]] for table in self.feature_tables]
        self._formats = self.weight.new_tensor(formats)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        dtype = fn(self.weight.new_empty(0, dtype=self._output_dtype)).dtype
        check_dtype("the output", dtype)
        self._output_dtype = dtype
        return super()._apply(fn, recurse)
