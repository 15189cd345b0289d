"""One step of the tables, by their own rule."""

import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from sparsel_tensorflow._plugin import ops

from ._bags import Batch
from ._layout import Layout

# The states of each optimizer, under the names that they are saved with.
STATES = {
    "sgd": (),
    "adagrad": ("sum",),
    "rowwise_adagrad": ("row_sum",),
    "adam": ("exp_avg", "exp_avg_sq"),
}

_INTEGERS = tf.TensorSpec([None], tf.int64)
_MATRIX = tf.TensorSpec([None, None])


def checked_settings(optimizer: str, learning_rate: float, **numbers: float) -> dict[str, Any]:
    if optimizer not in list(STATES):
        raise ValueError(f"optimizer must be one of {list(STATES)}, but is {optimizer!r}")
    for name, number in {"learning_rate": learning_rate, **numbers}.items():
        if not 0 <= number < (limit := 1 if name.startswith("beta") else math.inf):
            raise ValueError(f"{name} must be in [0, {limit}), but is {number}")
    if numbers["weight_decay"] and optimizer in ("sgd", "adagrad"):
        raise ValueError(f"{optimizer} has no weight decay; rowwise_adagrad and adam do")
    return {"optimizer": optimizer, **{name: float(number) for name, number in numbers.items()}}


class Updater:
    """`variables` are the tables, their states, the count of steps and the learning rate."""

    def __init__(
        self,
        layout: Layout,
        combiner: str,
        settings: dict[str, Any],
        variables: Sequence[keras.Variable],
    ) -> None:
        self.layout, self.combiner, self.settings = layout, combiner, settings
        self.variables = variables
        self._lock = threading.Lock()
        self._functions: dict[str, Callable[..., Any]] = {}

    def handles(self) -> list[tf.Tensor]:
        return [variable.value.handle for variable in self.variables]

    def apply_batch(
        self, batch: Batch, grad: tf.Tensor, handles: Sequence[tf.Tensor] | None = None
    ) -> Any:
        """`grad` is that of the lookup's result. In a graph, this returns the last operation."""
        if tf.executing_eagerly():
            specs = [Batch(_INTEGERS, _INTEGERS, tf.TensorSpec([None])), _MATRIX]
            return self._at_once(self._batch_step, specs, batch, grad)
        return self._batch_step(batch, grad, handles)

    def apply_rows(self, rows: tf.Tensor, values: tf.Tensor) -> Any:
        """`values` has the gradient of each of `rows`, which may repeat."""
        if tf.executing_eagerly():
            return self._at_once(self._rows_step, [_INTEGERS, _MATRIX], rows, values)
        return self._rows_step(rows, values)

    def _at_once(self, step: Callable[..., Any], specs: list[Any], *arguments: Any) -> None:
        """As one call into TensorFlow, so that Ctrl-C cannot part the rows from their count."""

        def run(*arguments: Any) -> None:
            step(*arguments)

        with self._lock:
            if step.__name__ not in self._functions:
                traced = tf.function(run, autograph=False).get_concrete_function(*specs)
                self._functions[step.__name__] = traced
            self._functions[step.__name__](*arguments)

    def _batch_step(
        self, batch: Batch, grad: tf.Tensor, handles: Sequence[tf.Tensor] | None = None
    ) -> Any:
        call = (*self.layout.described(), *batch, grad)
        return self._step([call], self.combiner, handles or self.handles())

    def _rows_step(self, rows: tf.Tensor, values: tf.Tensor) -> Any:
        """Each row is a bag of its own. An operator takes as many bags for every feature, so tables
        of different widths need one each."""
        layout = self.layout.joined()
        parts = [(rows, values)]
        if len(layout.sizes) > 1:
            # Otherwise a later operator might refuse what an earlier one has begun.
            inside = tf.reduce_all((rows >= 0) & (rows < layout.first_rows[-1]))
            message = f"the gradient's indices must be in [0, {layout.first_rows[-1]})"
            with tf.control_dependencies([tf.debugging.Assert(inside, [message])]):
                tables = tf.cast(layout.tables_of(tf.identity(rows)), tf.int32)
            split = (tf.dynamic_partition(each, tables, len(layout.sizes)) for each in parts[0])
            parts = list(zip(*split, strict=True))
        calls = []
        for at, (ids, grad) in enumerate(parts):
            first_rows, width = layout.first_rows[at : at + 2], layout.widths[at]
            described = ([layout.starts[at]], [0, width], first_rows)
            offsets = tf.pad(tf.cumsum(tf.ones_like(ids)), [[1, 0]])
            batch = Batch(ids - first_rows[0], offsets, tf.zeros([0]))
            calls.append((*(tf.constant(x, tf.int64) for x in described), *batch, grad[:, :width]))
        return self._step(calls, "sum", self.handles())

    def _step(
        self, calls: Sequence[Sequence[tf.Tensor]], combiner: str, handles: Sequence[tf.Tensor]
    ) -> Any:
        tables, *states, step, rate = handles
        schedule = (
            tf.raw_ops.ReadVariableOp(resource=rate, dtype=tf.float32),
            tf.raw_ops.ReadVariableOp(resource=step, dtype=tf.int64) + 1,
        )
        updates = [
            ops.sparsel_embedding_bags_update(
                tables, *call, *schedule, states, combiner, **self.settings
            )
            for call in calls
        ]
        with tf.control_dependencies(updates):
            return tf.raw_ops.AssignAddVariableOp(resource=step, value=tf.constant(1, tf.int64))
