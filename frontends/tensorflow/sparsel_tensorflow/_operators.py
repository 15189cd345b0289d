"""The explicit operators, with their gradients."""

import contextlib
import itertools
from collections.abc import Callable
from typing import Any, TypeVar

import tensorflow as tf
from tensorflow.python.eager import context, execute
from tensorflow.python.framework import op_def_library

from sparsel_tensorflow._plugin import ops

_Gradient = TypeVar("_Gradient", bound=Callable[..., Any])

# For each activation: its name in TensorFlow's fused product, the plain operator, and the gradient,
# which needs only (the output's gradient, the output).
_ACTIVATIONS: dict[str, tuple[str, Callable[..., tf.Tensor], Callable[..., tf.Tensor]]] = {
    "relu": ("Relu", tf.nn.relu, lambda dy, y: tf.raw_ops.ReluGrad(gradients=dy, features=y)),
    "relu6": ("Relu6", tf.nn.relu6, lambda dy, y: tf.raw_ops.Relu6Grad(gradients=dy, features=y)),
    "elu": ("Elu", tf.nn.elu, lambda dy, y: tf.raw_ops.EluGrad(gradients=dy, outputs=y)),
    "tanh": ("Tanh", tf.tanh, lambda dy, y: tf.raw_ops.TanhGrad(dy=dy, y=y)),
    "sigmoid": ("Sigmoid", tf.sigmoid, lambda dy, y: tf.raw_ops.SigmoidGrad(dy=dy, y=y)),
}


def layer_norm(
    x: Any, gamma: Any, beta: Any, epsilon: float = 1e-5, name: str | None = None
) -> tf.Tensor:
    """`(x - mean) / sqrt(variance + epsilon) * gamma + beta` over the last axis.

    `gamma` and `beta` are vectors as long as that axis, of the dtype of `x`.
    """
    return ops.sparsel_layer_norm(x, gamma, beta, epsilon=epsilon, name=name)


def tensor_interaction(x: Any, pairs: Any = None, name: str | None = None) -> tf.Tensor:
    """The dot products of each sample's features: [batch, n, width] gives [batch, n, n].

    `pairs` is a vector of positions `i * n + j`. With it, the result holds only those products, and
    is [batch, len(pairs)].
    """
    if pairs is None:
        return ops.sparsel_interaction(x, name=name)
    return ops.sparsel_interaction_pairs(x, tf.convert_to_tensor(pairs, dtype_hint=tf.int64), name)


def fused_matmul(
    a: Any,
    b: Any,
    bias: Any,
    activation: str | None = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
    name: str | None = None,
) -> tf.Tensor:
    """`activation(a @ b + bias)` for two matrices, in one pass of TensorFlow's own product.

    `activation` is None, "relu", "relu6", "elu", "tanh" or "sigmoid".
    """
    if activation is not None and activation not in _ACTIVATIONS:
        raise ValueError(
            f"activation must be None or one of {list(_ACTIVATIONS)}, but is {activation!r}"
        )
    with tf.name_scope(name or "fused_matmul"):
        a = tf.convert_to_tensor(a)
        b, bias = tf.convert_to_tensor(b, a.dtype), tf.convert_to_tensor(bias, a.dtype)
        if _can_fuse(a, b, bias, transpose_b):
            steps = ["BiasAdd", *([_ACTIVATIONS[activation][0]] if activation else [])]
            return _fused_product(a, b, bias, steps, bool(transpose_a), bool(transpose_b))
        product = tf.raw_ops.MatMul(a=a, b=b, transpose_a=transpose_a, transpose_b=transpose_b)
        out = tf.nn.bias_add(product, bias)
        return _ACTIVATIONS[activation][1](out) if activation else out


def _can_fuse(a: tf.Tensor, b: tf.Tensor, bias: tf.Tensor, transpose_b: bool) -> bool:
    """The fused kernel trusts the length of the bias, and leaves it out of an empty product."""
    if a.dtype != tf.float32 or b.shape.rank != 2 or not b.shape.num_elements():
        return False
    return bias.shape.rank == 1 and bias.shape[0] == b.shape[0 if transpose_b else 1]


