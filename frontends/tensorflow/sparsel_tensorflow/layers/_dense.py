"""The layers of the dense operators."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.ops import control_flow_util

from sparsel_tensorflow import _operators

Shape = tuple[int | None, ...]

# For each part of an interaction, the function that lists its (rows, columns).
_TRIANGLES = {
    "lower": lambda n: np.tril_indices(n, -1),
    "lower_with_diagonal": np.tril_indices,
    "upper": lambda n: np.triu_indices(n, 1),
    "upper_with_diagonal": np.triu_indices,
}

_MAX_RANK = 16


class Layer(keras.layers.Layer):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.supports_jit = False  # XLA cannot compile our operators, so `fit` must not ask it to.


def _known_size(layer: Layer, shape: Shape, axis: int) -> int:
    size = shape[axis] if len(shape) >= -axis else None
    if size is None:
        raise ValueError(f"{layer.name} must know axis {axis} of its input, whose shape is {shape}")
    return size


def _is_plain(inputs: Any, width: int) -> bool:
    """Whether our operators take this input. Any other goes through Keras's own."""
    return (
        isinstance(inputs, tf.Tensor)
        and not inputs.dtype.is_complex
        and 0 < (inputs.shape.rank or 0) <= _MAX_RANK
        and inputs.shape[-1] == width > 0
        and not (
            tf.inside_function()
            and control_flow_util.GraphOrParentsInXlaContext(tf.compat.v1.get_default_graph())
        )
    )


class LayerNorm(Layer):
    """Keras's `LayerNormalization` over the last axis, with the same weights and default."""

    def __init__(self, epsilon: float | None = 1e-3, **options: Any) -> None:
        super().__init__(**options)
        epsilon = keras.config.epsilon() if epsilon is None else epsilon
        if not 0 <= epsilon < math.inf:
            raise ValueError(f"epsilon must be finite and not negative, but is {epsilon}")
        self.epsilon = float(epsilon)
        self.autocast = False  # Under a mixed policy, only the result is narrowed.
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        width = _known_size(self, input_shape, -1)
        self.gamma = self.add_weight(
            shape=(width,), initializer="ones", autocast=False, name="gamma"
        )
        self.beta = self.add_weight(
            shape=(width,), initializer="zeros", autocast=False, name="beta"
        )

    def call(self, inputs: Any) -> Any:
        wide = keras.backend.result_type(inputs.dtype, "float32")
        # Keras would truncate the result for integers.
        narrow = inputs.dtype if keras.backend.is_float_dtype(inputs.dtype) else wide
        x, gamma, beta = (keras.ops.cast(each, wide) for each in (inputs, self.gamma, self.beta))
        # Keras takes no input of unknown rank.
        if x.shape.rank is None or _is_plain(x, self.gamma.shape[0]):
            out = _operators.layer_norm(x, gamma, beta, self.epsilon)
        else:
            out = keras.ops.layer_normalization(x, gamma, beta, [x.shape.rank - 1], self.epsilon)
        return keras.ops.cast(keras.ops.cast(out, narrow), self.compute_dtype)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "epsilon": self.epsilon}


class TensorInteraction(Layer):
    """The dot products of the features in [batch, n, width].

    `part` is "full" for [batch, n, n]. "lower", "upper", "lower_with_diagonal" and
    "upper_with_diagonal" give that triangle, row by row, as [batch, products].
    """

    def __init__(self, part: str = "full", **options: Any) -> None:
        super().__init__(**options)
        if part not in (parts := ["full", *_TRIANGLES]):
            raise ValueError(f"part must be one of {parts}, but is {part!r}")
        self.part = part
        self.input_spec = keras.InputSpec(ndim=3)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return _operators.tensor_interaction(inputs, self._pairs(tuple(inputs.shape)))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, features, _ = input_shape
        pairs = self._pairs(input_shape)
        return (batch, features, features) if pairs is None else (batch, len(pairs))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "part": self.part}

    def _pairs(self, shape: Shape) -> np.ndarray | None:
        if self.part == "full":
            return None
        features = _known_size(self, shape, -2)
        rows, columns = _TRIANGLES[self.part](features)
        return rows * features + columns


class FusedDense(Layer):
    """Keras's `Dense`, with the same weights, on `fused_matmul`."""

    def __init__(self, units: int, activation: Any = None, **options: Any) -> None:
        super().__init__(**options)
        if units <= 0:
            raise ValueError(f"units must be positive, but is {units}")
        self.units = int(units)
        self.activation = keras.activations.get(activation)
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        width = _known_size(self, input_shape, -1)
        shape = (width, self.units)
        self.kernel = self.add_weight(shape=shape, initializer="glorot_uniform", name="kernel")
        self.bias = self.add_weight(shape=(self.units,), initializer="zeros", name="bias")
        self.input_spec = keras.InputSpec(min_ndim=2, axes={-1: width})

    def call(self, inputs: Any) -> Any:
        width = self.kernel.shape[0]
        if not (_is_plain(inputs, width) and inputs.dtype.name == self.compute_dtype == "float32"):
            return self.activation(keras.ops.add(keras.ops.matmul(inputs, self.kernel), self.bias))
        fused = self._fused_activation()
        if inputs.shape.rank == 2:
            out = _operators.fused_matmul(inputs, self.kernel, self.bias, fused)
        else:
            rows = tf.reshape(inputs, [-1, width])
            out = _operators.fused_matmul(rows, self.kernel, self.bias, fused)
            out = tf.reshape(out, [*keras.ops.shape(inputs)[:-1], self.units])
        return out if fused else self.activation(out)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)

    def get_config(self) -> dict[str, Any]:
        activation = keras.activations.serialize(self.activation)
        return {**super().get_config(), "units": self.units, "activation": activation}

    def _fused_activation(self) -> str | None:
        # Keras's sigmoid keeps its input, from which a cross-entropy is computed. oneDNN's fused
        # ReLU turns NaN into 0, which Keras's layer does only in graphs, where it is fused too.
        names = ("elu", "tanh") if tf.executing_eagerly() else ("elu", "tanh", "relu", "relu6")
        return next((n for n in names if self.activation is getattr(keras.activations, n)), None)
