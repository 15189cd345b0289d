"""Programs in which the CPU must take over more than an operator without a kernel."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.ops import control_flow_util_v2

from tests.tensorflow.device.optimizing import on_cpu, with_gradients

pytestmark = pytest.mark.usefixtures("soft_placement")

X = np.linspace(0, 4, 36, dtype=np.float32).reshape(1, 4, 3, 3)


def assert_agrees_eagerly_and_as_a_graph(function, *arrays):
    expected = on_cpu(function, *arrays)
    for run in (function, tf.function(function)):
        found = tf.nest.flatten(run(*map(tf.constant, arrays)))
        for one, wanted in zip(found, expected, strict=True):
            np.testing.assert_allclose(one, wanted, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_a_parallel_stack_is_copied_once_it_is_full(dtype):
    @tf.function
    def stack(x):
        stacked = tf.parallel_stack([tf.cast(x * factor, dtype) for factor in (2, 3)])
        return stacked, tf.reshape(stacked, [-1])

    expected = np.stack([X * 2, X * 3]).astype(dtype)
    stacked, flat = stack(X)
    np.testing.assert_array_equal(stacked, expected)
    np.testing.assert_array_equal(flat, expected.ravel())


def test_a_misspelt_switch_does_not_undo_that(monkeypatch):
    monkeypatch.setenv("SPARSEL_DISABLE_REWRITES", "gahter")
    stack = tf.function(lambda x: tf.parallel_stack([x * 5, x * 7]) + 1)
    np.testing.assert_allclose(stack(X), np.stack([X * 5, X * 7]) + 1, rtol=1e-6)


def test_a_compiled_function_runs_on_the_cpu():
    compiled = tf.function(tf.tanh, jit_compile=True)
    assert compiled(X).device.endswith("CPU:0")
    assert_agrees_eagerly_and_as_a_graph(with_gradients(lambda x: compiled(x / 2) * 3), X)


def test_a_compiled_function_needs_its_variables_on_the_cpu():
    @tf.function(jit_compile=True)
    def doubled(variable):
        return variable * 2

    with pytest.raises(tf.errors.InvalidArgumentError, match=r"located in device \S+SPARSEL:0"):
        doubled(tf.Variable(1.0))
    with tf.device("/CPU:0"):
        variable = tf.Variable(1.0)
    assert doubled(variable) == 2


def test_keras_takes_a_mean_in_float16():
    assert keras.ops.mean(tf.constant([1, 2], tf.float16)) == 1.5


@pytest.mark.parametrize(
    "layer",
    [
        lambda: keras.layers.Conv2D(3, 2, groups=3),
        lambda: keras.layers.Conv2D(2, 2, data_format="channels_first"),
        lambda: keras.layers.DepthwiseConv2D(2, data_format="channels_first"),
    ],
    ids=["groups", "channels_first", "depthwise"],
)
def test_convolutions_that_the_cpus_kernels_refuse(layer):
    def gradients(device, wrap):
        keras.utils.set_random_seed(0)
        with tf.device(device):
            convolve = layer()
            convolve.build(X.shape)

            def run():
                with tf.GradientTape() as tape:
                    loss = tf.sin(convolve(X))
                return tape.gradient(loss, convolve.kernel)

            return wrap(run)()

    expected = gradients("/CPU:0", lambda run: run)
    for wrap in (lambda run: run, tf.function):
        np.testing.assert_allclose(gradients(None, wrap), expected, rtol=1e-4, atol=1e-4)


def test_the_ctc_loss_whose_loop_tensorflow_keeps_whole():
    def loss(x):
        return tf.nn.ctc_loss(tf.constant([[1], [2], [1]]), x[0], [1, 1, 1], [4, 3, 4])

    assert_agrees_eagerly_and_as_a_graph(with_gradients(loss), X)


def test_a_whole_loop_stays_with_its_variable(monkeypatch):
    monkeypatch.setattr(control_flow_util_v2, "_DISABLE_LOWER_USING_SWITCH_MERGE", True)
    total = tf.Variable(0.0)

    @tf.function
    def count(x):
        for _ in tf.range(3):
            total.assign_add(x)
        for _ in tf.range(2):
            x = tf.atan(x)
        return x

    np.testing.assert_allclose(count(tf.constant(2.0)), np.arctan(np.arctan(2)), rtol=1e-6)
    assert total == 6


def test_without_soft_placement_nothing_falls_back():
    """The tests of the kernels rely on it."""
    tf.config.set_soft_device_placement(False)
    with tf.device("/SPARSEL:0"), pytest.raises(tf.errors.InvalidArgumentError, match="satisfy"):
        tf.math.lgamma(X)
