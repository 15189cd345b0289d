"""Tables that train themselves in the backward pass."""

import math
import operator
import traceback
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import Any

import keras
import tensorflow as tf

from sparsel_tensorflow._plugin import ops

from . import _bags
from ._dense import Layer

# The states of each optimizer, under the names that they are saved with.
_STATES = {
    "sgd": (),
    "adagrad": ("sum",),
    "rowwise_adagrad": ("row_sum",),
    "adam": ("exp_avg", "exp_avg_sq"),
}


class FusedEmbeddingBags(Layer):
    """Many embedding tables that are looked up in one call and updated in its backward pass.

    Args:
        sizes: (rows, width) of each table.
        optimizer: "sgd", "adagrad", "rowwise_adagrad" or "adam". The model's own never sees the
            tables. Only the rows in the batch, and their state, change.
        learning_rate: kept in the variable of that name, which may be assigned to.
        combiner: "sum" or "mean" of each bag.
        feature_tables: the table that each feature reads. By default feature i reads table i.
            Every table must be read.
        weight_decay: decoupled, as in AdamW; for "rowwise_adagrad" and "adam".

    The tables are float32 and start uniform in [-0.05, 0.05], as Keras's `Embedding` does. They do
    not change in a call with `training=False`, nor while the layer is not `trainable`.
    """

    def __init__(
        self,
        sizes: Iterable[Sequence[int]],
        optimizer: str = "sgd",
        learning_rate: float = 0.01,
        *,
        combiner: str = "sum",
        feature_tables: Sequence[int] | None = None,
        epsilon: float = 1e-7,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        weight_decay: float = 0.0,
        **options: Any,
    ) -> None:
        super().__init__(autocast=False, **options)
        if tf.distribute.has_strategy():
            raise ValueError(
                "FusedEmbeddingBags does not work under a tf.distribute strategy, whose replicas "
                "would each update a copy of the tables: use keras.layers.Embedding there"
            )
        # `compile` goes by the model's policy, which is the global one whatever this layer's is.
        policies = (self.dtype_policy.name, keras.config.dtype_policy().name)
        self._loss_is_scaled = "mixed_float16" in policies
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
        if combiner not in ("sum", "mean"):
            raise ValueError(f"combiner must be 'sum' or 'mean', but is {combiner!r}")
        self.combiner = combiner
        self._settings = _checked_settings(
            optimizer,
            learning_rate,
            epsilon=epsilon,
            beta_1=beta_1,
            beta_2=beta_2,
            weight_decay=weight_decay,
        )
        self._starts = [0, *accumulate(rows * width for rows, width in self.sizes)]
        self._first_rows = [0, *accumulate(rows for rows, _ in self.sizes)]
        self._widths = [self.sizes[table][1] for table in self.feature_tables]
        self._add_variables(optimizer, learning_rate)
        self.built = True

    def table(self, index: int) -> tf.Tensor:
        """A copy of one table."""
        return tf.reshape(self._tables.value[self._slice(index)], self.sizes[index])

    def set_table(self, index: int, values: Any) -> None:
        """Replaces one table, and leaves the optimizer's state as it is."""
        where, values = self._slice(index), tf.convert_to_tensor(values, tf.float32)
        if values.shape != self.sizes[index]:
            raise ValueError(f"table {index} is {self.sizes[index]}, but got {values.shape}")
        self._tables.value[where].assign(tf.reshape(values, [-1]))

    def call(self, ids: Any, weights: Any = None, training: bool | None = None) -> tf.Tensor:
        """Returns [batch, the features' widths in all]. Id -1 pads: it is no part of its bag.

        `ids` is [batch, features] or [batch, features, ids in a bag]; or a list with, for each
        feature, [batch], [batch, ids in a bag], a RaggedTensor or a SparseTensor. `weights` has the
        same form.
        """
        if training and self.trainable and self._loss_is_scaled:
            raise ValueError(
                f"{self.name} cannot train under mixed_float16, which scales the loss and with it "
                "every update of the tables: use mixed_bfloat16"
            )
        if training and self.trainable and _called_by_model_that_scales_loss():
            raise ValueError(
                f"{self.name} cannot train under LossScaleOptimizer or loss_scale_factor, which "
                "scale the loss and with it every update of the tables"
            )
        ids, lengths = _bags.packed(ids, len(self.feature_tables), tf.int64)
        if weights is None:
            factors = tf.zeros([0])
        else:
            factors, their_lengths = _bags.packed(weights, len(self.feature_tables), tf.float32)
            tf.debugging.assert_equal(lengths, their_lengths, "weights must be shaped as ids are")
        batch = (*self._layout(), ids, _bags.offsets_of(lengths))
        updates = self.trainable and training is not False
        # A loop's gradient can use only what the loop has captured, and a SavedModel's cannot.
        captured = [tf.convert_to_tensor(handle) for handle in self._handles()]

        @tf.custom_gradient
        def look_up(trigger: tf.Tensor, factors: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
            def backward(grad: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor | None]:
                arguments = (*batch, factors, tf.convert_to_tensor(grad))
                handles = captured if _in_control_flow() else self._handles()
                factors_grad = None
                if weights is not None:
                    factors_grad = ops.sparsel_embedding_bags_weights_grad(
                        handles[0], *arguments, self.combiner
                    )
                with tf.control_dependencies([] if factors_grad is None else [factors_grad]):
                    updated = self._update(arguments, handles) if updates else None
                with tf.control_dependencies([] if updated is None else [updated]):
                    return tf.identity(tf.zeros_like(trigger)), factors_grad

            return ops.sparsel_embedding_bags(
                captured[0], *batch, factors, self.combiner, self._widths
            ), backward

        pooled = look_up(tf.convert_to_tensor(self._trigger), factors)
        return tf.cast(pooled, self.compute_dtype)

    def compute_output_spec(self, ids: Any, weights: Any = None, training: Any = None) -> Any:
        batch = keras.tree.flatten(ids)[0].shape[0]
        return keras.KerasTensor((batch, sum(self._widths)), self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "sizes": [list(size) for size in self.sizes],
            "feature_tables": list(self.feature_tables),
            "combiner": self.combiner,
            "learning_rate": float(self.learning_rate.numpy()),
            **self._settings,
        }

    def save_own_variables(self, store: Any) -> None:
        for variable in self._saved():
            store[variable.name] = variable

    def load_own_variables(self, store: Any) -> None:
        expected = {variable.name: tuple(variable.shape) for variable in self._saved()}
        found = {name: tuple(store[name].shape) for name in store.keys()}  # noqa: SIM118
        if found != expected:
            raise ValueError(f"{self.name} holds {expected}, but the file has {found}")
        for variable in self._saved():
            variable.assign(store[variable.name])

    def _add_variables(self, optimizer: str, learning_rate: float) -> None:
        def add(name: str, shape: tuple[int, ...], initializer: Any, dtype: str = "float32") -> Any:
            return self.add_weight(
                shape=shape,
                initializer=initializer,
                dtype=dtype,
                trainable=False,
                autocast=False,
                name=name,
            )

        # The tables get no gradient, so this asks for the backward pass in their place.
        self._trigger = self.add_weight(
            shape=(), initializer="zeros", dtype="float32", autocast=False, name="trigger"
        )
        self._tables = add("tables", (self._starts[-1],), "random_uniform")
        size = self._first_rows[-1] if optimizer == "rowwise_adagrad" else self._starts[-1]
        self._states = [add(name, (size,), "zeros") for name in _STATES[optimizer]]
        for state in self._states:  # tf.train.Checkpoint does not look into a layer's lists.
            setattr(self, f"_{state.name}", state)
        self._step = add("step", (), "zeros", "int64")
        self.learning_rate = add("learning_rate", (), keras.initializers.Constant(learning_rate))

    def _saved(self) -> list[keras.Variable]:
        return [self._tables, *self._states, self._step, self.learning_rate]

    def _handles(self) -> list[tf.Tensor]:
        return [variable.value.handle for variable in self._saved()]

    def _slice(self, index: int) -> slice:
        index = range(len(self.sizes))[index]
        return slice(self._starts[index], self._starts[index + 1])

    def _layout(self) -> list[tf.Tensor]:
        starts = [self._starts[table] for table in self.feature_tables]
        first_rows = [self._first_rows[table] for table in (*self.feature_tables, -1)]
        described = (starts, [0, *accumulate(self._widths)], first_rows)
        return [tf.constant(each, tf.int64) for each in described]

    def _update(self, arguments: Sequence[tf.Tensor], handles: Sequence[tf.Tensor]) -> Any:
        tables, *states, step, rate = handles
        update = ops.sparsel_embedding_bags_update(
            tables,
            *arguments,
            tf.raw_ops.ReadVariableOp(resource=rate, dtype=tf.float32),
            tf.raw_ops.ReadVariableOp(resource=step, dtype=tf.int64) + 1,
            states,
            self.combiner,
            **self._settings,
        )
        with tf.control_dependencies([] if update is None else [update]):
            return tf.raw_ops.AssignAddVariableOp(resource=step, value=tf.constant(1, tf.int64))


@tf.autograph.experimental.do_not_convert
def _called_by_model_that_scales_loss() -> bool:
    """Keras tells a layer neither its model nor its optimizer, so this looks among the callers."""
    callers = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(None))
    optimizers = (
        getattr(each, "optimizer", None) for each in callers if isinstance(each, keras.Model)
    )
    return any(
        isinstance(each, keras.optimizers.LossScaleOptimizer)
        or getattr(each, "loss_scale_factor", None) not in (None, 1)
        for each in optimizers
    )


def _in_control_flow() -> bool:
    return bool(getattr(tf.compat.v1.get_default_graph(), "is_control_flow_graph", False))


def _checked_size(at: int, size: Sequence[int]) -> tuple[int, int]:
    if len(size) != 2 or min(map(operator.index, size)) < 1:
        raise ValueError(f"sizes[{at}] must be positive (rows, width), but is {size}")
    return int(size[0]), int(size[1])


def _checked_settings(optimizer: str, learning_rate: float, **numbers: float) -> dict[str, Any]:
    if optimizer not in list(_STATES):
        raise ValueError(f"optimizer must be one of {list(_STATES)}, but is {optimizer!r}")
    for name, number in {"learning_rate": learning_rate, **numbers}.items():
        if not 0 <= number < (limit := 1 if name.startswith("beta") else math.inf):
            raise ValueError(f"{name} must be in [0, {limit}), but is {number}")
    if numbers["weight_decay"] and optimizer in ("sgd", "adagrad"):
        raise ValueError(f"{optimizer} has no weight decay; rowwise_adagrad and adam do")
    return {"optimizer": optimizer, **{name: float(number) for name, number in numbers.items()}}