def _fused_product(
    a: tf.Tensor,
    b: tf.Tensor,
    bias: tf.Tensor,
    steps: list[str],
    transpose_a: bool,
    transpose_b: bool,
) -> tf.Tensor:
    """TensorFlow has this operator, but no Python function and no gradient for it."""
    options = {"fused_ops": steps, "transpose_a": transpose_a, "transpose_b": transpose_b}
    attrs = ("T", a.dtype.as_datatype_enum, "num_args", 1, *itertools.chain(*options.items()))
    if tf.executing_eagerly():
        (out,) = execute.execute(b"_FusedMatMul", 1, [a, b, bias], attrs, context.context())
    else:
        defaults = {"epsilon": None, "leakyrelu_alpha": None}
        out = op_def_library.apply_op("_FusedMatMul", a=a, b=b, args=[bias], **options, **defaults)
    if execute.must_record_gradient():
        execute.record_gradient("_FusedMatMul", [a, b, bias], attrs, [out])
    return out


def _gradient_of(op: str) -> Callable[[_Gradient], _Gradient]:
    def register(function: _Gradient) -> _Gradient:
        with contextlib.suppress(KeyError):  # This module has been imported before.
            tf.RegisterGradient(op)(function)
        return function

    return register


@_gradient_of("_FusedMatMul")
def _fused_product_gradient(op: tf.Operation, dy: tf.Tensor) -> list[tf.Tensor]:
    a, b, _ = op.inputs
    gradients = {fused: gradient for fused, _, gradient in _ACTIVATIONS.values()}
    for step in op.get_attr("fused_ops")[1:]:
        dy = gradients[tf.compat.as_str(step)](dy, op.outputs[0])
    transpose_a, transpose_b = op.get_attr("transpose_a"), op.get_attr("transpose_b")
    if transpose_a:
        da = tf.matmul(b, dy, transpose_a=transpose_b, transpose_b=True)
    else:
        da = tf.matmul(dy, b, transpose_b=not transpose_b)
    if transpose_b:
        db = tf.matmul(dy, a, transpose_a=True, transpose_b=transpose_a)
    else:
        db = tf.matmul(a, dy, transpose_a=not transpose_a)
    return [da, db, tf.raw_ops.BiasAddGrad(out_backprop=dy)]


@_gradient_of("SparselLayerNorm")
def _layer_norm_gradient(op: tf.Operation, dy: tf.Tensor) -> list[tf.Tensor]:
    x, gamma, _ = op.inputs
    return list(ops.sparsel_layer_norm_grad(dy, x, gamma, epsilon=op.get_attr("epsilon")))


@_gradient_of("SparselLayerNormGrad")
def _layer_norm_second_gradient(op: tf.Operation, *grads: tf.Tensor) -> list[tf.Tensor]:
    """Differentiates the same formula, composed of TensorFlow's operators."""
    dy, x, gamma = inputs = [tf.identity(each) for each in op.inputs]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        centred = x - tf.reduce_mean(x, -1, keepdims=True)
        variance = tf.reduce_mean(centred * centred, -1, keepdims=True)
        scale = tf.math.rsqrt(variance + op.get_attr("epsilon"))
        normal, g = centred * scale, dy * gamma
        mean_g, mean_gn = (tf.reduce_mean(each, -1, keepdims=True) for each in (g, g * normal))
        rows = tf.range(tf.rank(x) - 1)
        dx = scale * (g - mean_g - normal * mean_gn)
        outputs = [dx, tf.reduce_sum(dy * normal, rows), tf.reduce_sum(dy, rows)]
    return list(tape.gradient(outputs, inputs, output_gradients=list(grads)))


@_gradient_of("SparselInteraction")
def _interaction_gradient(op: tf.Operation, dy: tf.Tensor) -> tf.Tensor:
    return ops.sparsel_interaction_grad(dy, *op.inputs)


@_gradient_of("SparselInteractionPairs")
def _pairs_gradient(op: tf.Operation, dy: tf.Tensor) -> list[tf.Tensor | None]:
    return [ops.sparsel_interaction_pairs_grad(dy, *op.inputs), None]


@_gradient_of("SparselInteractionGrad")
def _interaction_second_gradient(op: tf.Operation, grad: tf.Tensor) -> list[tf.Tensor]:
    dy, x = op.inputs
    return [_symmetric_product(grad, x), ops.sparsel_interaction_grad(dy, grad)]


@_gradient_of("SparselInteractionPairsGrad")
def _pairs_second_gradient(op: tf.Operation, grad: tf.Tensor) -> list[tf.Tensor | None]:
    dy, x, pairs = op.inputs
    batch, features, _ = tf.unstack(tf.shape(x), 3)
    products = tf.reshape(_symmetric_product(grad, x), [batch, features * features])
    picked = tf.gather(products, pairs, axis=1)
    return [picked, ops.sparsel_interaction_pairs_grad(dy, grad, pairs), None]


def _symmetric_product(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    product = tf.matmul(left, right, transpose_b=True)
    return product + tf.linalg.matrix_transpose(product)
