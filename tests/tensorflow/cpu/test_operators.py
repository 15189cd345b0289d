"""The explicit operators against the same formulas in float64, composed of stock operators."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from sparsel_tensorflow import fused_matmul, layer_norm, tensor_interaction
from sparsel_tensorflow._plugin import ops
from tests.tensorflow.cpu.comparing import FLOATS, assert_close, floats

SEEDS = st.integers(0, 2**32).map(np.random.default_rng)
WIDTHS = st.integers(0, 67) | st.just(513)
ACTIVATIONS = [None, "relu", "relu6", "elu", "tanh", "sigmoid"]


def plain_layer_norm(x, gamma, beta, epsilon=1e-5):
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + float(np.float32(epsilon))) * gamma + beta


def plain_interaction(x, pairs=None):
    products = tf.matmul(x, x, transpose_b=True)
    if pairs is None:
        return products
    return tf.gather(tf.reshape(products, [x.shape[0], x.shape[1] ** 2]), pairs, axis=1)


def plain_product(a, b, bias, activation=None, transpose_a=False, transpose_b=False):
    out = tf.matmul(a, b, transpose_a, transpose_b) + bias
    return getattr(tf.nn, activation)(out) if activation else out


def with_gradients(function, inputs, *options):
    """The result, and the gradients for one of it that every dtype holds exactly."""
    inputs = [tf.convert_to_tensor(each) for each in inputs]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        out = function(*inputs, *options)
    grad = tf.reshape(tf.range(tf.size(out)) * 7 % 11 - 4, tf.shape(out))
    return [out, *tape.gradient(out, inputs, tf.cast(grad, out.dtype))]


def assert_agree(ours, plain, inputs, *options):
    exact = [np.asarray(each, np.float64) for each in inputs]
    expected = with_gradients(plain, exact, *options)
    for found, wanted in zip(with_gradients(ours, inputs, *options), expected, strict=True):
        assert found.dtype == inputs[0].dtype
        assert_close(found, wanted)


@settings(max_examples=60)
@given(SEEDS, st.lists(st.integers(0, 19), max_size=2), WIDTHS, st.sampled_from(FLOATS))
def test_layer_norm(random, outer, width, dtype):
    inputs = [floats(random, shape, dtype) for shape in ([*outer, width], width, width)]
    assert_agree(layer_norm, plain_layer_norm, inputs, 0.1)


@pytest.mark.parametrize("shape", [(5000, 33), (37, 5000)])
def test_layer_norm_in_many_blocks(shape):
    random = np.random.default_rng(0)
    assert_agree(
        layer_norm, plain_layer_norm, [floats(random, s) for s in (shape, *[shape[1]] * 2)]
    )


def test_layer_norm_of_rows_with_a_large_mean_or_no_variance():
    out = layer_norm([[10_000.0, 10_002.0], [5.0, 5.0]], [1.0, 2.0], [0.0, 10.0], 1e-12)
    assert_close(out, [[-1.0, 12.0], [0.0, 10.0]])


@settings(max_examples=60)
@given(SEEDS, st.integers(0, 4), st.integers(0, 37), WIDTHS, st.sampled_from(FLOATS), st.booleans())
def test_interaction(random, batch, features, width, dtype, has_pairs):
    pairs = None
    if has_pairs and features:
        pairs = random.integers(0, features**2, random.integers(60), random.choice(["i4", "i8"]))
    x = floats(random, (batch, features, width), dtype)
    assert_agree(tensor_interaction, plain_interaction, [x], pairs)


def test_interaction_keeps_a_nan_to_its_sample_and_feature():
    x = floats(np.random.default_rng(0), (300, 27, 19))
    x[5, 3, 0] = np.nan
    assert_agree(tensor_interaction, plain_interaction, [x])


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("in_graph", [False, True])
def test_fused_matmul(activation, in_graph):
    random = np.random.default_rng(0)
    ours = tf.function(fused_matmul, autograph=False) if in_graph else fused_matmul
    for transpose_a, transpose_b in [(0, 1), (1, 0), (0, 0), (1, 1)][: 1 if in_graph else 4]:
        a, b = floats(random, (5, 7)), floats(random, (7, 3))
        inputs = [a.T if transpose_a else a, b.T if transpose_b else b, floats(random, 3)]
        assert_agree(ours, plain_product, inputs, activation, transpose_a == 1, transpose_b == 1)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("rows", "inner", "units"), [(0, 2, 3), (2, 0, 3), (2, 3, 0), (1, 4, 1)])
def test_fused_matmul_of_other_dtypes_and_empty_matrices(dtype, rows, inner, units):
    random = np.random.default_rng(1)
    inputs = [floats(random, shape, dtype) for shape in ((rows, inner), (inner, units), units)]
    assert_agree(fused_matmul, plain_product, inputs, "elu")


def test_fused_matmul_is_one_operator():
    matrix = tf.TensorSpec([None, 3])
    function = tf.function(lambda a: fused_matmul(a, tf.ones([3, 2]), [1.0, 2.0], "relu"))
    traced = function.get_concrete_function(matrix)
    kinds = {op.type for op in traced.graph.get_operations()}
    assert kinds - {"Placeholder", "Const", "Identity"} == {"_FusedMatMul"}
    assert traced.outputs[0].shape.as_list() == [None, 2]


@pytest.mark.parametrize(
    ("ours", "plain", "shapes", "options"),
    [
        (layer_norm, plain_layer_norm, [(2, 3, 5), 5, 5], ()),
        (tensor_interaction, plain_interaction, [(2, 3, 5)], ()),
        (tensor_interaction, plain_interaction, [(2, 3, 5)], ([3, 7, 3, 4],)),
        (fused_matmul, plain_product, [(2, 3), (3, 4), 4], ("tanh",)),
    ],
)
@pytest.mark.parametrize("in_graph", [False, True])
def test_second_derivatives(ours, plain, shapes, options, in_graph):
    def penalty_of(function):
        def penalty(*inputs):
            with tf.GradientTape() as tape:
                tape.watch(inputs)
                loss = tf.sin(function(*inputs, *options))
            grads = map(tf.convert_to_tensor, tape.gradient(loss, inputs))
            return tf.concat([tf.reshape(each, [-1]) for each in grads], 0)

        return penalty

    random = np.random.default_rng(0)
    tested = tf.function(penalty_of(ours), autograph=False) if in_graph else penalty_of(ours)
    assert_agree(tested, penalty_of(plain), [floats(random, shape) for shape in shapes])


@pytest.mark.parametrize(
    ("function", "shapes", "expected"),
    [
        (layer_norm, [[None, 2, 4], None, [4]], [[None, 2, 4]]),
        (ops.sparsel_layer_norm_grad, [None, [3, None], [4]], [[3, None], [4], [4]]),
        (tensor_interaction, [[None, 5, 2]], [[None, 5, 5]]),
        (tensor_interaction, [None], [[None, None, None]]),
        (lambda x: tensor_interaction(x, [1, 2]), [[7, None, None]], [[7, 2]]),
    ],
)
def test_shape_functions(function, shapes, expected):
    traced = tf.function(lambda *inputs: function(*inputs), autograph=False)
    outputs = traced.get_concrete_function(*map(tf.TensorSpec, shapes)).outputs
    assert [out.shape.as_list() for out in outputs] == expected


BAD_SHAPES = [
    (layer_norm, [[], [1], [1]], "must not be a scalar"),
    (layer_norm, [[2, 3], [4], [3]], r"gamma must have shape \[3\]|width: 3 and 4"),
    (layer_norm, [[2, 3], [3], [1, 3]], "beta must have shape|input 2 must have 1 dim"),
    (tensor_interaction, [[2, 3]], r"must be \[batch, features, width\]|must have 3 dimensions"),
    (fused_matmul, [[2, 3], [3, 4], [5]], "biases|Dimensions must be equal"),
    (fused_matmul, [[2, 2], [3, 4], [4]], "size-incompatible|Dimensions must be equal"),
]


@pytest.mark.parametrize(("function", "shapes", "message"), BAD_SHAPES)
def test_bad_shapes_are_refused_when_run_and_when_traced(function, shapes, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        function(*map(tf.ones, shapes))
    traced = tf.function(lambda *inputs: function(*inputs), autograph=False)
    with pytest.raises(ValueError, match=message):
        traced.get_concrete_function(*map(tf.TensorSpec, shapes))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: tensor_interaction(x, [0, 9]), r"pairs\[1\] is 9, outside \[0, 9\)"),
        (lambda x: tensor_interaction(x, [-1]), r"pairs\[0\] is -1"),
        (lambda x: tensor_interaction(x[:0], [[0]]), "pairs must be 1-D"),
        (lambda x: ops.sparsel_interaction_grad(x, x), r"grad must have shape \[2, 3, 3\]"),
        (lambda x: ops.sparsel_layer_norm_grad(x[1:], x, x[0, 0]), "grad must have shape"),
        (lambda x: layer_norm(x, x[0, 0], x[0, 0], -1.0), "epsilon must be"),
        (lambda x: layer_norm(tf.ones([1] * 17), [1.0], [1.0]), "at most 16"),
        (lambda x: tensor_interaction(tf.ones([2**9, 2**30, 0])), "too large"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        call(tf.ones([2, 3, 4]))


def test_an_unknown_activation_is_refused():
    with pytest.raises(ValueError, match="but is 'gelu'"):
        fused_matmul([[1.0]], [[1.0]], [1.0], "gelu")
