"""The tables' gradient, which knows its rows.

To a program it is an `IndexedSlices` of a matrix with the rows of all tables, one table after the
other. Rows that are narrower than the widest end in zeros.
"""

import functools
import math
import traceback
from typing import Any

import tensorflow as tf

from ._bags import Batch
from ._update import Updater

_NOT_OWN = (
    "FusedEmbeddingBags' trainable variable only stands for its tables, so a loss must not read "
    "it: leave it out of any penalty on the trainable variables"
)


class TableGradient(tf.IndexedSlices):
    """Has the arithmetic that Keras's optimizers do on a gradient."""

    def __init__(self, updater: Updater, rows: tf.Tensor, values: tf.Tensor) -> None:
        shape = tf.constant(updater.layout.gradient_shape, tf.int64)
        super().__init__(values, rows, shape)
        self.updater = updater

    def __truediv__(self, divisor: Any) -> "TableGradient":
        return self.with_values(self.values / divisor)

    def __tf_tensor__(self, dtype: tf.DType | None = None, name: str | None = None) -> tf.Tensor:
        # TensorFlow would go on to add a scalar to this, and complain only of the shapes.
        callers = (frame.f_code.co_name for frame, _ in traceback.walk_stack(None))
        if "AggregateIndexedSlicesGradients" in callers:
            raise ValueError(_NOT_OWN)
        plain = tf.IndexedSlices(self.values, self.indices, self.dense_shape)
        return tf.convert_to_tensor(plain, dtype, name=name)

    def with_values(self, values: tf.Tensor) -> "TableGradient":
        return TableGradient(self.updater, self.indices, values)

    def merged(self) -> "TableGradient":
        """With each row once, as a norm or a limit needs it."""
        rows, places = tf.unique(self.indices)
        values = tf.math.unsorted_segment_sum(self.values, places, tf.size(rows))
        return TableGradient(self.updater, rows, values)

    def witness(self) -> tf.Tensor:
        """A tensor that is finite if and only if the gradient is."""
        return self.values

    def apply(self) -> None:
        self.updater.apply_rows(self.indices, self.values)


class BatchGradient(TableGradient):
    """Stays a batch and the gradient of its lookup, until something asks for the rows.

    An optimizer that only scales it never does, and then runs the same operator as an update in the
    backward pass.
    """

    def __init__(self, updater: Updater, batch: Batch, grad: tf.Tensor) -> None:
        self.updater, self._batch, self._grad = updater, batch, grad
        # The rows must be usable wherever `grad` is, even if a branch is the first to ask for them.
        is_eager = tf.executing_eagerly()
        self._home = tf.init_scope if is_eager else tf.compat.v1.get_default_graph().as_default

    def __truediv__(self, divisor: Any) -> TableGradient:
        return BatchGradient(self.updater, self._batch, self._grad / divisor)

    def merged(self) -> TableGradient:
        return self._written

    def witness(self) -> tf.Tensor:
        def by_rows() -> tf.Tensor:
            return tf.where(tf.reduce_all(tf.math.is_finite(self._write().values)), 0.0, math.nan)

        # What is not finite may belong to padding or an empty bag, and so to no row.
        total = tf.reduce_sum(self._grad) + tf.reduce_sum(self._batch.factors)
        return tf.cond(tf.math.is_finite(total), lambda: total, by_rows)

    def apply(self) -> None:
        self.updater.apply_batch(self._batch, self._grad)

    # IndexedSlices reads these three.
    _values = property(lambda self: self._written.values)
    _indices = property(lambda self: self._written.indices)
    _dense_shape = property(lambda self: self._written.dense_shape)

    @functools.cached_property
    def _written(self) -> TableGradient:
        with self._home():
            return self._write()

    def _write(self) -> TableGradient:
        layout, (ids, offsets, factors) = self.updater.layout, self._batch
        width = layout.gradient_shape[1]
        parts = tf.split(self._grad, layout.widths, 1)
        by_bag = tf.concat([tf.pad(x, [[0, 0], [0, width - x.shape[1]]]) for x in parts], 0)
        samples, all_bags = (tf.shape(each, tf.int64)[0] for each in (self._grad, by_bag))

        ends = offsets[1:]
        ended = tf.math.unsorted_segment_sum(tf.ones_like(ends), ends, tf.size(ids) + 1)
        bags = tf.cumsum(ended[:-1])
        shares = tf.cast(ids >= 0, tf.float32)
        if self.updater.combiner == "mean":
            counts = tf.math.unsorted_segment_sum(shares, bags, all_bags)
            shares /= tf.gather(tf.maximum(counts, 1), bags)
        if factors.shape != [0]:
            shares *= factors

        first_rows = tf.gather(layout.described()[2], bags // samples)
        read = tf.where(ids >= 0, first_rows + ids, ids)
        # With -1 in front, all padding goes to the first row of the sums, which is dropped.
        rows, places = tf.unique(tf.concat([tf.constant([-1], tf.int64), read], 0), tf.int64)
        sums = tf.raw_ops.SparseTensorDenseMatMul(
            a_indices=tf.stack([places[1:], bags], 1),
            a_values=shares,
            a_shape=tf.stack([tf.size(rows, tf.int64), all_bags]),
            b=by_bag,
        )
        return TableGradient(self.updater, rows[1:], tf.ensure_shape(sums[1:], [None, width]))


def as_table_gradient(updater: Updater, given: Any) -> TableGradient:
    """Takes back whatever TensorFlow or the program has made of the gradient."""
    shape = updater.layout.gradient_shape
    if isinstance(given, TableGradient):
        if given.updater is updater:
            return given
        given = tf.IndexedSlices(given.values, given.indices, given.dense_shape)
    if not isinstance(given, tf.IndexedSlices):
        given = tf.cast(given, tf.float32)
        if given.shape.rank == 0:  # As from `unconnected_gradients="zero"`.
            tf.debugging.assert_equal(given, 0.0, _NOT_OWN)
            return TableGradient(updater, tf.zeros([0], tf.int64), tf.zeros([0, shape[1]]))
    if not given.shape.is_compatible_with(shape):
        raise ValueError(
            f"the gradient of FusedEmbeddingBags must have shape {shape}, for all its rows and the "
            f"widest table, but has {given.shape}"
        )
    if isinstance(given, tf.IndexedSlices):
        rows, values = tf.cast(given.indices, tf.int64), tf.cast(given.values, tf.float32)
    else:
        given = tf.ensure_shape(given, shape)
        rows = tf.where(tf.reduce_any(tf.not_equal(given, 0), 1))[:, 0]
        values = tf.gather(given, rows)
    return TableGradient(updater, rows, tf.ensure_shape(values, [None, shape[1]]))
