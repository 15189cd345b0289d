"""Many embedding tables as one layer, which has its own rule for updating them."""

import traceback
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import keras
import tensorflow as tf
from tensorflow.python.eager import record
from tensorflow.python.saved_model import save_context

from sparsel_tensorflow._plugin import ops

from . import _optimizers
from ._bags import Batch, batch_of
from ._dense import Layer
from ._gradient import BatchGradient
from ._layout import Layout
from ._reminder import Reminder
from ._update import STATES, Updater, checked_settings


class FusedEmbeddingBags(Layer):
    """Many embedding tables that are looked up in one call, and updated in another.

    The layer's one trainable variable is a scalar that stands for the tables. Its gradient holds
    the rows that were read. A Keras optimizer that is given both unscales, accumulates and clips
    that gradient, and then has the tables take a step by their own rule and rate.

    Args:
        sizes: (rows, width) of each table.
        optimizer: "sgd", "adagrad", "rowwise_adagrad" or "adam". Only the rows in the batch, and
            their state, change.
        learning_rate: kept in the variable of that name, which may be assigned to.
        combiner: "sum" or "mean" of each bag.
        feature_tables: the table that each feature reads. By default feature i reads table i.
            Every table must be read.
        weight_decay: decoupled, as in AdamW; for "rowwise_adagrad" and "adam".
        update_in_backward: any gradient through the layer updates the tables at once, unless it was
            called with `training=False`. The model's optimizer then has no say.

    The tables are float32 and start uniform in [-0.05, 0.05], as Keras's `Embedding` does.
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
        update_in_backward: bool = False,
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
        self._layout = Layout(sizes, feature_tables)
        self.sizes, self.feature_tables = self._layout.sizes, self._layout.feature_tables
        if combiner not in ("sum", "mean"):
            raise ValueError(f"combiner must be 'sum' or 'mean', but is {combiner!r}")
        self.combiner = combiner
        settings = checked_settings(
            optimizer,
            learning_rate,
            epsilon=epsilon,
            beta_1=beta_1,
            beta_2=beta_2,
            weight_decay=weight_decay,
        )
        variables = self._add_variables(optimizer, learning_rate)
        self._updater = Updater(self._layout, combiner, settings, variables)
        self._reminder = Reminder(self.name)
        self._for_optimizers = None
        if not update_in_backward:
            _optimizers.install()
            self._for_optimizers = _optimizers.Tables(self._updater, self._reminder)
            weakref.finalize(self, self._reminder.remind)  # This also runs when the program ends.
        self.built = True

    @property
    def update_in_backward(self) -> bool:
        return self._for_optimizers is None

    def table(self, index: int) -> tf.Tensor:
        """A copy of one table."""
        self._reminder.remind()
        return tf.reshape(self._tables.value[self._layout.elements(index)], self.sizes[index])

    def set_table(self, index: int, values: Any) -> None:
        """Replaces one table, and leaves the optimizer's state as it is."""
        where, values = self._layout.elements(index), tf.convert_to_tensor(values, tf.float32)
        if values.shape != self.sizes[index]:
            raise ValueError(f"table {index} is {self.sizes[index]}, but got {values.shape}")
        self._tables.value[where].assign(tf.reshape(values, [-1]))

    def call(self, ids: Any, weights: Any = None, training: bool | None = None) -> tf.Tensor:
        """Returns [batch, the features' widths in all]. Id -1 pads: it is no part of its bag.

        `ids` is [batch, features] or [batch, features, ids in a bag]; or a list with, for each
        feature, [batch], [batch, ids in a bag], a RaggedTensor or a SparseTensor. `weights` has the
        same form.
        """
        if self._for_optimizers is not None:
            # Not sooner, as a layer that is made while its parent is traced has no variables yet.
            _optimizers.register(self._trigger, self._for_optimizers)
        elif training and self.trainable:
            self._refuse_scaled_loss()
        if training is False:
            self._reminder.remind()
        batch = batch_of(ids, weights, len(self.feature_tables))
        described = self._layout.described()
        is_trainable = self.trainable and self._trigger.trainable
        # A loop's gradient can use only what the loop has captured, and a SavedModel's cannot.
        captured = [tf.convert_to_tensor(handle) for handle in self._updater.handles()]
        read_at = None
        if weights is not None and not self.update_in_backward and _may_need_gradient(batch):
            read_at = _steps_taken(captured)

        @tf.custom_gradient
        def look_up(trigger: tf.Tensor, factors: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
            def backward(grad: tf.Tensor) -> tuple[Any, tf.Tensor | None]:
                grad = tf.convert_to_tensor(grad)
                handles = captured if _in_control_flow() else self._updater.handles()
                factors_grad = None
                if weights is not None:
                    self._refuse_changed_rows(read_at, handles)
                    # The trigger is zero. With it, a derivative of this by the tables is refused,
                    # where it would be left out.
                    arguments = (*described, batch.ids, batch.offsets, factors + trigger, grad)
                    factors_grad = ops.sparsel_embedding_bags_weights_grad(
                        handles[0], *arguments, self.combiner
                    )
                if not self.update_in_backward:
                    gradient = self._gradient(batch, grad, training) if is_trainable else None
                    return gradient, factors_grad
                updated = None
                if is_trainable and training is not False:
                    with tf.control_dependencies([] if factors_grad is None else [factors_grad]):
                        updated = self._updater.apply_batch(batch, grad, handles)
                with tf.control_dependencies([] if updated is None else [updated]):
                    return tf.identity(tf.zeros_like(trigger)), factors_grad

            return ops.sparsel_embedding_bags(
                captured[0], *described, *batch[:2], factors, self.combiner, self._layout.widths
            ), backward

        pooled = look_up(tf.convert_to_tensor(self._trigger), batch.factors)
        return tf.cast(pooled, self.compute_dtype)

    def compute_output_spec(self, ids: Any, weights: Any = None, training: Any = None) -> Any:
        batch = keras.tree.flatten(ids)[0].shape[0]
        return keras.KerasTensor((batch, sum(self._layout.widths)), self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "sizes": [list(size) for size in self.sizes],
            "feature_tables": list(self.feature_tables),
            "combiner": self.combiner,
            "learning_rate": float(self.learning_rate.numpy()),
            "update_in_backward": self.update_in_backward,
            **self._updater.settings,
        }

    def save_own_variables(self, store: Any) -> None:
        self._reminder.remind()
        for variable in self._updater.variables:
            store[variable.name] = variable

    def load_own_variables(self, store: Any) -> None:
        expected = {variable.name: tuple(variable.shape) for variable in self._updater.variables}
        found = {name: tuple(store[name].shape) for name in store.keys()}  # noqa: SIM118
        if found != expected:
            raise ValueError(f"{self.name} holds {expected}, but the file has {found}")
        for variable in self._updater.variables:
            variable.assign(store[variable.name])

    def _add_variables(self, optimizer: str, learning_rate: float) -> tuple[keras.Variable, ...]:
        """Returns those that are saved."""

        def add(name: str, shape: tuple[int, ...], initializer: Any, dtype: str = "float32") -> Any:
            return self.add_weight(
                shape=shape,
                initializer=initializer,
                dtype=dtype,
                trainable=False,
                autocast=False,
                name=name,
            )

        # An optimizer sizes its state by the trainable variables, so this stands in for the tables.
        self._trigger = self.add_weight(
            shape=(), initializer="zeros", dtype="float32", autocast=False, name="trigger"
        )
        elements, rows = self._layout.starts[-1], self._layout.first_rows[-1]
        self._tables = add("tables", (elements,), "random_uniform")
        size = rows if optimizer == "rowwise_adagrad" else elements
        states = [add(name, (size,), "zeros") for name in STATES[optimizer]]
        for state in states:  # tf.train.Checkpoint does not look into a layer's lists.
            setattr(self, f"_{state.name}", state)
        self._step = add("step", (), "zeros", "int64")
        self.learning_rate = add("learning_rate", (), keras.initializers.Constant(learning_rate))
        return (self._tables, *states, self._step, self.learning_rate)

    def _gradient(self, batch: Batch, grad: tf.Tensor, training: bool | None) -> BatchGradient:
        # TensorFlow would write the rows out in full there, and add them to a scalar.
        if _in_control_flow() and hasattr(tf.compat.v1.get_default_graph(), "_forward_graph"):
            raise ValueError(
                f"the gradient of {self.name} cannot leave a tf.while_loop or a tf.cond: look the "
                "ids up outside it, or make the layer with update_in_backward=True"
            )
        if training is not False and not save_context.in_save_context():
            self._reminder.count_gradient()
        return BatchGradient(self._updater, batch, grad)

    def _refuse_changed_rows(self, read_at: tf.Tensor | None, handles: list[tf.Tensor]) -> None:
        if read_at is not None:
            tf.debugging.assert_equal(
                _steps_taken(handles),
                read_at,
                f"the tables of {self.name} have taken a step since this lookup, but the gradient "
                "of its weights needs the rows as they were read: take all gradients first",
            )

    def _refuse_scaled_loss(self) -> None:
        if self._loss_is_scaled:
            raise ValueError(
                f"{self.name} cannot train under mixed_float16, which scales the loss and with it "
                "every update in the backward pass: use mixed_bfloat16, or drop update_in_backward"
            )
        if _called_by_model_that_scales_loss():
            raise ValueError(
                f"{self.name} cannot train under LossScaleOptimizer or loss_scale_factor, which "
                "scale the loss and with it every update in the backward pass: drop "
                "update_in_backward"
            )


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


def _may_need_gradient(batch: Batch) -> bool:
    """A function that is traced outside any tape may be differentiated later."""
    return not record.could_possibly_record() or record.should_record_backprop([batch.factors])


def _steps_taken(handles: list[tf.Tensor]) -> tf.Tensor:
    return tf.raw_ops.ReadVariableOp(resource=handles[-2], dtype=tf.int64)
