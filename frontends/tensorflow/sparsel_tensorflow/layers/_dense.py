"""The layers of the dense operators."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from sparsel_tensorflow import _operators

Shape = tuple[int | None, ...]

# For each part of an interaction, the function that lists its (rows, columns).
_TRIANGLES = {
    "lower": lambda n: np.tril_indices(n, -1),
    "lower_with_diagonal": np.tril_indices,
    "upper": lambda n: np.triu_indices(n, 1),
    "upper_with_diagonal": np.triu_indices,
}


class Layer(keras.layers.Layer):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.supports_jit = False  # XLA cannot compile our operators, so `fit` must not ask it to.


def _known_size(layer: Layer, shape: Shape, axis: int) -> int:
    size = shape[axis] if len(shape) >= -axis else None
    if size is None:
        raise ValueError(f"{layer.name} must know axis {axis} of its input, whose shape is {shape}")
    return size


class LayerNorm(Layer):
    """Keras's `LayerNormalization` over the last axis, with the same weights and default."""

    def __init__(self, epsilon: float = 1e-3, **options: Any) -> None:
        super().__init__(**options)
        if not 0 <= epsilon < math.inf:
            raise ValueError(f"epsilon must be finite and not negative, but is {epsilon}")
        self.epsilon = float(epsilon)
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        width = _known_size(self, input_shape, -1)
        self.gamma = self.add_weight(shape=(width,), initializer="ones", name="gamma")
        self.beta = self.add_weight(shape=(width,), initializer="zeros", name="beta")

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        inputs = tf.cast(inputs, self.compute_dtype)  # Keras casts only floats.
        return _operators.layer_norm(inputs, self.gamma, self.beta, self.epsilon)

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

    def __init__(self, units: int, activation: str | None = None, **options: Any) -> None:
        super().__init__(**options)
        if units <= 0:
            raise ValueError(f"units must be positive, but is {units}")
        _operators.check_activation(activation)
        self.units = int(units)
        self.activation = activation
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        width = _known_size(self, input_shape, -1)
        shape = (width, self.units)
        self.kernel = self.add_weight(shape=shape, initializer="glorot_uniform", name="kernel")
        self.bias = self.add_weight(shape=(self.units,), initializer="zeros", name="bias")
        self.input_spec = keras.InputSpec(min_ndim=2, axes={-1: width})

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        inputs = tf.cast(inputs, self.compute_dtype)  # Keras casts only floats.
        if inputs.shape.rank == 2:
            return _operators.fused_matmul(inputs, self.kernel, self.bias, self.activation)
        out = self.call(tf.reshape(inputs, [-1, self.kernel.shape[0]]))
        return tf.reshape(out, [*keras.ops.shape(inputs)[:-1], self.units])

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units, "activation": self.activation}
