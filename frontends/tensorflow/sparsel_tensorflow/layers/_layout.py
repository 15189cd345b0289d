"""Where each table lies in the one variable that holds them all."""

import operator
from collections.abc import Iterable, Sequence
from itertools import accumulate, groupby

import tensorflow as tf


class Layout:
    """Rows are numbered through all tables, in the tables' order."""

    def __init__(
        self, sizes: Iterable[Sequence[int]], feature_tables: Sequence[int] | None
    ) -> None:
        self.sizes = tuple(_checked_size(at, size) for at, size in enumerate(sizes))
        tables = range(len(self.sizes))
        self.feature_tables = tuple(
            map(operator.index, tables if feature_tables is None else feature_tables)
        )
        # The operators take a table to end where the next one that is read begins.
        if not self.feature_tables or set(self.feature_tables) != set(tables):
            raise ValueError(
                f"there must be a feature, and the features must read all {len(tables)} tables and "
                f"no other, but they read {list(self.feature_tables)}"
            )
        self.starts = [0, *accumulate(rows * width for rows, width in self.sizes)]
        self.first_rows = [0, *accumulate(rows for rows, _ in self.sizes)]
        self.widths = [self.sizes[table][1] for table in self.feature_tables]
        self.gradient_shape = (self.first_rows[-1], max(self.widths))

    def described(self) -> list[tf.Tensor]:
        """The operators' `starts`, `columns` and `first_rows`."""
        starts = [self.starts[table] for table in self.feature_tables]
        first_rows = [self.first_rows[table] for table in (*self.feature_tables, -1)]
        described = (starts, [0, *accumulate(self.widths)], first_rows)
        return [tf.constant(each, tf.int64) for each in described]

    def elements(self, table: int) -> slice:
        table = range(len(self.sizes))[table]
        return slice(self.starts[table], self.starts[table + 1])

    def tables_of(self, rows: tf.Tensor) -> tf.Tensor:
        borders = tf.constant(self.first_rows[1:-1], tf.int64)
        return tf.reduce_sum(tf.cast(rows[:, None] >= borders, tf.int64), 1)

    def joined(self) -> "Layout":
        """The same rows, with neighbours of equal width as one table."""
        runs = groupby(self.sizes, operator.itemgetter(1))
        return Layout([(sum(rows for rows, _ in run), width) for width, run in runs], None)


def _checked_size(at: int, size: Sequence[int]) -> tuple[int, int]:
    if len(size) != 2 or min(map(operator.index, size)) < 1:
        raise ValueError(f"sizes[{at}] must be positive (rows, width), but is {size}")
    return int(size[0]), int(size[1])
