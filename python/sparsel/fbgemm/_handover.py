"""Checks a lookup that goes to FBGEMM's CPU kernels, which test the ids and trust all else."""

from torch import Tensor

from sparsel._ops.checks import INDEX_DTYPES, check_vector
from sparsel._ops.jagged.forms import flat
from sparsel._ops.jagged.offsets import check_offsets
from sparsel._ops.tables.arguments import Tables

from ._recording import can_read


def check_for_original(
    tables: Tables, total_width: int, indices: Tensor, offsets: Tensor, weights: Tensor | None
) -> None:
    if not can_read(offsets):
        return
    try:
        check_offsets("D_offsets", tables.columns, total_width)
        _check_tables(tables)
        check_offsets("offsets", flat(offsets), indices.numel())
        last = int(flat(offsets)[-1])
        if weights is not None and 0 < (count := weights.numel()) < last:
            raise ValueError(f"there are {count} indice_weights, but the bags end at {last}")
    except ValueError as error:
        raise ValueError(f"lookup: {error}") from None


def _check_tables(tables: Tables) -> None:
    """Without `first_rows`, FBGEMM counts the rows that fit."""
    widths, size = tables.columns.diff().tolist(), tables.weights.numel()
    check_vector("weights_offsets", tables.starts, INDEX_DTYPES, len(widths))
    first_rows = [0] * len(widths)
    if tables.first_rows is not None:
        check_vector("hash_size_cumsum", tables.first_rows, INDEX_DTYPES, len(widths) + 1)
        first_rows = tables.first_rows.tolist()
    for at, (start, width) in enumerate(zip(tables.starts.tolist(), widths, strict=True)):
        # Features that share a table repeat its first row.
        first = first_rows[at]
        rows = next((each - first for each in first_rows[at:] if each != first), 0)
        if start < 0 or start + rows * width > size:
            raise ValueError(
                f"the table of feature {at} takes {rows * width} elements from {start} on, "
                f"but weights has {size}"
            )
