"""Our layers take what Keras's take, and give the same under every policy."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf

from sparsel_tensorflow import layers
from tests.tensorflow.cpu.comparing import assert_close, floats

POLICIES = ("float32", "mixed_float16", "mixed_bfloat16", "float16", "bfloat16", "float64")
ACTIVATIONS = [
    *(None, "linear", "relu", "relu6", "elu", "tanh", "sigmoid", "gelu", "softmax", "swish"),
    *(keras.activations.relu, tf.nn.softplus, lambda x: x * x, keras.layers.LeakyReLU(0.5)),
]
SHAPES = [(6,), (4, 6), (0, 6), (4, 1), (2, 3, 6), (2, 0, 6), (2, 1, 3, 6), (1,) * 17 + (6,)]


def masked(x):
    x = tf.constant(x)
    x._keras_mask = x[..., 0] > 0
    return x


FORMS = {
    "array": np.asarray,
    "tensor": tf.constant,
    "variable": tf.Variable,
    "masked": masked,
    "sparse": lambda x: tf.sparse.from_dense(x * (x > 0).astype(x.dtype)),
    "ragged": tf.RaggedTensor.from_tensor,
}
MODES = {
    "eager": lambda layer: layer,
    "graph": lambda layer: tf.function(layer, autograph=False),
    "xla": lambda layer: tf.function(layer, autograph=False, jit_compile=True),
}


def twins(kind, policy, activation=None, rank=2):
    """Our layer and Keras's, with the same weights."""
    if kind == "norm":
        pair = layers.LayerNorm(dtype=policy), keras.layers.LayerNormalization(dtype=policy)
    else:
        pair = [
            make(3, activation, dtype=policy) for make in (layers.FusedDense, keras.layers.Dense)
        ]
    for layer in pair:
        layer.build((None,) * (rank - 1) + (6,))
        random = np.random.default_rng(0)
        layer.set_weights([floats(random, each.shape) for each in layer.weights])
    return pair


def result_and_gradients(layer, x, mode="eager"):
    with tf.GradientTape() as tape:
        out = MODES[mode](layer)(x)
        values = out.flat_values if isinstance(out, tf.RaggedTensor) else out
        loss = tf.sin(values)
    mask = getattr(out, "_keras_mask", None)
    gradients = map(tf.convert_to_tensor, tape.gradient(loss, layer.trainable_variables))
    return [values, *gradients, *([] if mask is None else [mask])]


def assert_same(found, expected, dtype):
    for one, wanted in zip(found, expected, strict=True):
        assert one.dtype == wanted.dtype
        assert_close(one, wanted, dtype if one.dtype.is_floating else None, terms=1, slack=2)


@pytest.mark.parametrize("kind", ["norm", "dense"])
def test_every_form_that_keras_takes(kind):
    random, taken = np.random.default_rng(0), set()

    def pick(choices):
        return list(choices)[random.integers(len(choices))]

    # Keras truncates the normalization of integers.
    dtypes = ["float32"] * 3 + ["float64"] + ["int32", "int64", "bool"] * (kind == "dense")
    for form, shape in itertools.product(FORMS, SHAPES):
        dtype, activation, mode = pick(dtypes), pick(ACTIVATIONS), pick(["eager"] * 3 + ["graph"])
        if form == "ragged" and len(shape) > 4:
            continue  # Keras takes seconds for it.
        if form == "ragged" or (form == "sparse" and len(shape) > 2):
            mode = "eager"  # Tracing these is slow, or fails and spoils the variable scope.
        ours, theirs = twins(kind, "float32", activation, len(shape))
        try:
            x = FORMS[form]((floats(random, shape) * 2).astype(dtype))
            expected = result_and_gradients(theirs, x, mode)
        except (ValueError, TypeError, NotImplementedError, tf.errors.OpError):
            continue
        assert_same(result_and_gradients(ours, x, mode), expected, "float32")
        taken.add(form)
    assert taken >= {"array", "tensor", "variable", "masked", *["sparse"] * (kind == "dense")}


@pytest.mark.parametrize("kind", ["norm", "dense"])
def test_a_layer_in_a_compiled_function(kind):
    x = tf.constant(floats(np.random.default_rng(0), (4, 6)))
    ours, theirs = twins(kind, "float32", "relu")
    assert_close(MODES["xla"](ours)(x), theirs(x))


@pytest.mark.parametrize("activation", ACTIVATIONS[:-3], ids=lambda a: getattr(a, "__name__", a))
def test_every_activation_also_through_a_config(activation):
    x = tf.constant([[1.0, -2, 3, 0, 9, -1], [np.nan] * 6])
    ours, theirs = twins("dense", "float32", activation)
    again = layers.FusedDense.from_config(ours.get_config())
    again.build(x.shape)
    again.set_weights(ours.get_weights())
    assert_close(ours(x), theirs(x))
    assert_close(again(x), theirs(x))


def test_a_linear_activation_and_a_sparse_input():
    layer = layers.FusedDense(1, "linear")
    layer.build((None, 2))
    layer.set_weights([np.array([[2.0], [3.0]]), np.array([1.0])])
    assert layer(tf.constant([[1.0, -2.0]])).numpy().tolist() == [[-3]]
    assert layer(tf.sparse.from_dense([[0.0, 2.0]])).numpy().tolist() == [[7]]


def test_a_cross_entropy_gets_the_logits_of_a_sigmoid():
    layer = layers.FusedDense(1, "sigmoid")
    layer.build((None, 1))
    layer.set_weights([np.ones((1, 1)), np.zeros(1)])
    loss = keras.losses.binary_crossentropy(tf.zeros([1, 1]), layer(tf.constant([[40.0]])))
    assert_close(loss, [40])


@pytest.mark.parametrize("policy", POLICIES)
def test_every_layer_under_a_policy(policy):
    """The inputs lie closer together than a half type can tell."""
    random, dtype = np.random.default_rng(0), policy.removeprefix("mixed_")
    slack = "float32" if dtype == "float64" else dtype
    for kind, given in itertools.product(("norm", "dense"), ("float32", dtype)):
        x = tf.cast(floats(random, (2, 3, 6)) + (20 if slack == "float32" else 1000), given)
        found, expected = (result_and_gradients(layer, x) for layer in twins(kind, policy, rank=3))
        assert_same(found, expected, slack)

    x = tf.constant(floats(random, (2, 3, 300)))
    products = keras.layers.Dot(2, dtype=policy)([x, x])
    assert_same([layers.TensorInteraction(dtype=policy)(x)], [products], slack)

    ids = random.integers(0, 5, (2, 1, 3000))
    bags, table = layers.FusedEmbeddingBags([(5, 4)], combiner="mean", dtype=policy), x[0, 0, :20]
    bags.set_table(0, tf.reshape(table, (5, 4)))
    means = bags.table(0).numpy().astype(float)[ids[:, 0]].mean(1)
    assert_same([bags(ids)], [tf.cast(means, dtype)], slack)


def test_a_normalization_narrows_only_its_result():
    out = layers.LayerNorm(dtype="mixed_bfloat16")(tf.constant([[1000.0, 1001, 1002, 1003]]))
    assert_close(out, [[-1.34, -0.45, 0.45, 1.34]])
