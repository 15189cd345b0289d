"""Has Keras's optimizers step the tables, at the point where they would update a variable.

Keras has no hook for that, so a few of their methods are wrapped, from the first layer on. Each
passes on, unchanged, whatever is not a gradient of the tables.
"""

import functools
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import keras
import tensorflow as tf

from . import _accumulation
from ._gradient import TableGradient, as_table_gradient
from ._reminder import Reminder
from ._update import Updater

Method = Callable[..., Any]


@dataclass(frozen=True)
class Tables:
    """What a layer's trainable variable stands for."""

    updater: Updater
    reminder: Reminder


_TABLES: weakref.WeakValueDictionary[str, Tables] = weakref.WeakValueDictionary()


def register(variable: keras.Variable, tables: Tables) -> None:
    _TABLES[_key(variable)] = tables


@functools.cache
def install() -> None:
    plain, scaler = keras.optimizers.Optimizer, keras.optimizers.LossScaleOptimizer
    wrappers: list[tuple[type, str, Method]] = [
        (plain, "apply", _apply),
        (plain, "_backend_increment_gradient_accumulators", _accumulate),
        (plain, "_clip_gradients", _clip),
        (plain, "_backend_update_step", _update),
        (plain, "save_own_variables", _save),
        (plain, "load_own_variables", _load),
        (scaler, "apply", _apply),
        (scaler, "check_finite", _check_finite),
    ]
    if missing := [name for owner, name, _ in wrappers if not hasattr(owner, name)]:
        raise RuntimeError(
            f"FusedEmbeddingBags does not know the optimizers of Keras {keras.__version__}, which "
            f"lack {missing}: install Keras 3.16, or pass update_in_backward=True"
        )
    if hasattr(scaler, "_unscale_grads"):  # This one only saves time.
        wrappers.append((scaler, "_unscale_grads", _unscale))
    for owner, name, wrapper in wrappers:
        _wrap(owner, name, wrapper)


def _wrap(owner: type, name: str, wrapper: Method) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def method(*arguments: Any, **keywords: Any) -> Any:
        return wrapper(original, *arguments, **keywords)

    # AutoGraph leaves Keras's own code alone too.
    setattr(owner, name, tf.autograph.experimental.do_not_convert(method))


@dataclass(frozen=True)
class _Accumulating:
    """Stands among the gradients until Keras adds it to its accumulator, for the step."""

    gradient: TableGradient
    accumulator: _accumulation.Accumulator

    def __truediv__(self, divisor: Any) -> "_Accumulating":
        return replace(self, gradient=self.gradient / divisor)

    def __add__(self, tally: keras.Variable) -> TableGradient:
        return self.accumulator.take(self.gradient, tally)


def _key(variable: Any) -> str:
    """A program may hand over Keras's variable or TensorFlow's."""
    variable = variable.value if isinstance(variable, keras.Variable) else variable
    return str(getattr(variable, "_unique_id", None))


def _apply(original: Method, optimizer: Any, grads: Any, trainable_variables: Any = None) -> Any:
    if trainable_variables is not None:
        trainable_variables = list(trainable_variables)
    known = optimizer._trainable_variables
    variables = known if trainable_variables is None else trainable_variables
    grads = list(grads)
    for at, (grad, variable) in enumerate(zip(grads, variables, strict=False)):
        tables = _TABLES.get(_key(variable))
        if tables is None or grad is None:
            continue
        tables.reminder.dismiss()
        grads[at] = as_table_gradient(tables.updater, grad)
        if optimizer.gradient_accumulation_steps:
            keys = [_key(each) for each in (known if optimizer.built else variables)]
            if _key(variable) in keys:  # Keras refuses any other.
                accumulator = _accumulation.accumulator_of(optimizer, keys.index(_key(variable)))
                grads[at] = _Accumulating(grads[at], accumulator)
    return original(optimizer, grads, trainable_variables)


def _check_finite(original: Method, optimizer: Any, grads: Any) -> Any:
    return original(optimizer, [g.witness() if isinstance(g, TableGradient) else g for g in grads])


def _unscale(original: Method, optimizer: Any, grads: Any, variables: Any) -> Any:
    others = original(optimizer, _without_tables(grads), variables)
    return [
        grad / optimizer.dynamic_scale.value if isinstance(grad, TableGradient) else other
        for grad, other in zip(grads, others, strict=False)
    ]


def _accumulate(original: Method, optimizer: Any, grads: Any, acc_grads: Any) -> Any:
    grads = list(grads)
    for at, (grad, tally) in enumerate(zip(grads, acc_grads, strict=True)):
        if isinstance(grad, _Accumulating):
            grad.accumulator.add(grad.gradient, tally)
            grads[at] = tf.constant(1.0)
    return original(optimizer, grads, acc_grads)


def _clip(original: Method, optimizer: Any, grads: Any) -> Any:
    ours = {at: grad for at, grad in enumerate(grads) if isinstance(grad, TableGradient)}
    limits = (optimizer.clipnorm, optimizer.global_clipnorm, optimizer.clipvalue)
    each_norm, all_norm, each_value = (limit is not None and limit > 0 for limit in limits)
    if not ours:
        return original(optimizer, grads)

    others = _without_tables(grads)
    if each_norm or all_norm or each_value:
        ours = {at: gradient.merged() for at, gradient in ours.items()}
    if all_norm:  # A scalar of the same norm stands in, and shows by how much Keras scaled it.
        for at, gradient in ours.items():
            others[at] = tf.sqrt(tf.reduce_sum(tf.square(gradient.values)))
    clipped = list(original(optimizer, others))
    for at, gradient in ours.items():
        if each_norm:
            gradient = _clipped_by_table(gradient, optimizer.clipnorm)
        elif all_norm:
            gradient /= tf.where(others[at] == 0, 1.0, others[at] / clipped[at])
        elif each_value:
            limit = optimizer.clipvalue
            gradient = gradient.with_values(tf.clip_by_value(gradient.values, -limit, limit))
        clipped[at] = gradient
    return clipped


def _clipped_by_table(gradient: TableGradient, limit: float) -> TableGradient:
    """Each table on its own, as if it were an `Embedding`."""
    layout = gradient.updater.layout
    tables = layout.tables_of(gradient.indices)
    squares = tf.reduce_sum(tf.square(gradient.values), 1)
    norms = tf.sqrt(tf.math.unsorted_segment_sum(squares, tables, len(layout.sizes)))
    return gradient / tf.gather(tf.maximum(norms / limit, 1), tables)[:, None]


def _update(
    original: Method, optimizer: Any, grads: Any, trainable_variables: Any, learning_rate: Any
) -> None:
    ours, other_grads, other_variables = [], [], []
    for grad, variable in zip(grads, trainable_variables, strict=False):
        if tables := _TABLES.get(_key(variable)):
            ours.append(as_table_gradient(tables.updater, grad))
        else:
            other_grads.append(grad)
            other_variables.append(variable)
    # The tables come last, so that a step that Keras refuses leaves them as they were.
    original(optimizer, other_grads, other_variables, learning_rate)
    for gradient in ours:
        gradient.apply()


def _save(original: Method, optimizer: Any, store: Any) -> None:
    original(optimizer, store)
    _accumulation.save(optimizer, store)


def _load(original: Method, optimizer: Any, store: Any) -> None:
    original(optimizer, _accumulation.load(optimizer, store))


def _without_tables(grads: Sequence[Any]) -> list[Any]:
    return [None if isinstance(grad, TableGradient) else grad for grad in grads]
