"""What an optimizer with `gradient_accumulation_steps` has gathered for the tables."""

from typing import Any

import keras
import tensorflow as tf

from ._gradient import TableGradient

_PREFIX = "sparsel_accumulator_"
_PARTS = {
    "count": tf.TensorSpec([]),
    "rows": tf.TensorSpec([None], tf.int64),
    "values": tf.TensorSpec([None, None]),
}
_HOST = "/CPU:0"


class Accumulator(tf.__internal__.tracking.AutoTrackable):
    """The rows of the batches since the last step, and how many batches those are.

    It cannot be among the optimizer's variables, whose number and shapes saved files fix. So the
    optimizer's own scalar accumulator for the layer, the `tally`, counts the batches too. Keras
    resets and restores that, and it says whether these rows are current.
    """

    def __init__(self) -> None:
        # Boxed, since TensorFlow's graph optimizer takes a variable to keep its shape for a call.
        with tf.device(_HOST):
            self.box = tf.Variable(_boxed(*_nothing()), trainable=False)

    def read(self) -> list[tf.Tensor]:
        with tf.device(_HOST):
            parts = tf.raw_ops.OptionalGetValue(
                optional=self.box.read_value(),
                output_types=[spec.dtype for spec in _PARTS.values()],
                output_shapes=[spec.shape for spec in _PARTS.values()],
            )
        return list(parts)

    def write(self, count: Any, rows: Any, values: Any) -> None:
        with tf.device(_HOST):
            self.box.assign(_boxed(count, rows, values), read_value=False)

    def add(self, gradient: TableGradient, tally: keras.Variable) -> None:
        """The caller then adds one to the tally."""
        total = self._plus(gradient, tally).merged()
        self.write(tally.value + 1, total.indices, total.values)

    def take(self, gradient: TableGradient, tally: keras.Variable) -> TableGradient:
        total = self._plus(gradient, tally)
        self.write(*_nothing())
        return total

    def _plus(self, gradient: TableGradient, tally: keras.Variable) -> TableGradient:
        (count, rows, values), expected = self.read(), tally.value.read_value()
        with tf.device(_HOST):
            message = (
                "the optimizer's variables were set to those of an unfinished gradient "
                "accumulation, without the rows of FusedEmbeddingBags: restore it from a file or a "
                "checkpoint"
            )
            tf.debugging.assert_equal(tf.where(expected == 0, count, expected), count, message)
            length = tf.where(expected == 0, 0, tf.size(rows))
            rows = rows[:length]
            values = tf.reshape(values[:length], [length, gradient.values.shape[1]])
        return TableGradient(
            gradient.updater,
            tf.concat([rows, gradient.indices], 0),
            tf.concat([values, gradient.values], 0),
        )

    def _trackable_children(self, save_type: str = "checkpoint", **options: Any) -> dict[str, Any]:
        """Between steps, a checkpoint has no more than one of an optimizer that has never run."""
        is_empty = save_type == "checkpoint" and tf.executing_eagerly() and not self.read()[0]
        return {} if is_empty else dict(super()._trackable_children(save_type, **options))


def accumulator_of(optimizer: Any, index: int) -> Accumulator:
    """`index` is the place of the layer's variable among those that the optimizer trains."""
    name = f"{_PREFIX}{index}"
    if not hasattr(optimizer, name):
        with tf.init_scope():
            setattr(optimizer, name, Accumulator())
    accumulator: Accumulator = getattr(optimizer, name)
    return accumulator


def save(optimizer: Any, store: Any) -> None:
    for name, accumulator in vars(optimizer).items():
        if isinstance(accumulator, Accumulator) and (parts := accumulator.read())[0]:
            for part, value in zip(_PARTS, parts, strict=True):
                store[f"{name}_{part}"] = value.numpy()


def load(optimizer: Any, store: Any) -> Any:
    """Returns the rest of the store, which is Keras's."""
    keys = list(store.keys())
    indices = {int(key.split("_")[-2]) for key in keys if key.startswith(_PREFIX)}
    for index in indices:
        parts = (store[f"{_PREFIX}{index}_{part}"][...] for part in _PARTS)
        accumulator_of(optimizer, index).write(*parts)
    return {key: store[key] for key in keys if not key.startswith(_PREFIX)} if indices else store


def _nothing() -> tuple[tf.Tensor, ...]:
    return tf.zeros([]), tf.zeros([0], tf.int64), tf.zeros([0, 0])


def _boxed(*parts: Any) -> tf.Tensor:
    return tf.raw_ops.OptionalFromValue(components=list(map(tf.convert_to_tensor, parts)))
