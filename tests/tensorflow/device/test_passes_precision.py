"""The pass that runs matrix products, and what follows them, in a half type."""

import random

import numpy as np
import pytest
import tensorflow as tf

from tests.tensorflow.cpu.rewriting import Report, normal
from tests.tensorflow.device.case import DEVICE
from tests.tensorflow.device.optimizing import Run, on_cpu, passes, with_gradients

# The largest relative error of one rounding.
ROUNDING = {"float16": 2**-11, "bfloat16": 2**-8}
PRODUCTS = ("MatMul", "_FusedMatMul")
X, W, B = normal(0, 6, 8), normal(1, 8, 8) / 3, normal(2, 8)


def assert_no_redundant_cast(run):
    casts = [node for node in run.of("Cast") if tf.as_dtype(node.attr["SrcT"].type).is_floating]
    assert len({(node.input[0], node.attr["DstT"].type) for node in casts}) == len(casts)
    assert not any(run.source(node) in casts for node in casts)


def training_step():
    weights = [tf.Variable(each) for each in (W, B, W.T)]

    def step(x, labels):
        first, bias, second = weights
        with tf.GradientTape() as tape:
            hidden = tf.nn.relu(tf.nn.bias_add(x @ first, bias))
            loss = tf.reduce_mean(tf.square(hidden @ second - labels))
        gradients = tape.gradient(loss, weights)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.assign(weight - 1e-4 * gradient)
        return loss, gradients, [weight.read_value() for weight in weights]

    return step


@pytest.mark.parametrize("fusion", [True, False])
@pytest.mark.parametrize("dtype", ROUNDING)
def test_losses_sums_and_updates_stay_in_float32(dtype, fusion):
    run = Run(training_step(), X, X, mixed_precision=dtype, fusion=fusion)
    assert run.dtypes(*PRODUCTS, "BiasAdd", "Relu", "ReluGrad") == {dtype}
    assert run.ops["_FusedMatMul"] == fusion
    assert run.dtypes("Sub", "Mul", "Square", "Mean", "BiasAddGrad") == {"float32"}
    assert_no_redundant_cast(run)
    expected = on_cpu(lambda *inputs: training_step()(*inputs), X, X)
    run.assert_matches(expected, 4 * ROUNDING[dtype])
    # The step is far smaller than a half type could show.
    for found, wanted in zip(run.results[-3:], expected[-3:], strict=True):
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-6)


def probabilities(x, w, b):
    return tf.sigmoid(tf.nn.bias_add(tf.nn.softmax(x @ w) @ w, b + 8))


def test_probabilities_stay_in_float32():
    run = Run(probabilities, X, W, B, mixed_precision="bfloat16")
    assert (run.dtypes(*PRODUCTS), run.dtypes("Softmax", "Sigmoid")) == ({"bfloat16"}, {"float32"})
    assert (run.results[0] < 1).all()


def test_the_lists_are_the_users_to_extend():
    run = Run(probabilities, X, W, B, mixed_precision="float16", allow=["Softmax", "Sigmoid"])
    assert (run.dtypes(*PRODUCTS, "Softmax"), run.ops["Sigmoid"]) == ({"float16"}, 0)
    assert run.ops["Cast"] == 4  # The three inputs and the result.
    run.assert_matches(on_cpu(probabilities, X, W, B), 4 * ROUNDING["float16"])
    assert not Run(probabilities, X, W, B, mixed_precision="float16", deny=["MatMul"]).ops["Cast"]


def test_an_operator_that_fell_back_to_the_cpu_is_not_converted():
    def function(x, w):
        return tf.linalg.det(x @ w)

    run = Run(function, W, W, mixed_precision="float16", allow=["MatrixDeterminant"])
    assert (run.dtypes("MatMul"), run.dtypes("MatrixDeterminant")) == ({"float16"}, {"float32"})


