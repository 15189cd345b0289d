"""The rewrites `layer_norm` and `interaction`."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.tensorflow.cpu.rewriting import compare, normal, traced


def layer_norm(shape, unknown_axes=0, use="training", **options):
    layer = keras.layers.LayerNormalization(**options)
    layer.build(shape)
    layer.set_weights([normal(at, *weight.shape) for at, weight in enumerate(layer.weights)])

    def run(x):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as tape:
                if use != "first layer":
                    tape.watch(x)
                y = layer(x)
                if use == "residual":
                    y = layer(x + tf.tanh(y)) + x
                if use == "regrouped":
                    y = tf.reshape(y, [tf.shape(y)[1], -1, shape[-1]])
                loss = tf.reduce_sum(tf.sin(y))
            grads = tape.gradient(loss, [x, *tape.watched_variables()])
        if use == "second order":
            return outer.gradient(grads[0], x)
        return y if use == "inference" else (y, [grad for grad in grads if grad is not None])

    x = (normal(5, *shape) * 2 + 3).astype(layer.compute_dtype)
    return traced(run, x, unknown_axes=unknown_axes)(x)


@pytest.mark.parametrize(
    ("shape", "unknown_axes", "use", "options", "fusions"),
    [
        ((6, 13), 0, "training", {}, 2),
        ((1, 13), 0, "training", {"epsilon": 0.5}, 2),
        ((0, 13), 1, "training", {}, 2),
        ((3, 5, 67), 1, "training", {"center": False}, 2),
        ((3, 1, 8), 2, "training", {}, 2),
        ((6, 13), 1, "training", {"scale": False}, 2),
        ((6, 13), 0, "training", {"scale": False, "center": False}, 2),
        ((6, 13), 0, "inference", {}, 1),
        ((6, 13), 0, "first layer", {}, 2),
        ((6, 13), 1, "first layer", {}, 2),
        ((3, 5, 8), 2, "regrouped", {}, 2),
        ((3, 5, 8), 0, "residual", {}, 4),
        ((3, 5, 8), 2, "residual", {}, 4),
    ],
    ids=str,
)
def test_layer_norm(stock, shape, unknown_axes, use, options, fusions):
    report = compare(stock, functools.partial(layer_norm, shape, unknown_axes, use, **options))
    assert not report.why_not
    assert report.fired == {"layer_norm": fusions}


@pytest.mark.parametrize(
    ("use", "options", "why"),
    [
        ("training", {"axis": 1}, "last of several axes"),
        ("training", {"axis": [1, 2]}, "last of several axes"),
        ("second order", {}, "needed elsewhere"),
        ("training", {"dtype": "float64"}, "not float32"),
        ("training", {"epsilon": -1e-3}, "epsilon is negative"),
    ],
    ids=str,
)
def test_layer_norm_holds_back(stock, use, options, why):
    report = compare(stock, functools.partial(layer_norm, (3, 5, 8), 0, use, **options))
    assert not report.fired
    assert why in report.why_not["layer_norm"]


def normalized_dataset():
    layer = keras.layers.LayerNormalization()
    layer.build((None, 8))
    return list(tf.data.Dataset.from_tensor_slices(normal(0, 5, 8)).batch(3).map(layer))


def test_layer_norm_in_a_dataset(stock):
    report = compare(stock, normalized_dataset)
    assert (report.fired, report.why_not) == ({"layer_norm": 1}, {})


def interaction(shape, unknown_axes, form, dtype="float32"):
    features = shape[-2]

    def run(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            if form == "transposed":
                out = keras.ops.matmul(x, keras.ops.transpose(x, (0, 2, 1)))
            else:
                out = tf.matmul(x, x + 1 if form == "two inputs" else x, transpose_b=True)
            if form != "whole":
                flat = tf.reshape(out, [-1, features * features])
                out = tf.gather(flat, [*np.flatnonzero(np.tri(features, k=-1)), 0, 0], axis=1)
            loss = tf.reduce_sum(tf.sin(out)) + tf.reduce_sum(tf.cos(x))
        return out, tape.gradient(loss, x)

    x = normal(0, *shape).astype(dtype) / 3
    return traced(run, x, unknown_axes=unknown_axes)(x)


@pytest.mark.parametrize("form", ["whole", "pairs", "transposed"])
@pytest.mark.parametrize(("shape", "unknown_axes"), [((5, 4, 9), 0), ((3, 27, 16), 1)], ids=str)
def test_interaction(stock, shape, unknown_axes, form):
    report = compare(stock, interaction, shape, unknown_axes, form)
    assert (report.fired, report.why_not) == ({"interaction": 2}, {})


@pytest.mark.parametrize(
    ("shape", "form", "dtype", "why"),
    [
        ((2, 200, 3), "whole", "float32", "more than"),
        ((2, 2, 4, 3), "whole", "float32", "not 3-D"),
        ((2, 4, 3), "pairs", "float64", "not float32"),
        ((2, 4, 3), "two inputs", "float32", ""),
    ],
    ids=str,
)
def test_interaction_holds_back(stock, shape, form, dtype, why):
    report = compare(stock, interaction, shape, 0, form, dtype)
    assert not report.fired
    assert why in report.why_not["interaction"]


def messages_both_ways():
    def run(edges, x):
        return tf.add_n([tf.matmul(edges, x), tf.matmul(edges, x, transpose_a=True)])

    arrays = normal(0, 1, 5, 5), normal(1, 4, 5, 3)
    return traced(run, *arrays, unknown_axes=1)(*arrays)


def test_a_matrix_that_the_batch_shares_is_no_gradient(stock):
    assert not compare(stock, messages_both_ways).fired


def messages_beside_an_interaction(edge_batch, batch):
    def run(edges, x):
        messages = tf.add_n([tf.matmul(edges, x), tf.matmul(edges, x, transpose_a=True)])
        return messages, tf.matmul(x, x, transpose_b=True)

    arrays = normal(0, edge_batch, 5, 5), normal(1, batch, 5, 3)
    return traced(run, *arrays, unknown_axes=1)(*arrays)


def sums_beside_a_layer_norm(other_batch, batch):
    """Keras's arithmetic, and what would be the gradients of gamma and beta."""
    gamma, beta = tf.Variable(normal(2, 8)), tf.Variable(normal(3, 8))

    def run(other, x):
        centred = x - tf.reduce_mean(x, -1, keepdims=True)
        mean_square, residue = (
            tf.reduce_mean(each, -1, keepdims=True) for each in (tf.square(centred), centred)
        )
        scale = tf.math.rsqrt(tf.maximum(mean_square - tf.square(residue), 0.0) + 1e-3)
        sums = tf.reduce_sum(other * centred * scale, 0), tf.reduce_sum(other, 0)
        return centred * (scale * gamma) + beta, sums

    arrays = normal(0, other_batch, 8), normal(1, batch, 8)
    return traced(run, *arrays, unknown_axes=1)(*arrays)


@pytest.mark.parametrize("function", [messages_beside_an_interaction, sums_beside_a_layer_norm])
@pytest.mark.parametrize("batches", [(1, 4), (4, 1), (3, 4)], ids=str)
def test_what_only_looks_like_a_gradient_is_still_broadcast(stock, function, batches):
    assert compare(stock, function, *batches).fired.total() == 2