def test_a_fused_interaction_is_converted():
    function = with_gradients(lambda x: tf.matmul(x, x, transpose_b=True))
    x = normal(0, 3, 4, 5) / 2
    run = Run(function, x, mixed_precision="bfloat16")
    assert run.dtypes("SparselInteraction", "_SparselInteractionGrad") == {"bfloat16"}
    run.assert_matches(on_cpu(function, x), 4 * ROUNDING["bfloat16"])


def test_a_mask_beyond_float16_stays_finite():
    def function(x, w):
        return (((x @ w) * 1e6) * tf.tanh(x @ w * 1e-8)) @ w

    run = Run(function, X, W, mixed_precision="float16")
    run.assert_matches(on_cpu(function, X, W), 8 * ROUNDING["float16"])


def test_one_small_element_keeps_a_constant_in_float32():
    scales = np.float32([1] + [1e-8] * 7)

    def function(x, w):
        return ((x @ w) * scales) @ tf.linalg.diag([0.0] + [1e4] * 7)

    assert Run(function, X, W, mixed_precision="float16").dtypes("Mul") == {"float32"}


def test_in_loops_branches_and_nested_functions():
    inner = tf.function(lambda x, w: tf.tanh(x @ w) @ w, autograph=False)

    @with_gradients
    def function(x, w):
        def turn(at, x):
            return at + 1, tf.cond(at > 0, lambda: tf.tanh(x @ w), lambda: x + 1)

        return tf.while_loop(lambda at, _: at < 3, turn, (0, inner(x, w)))[1]

    run = Run(function, X, W, mixed_precision="float16")
    assert run.dtypes("MatMul") == {"float16"}
    assert "float16" not in run.dtypes("Switch", "Merge", "Enter", "Exit")
    run.assert_matches(on_cpu(function, X, W), 16 * ROUNDING["float16"])


def test_a_sessions_feeds_and_fetches_keep_their_dtype():
    with tf.Graph().as_default(), tf.device(DEVICE):
        x = tf.compat.v1.placeholder(tf.float32, X.shape)
        fed = x @ W
        last = tf.nn.relu(fed @ W) @ W
        with (
            passes(mixed_precision="bfloat16"),
            Report() as report,
            tf.compat.v1.Session() as session,
        ):
            found = session.run(last, {fed: X})
    assert report.fired == {"mixed_precision": 1}
    assert "fetched" in report.why_not["mixed_precision"]
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, np.maximum(X @ W, 0) @ W, atol=8 * ROUNDING["bfloat16"])


STEPS = [
    lambda a, b, w, v: a @ w,
    lambda a, b, w, v: tf.tanh(tf.nn.bias_add(a @ w, v)),
    lambda a, b, w, v: tf.nn.elu(a @ w + v),
    lambda a, b, w, v: tf.concat([a[:, :3], b[:, 3:]], 1),
    lambda a, b, w, v: tf.transpose(tf.reshape(a, [8, -1])),
    lambda a, b, w, v: (a + b) * 0.5,
    lambda a, b, w, v: a * tf.sigmoid(b),
    lambda a, b, w, v: a - tf.reduce_mean(b, 0),
    lambda a, b, w, v: tf.nn.softmax(a),
    lambda a, b, w, v: -a,
]


@pytest.mark.parametrize("seed", range(8))
def test_random_graphs(seed):
    @with_gradients
    def function(x, w, v):
        choose = random.Random(seed).choice
        values = [x, x @ w]
        for _ in range(10):
            values.append(choose(STEPS)(choose(values[-2:]), choose(values), w, v))
        return values[-1], values[1], values[6]

    dtype = list(ROUNDING)[seed % 2]
    run = Run(function, X, W, B, unknown_axes=seed // 2 % 2, mixed_precision=dtype, fusion=seed < 6)
    assert run.dtypes(*PRODUCTS) == {dtype}
    assert run.dtypes("Sum", "Mean", "AddN", "BiasAddGrad", "Softmax") <= {"float32"}
    assert_no_redundant_cast(run)
    run.assert_matches(on_cpu(function, X, W, B), 16 * ROUNDING[dtype])
