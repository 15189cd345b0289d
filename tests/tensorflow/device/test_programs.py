"""TensorFlow's other ways to run and to store a program."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.tensorflow.device import models

pytestmark = pytest.mark.usefixtures("soft_placement")

X = np.linspace(-1, 1, 12, dtype=np.float32).reshape(4, 3)


class Affine(tf.Module):
    def __init__(self, scale):
        self.weight = tf.Variable(scale * X.T)
        self.calls = tf.Variable(0, dtype=tf.int64)

    @tf.function(input_signature=[tf.TensorSpec([None, 3])])
    def __call__(self, x):
        self.calls.assign_add(1)
        return tf.nn.relu(x @ self.weight + 1)


def on_the_cpu(function, *arguments):
    with tf.device("/CPU:0"):
        return function(*arguments)


def load_and_call(path):
    return tf.saved_model.load(path)(X).numpy()


def test_an_operator_without_a_kernel_falls_back():
    def program():
        x = tf.constant(X)
        with tf.GradientTape() as tape:
            tape.watch(x)
            middle = tf.atan(x * 2)
            y = tf.linalg.det(tf.matmul(middle, x, transpose_a=True) + tf.eye(3))
        return middle, tape.gradient(y, x)

    middle, gradient = program()
    assert middle.device.endswith("CPU:0")
    assert gradient.device.endswith("SPARSEL:0")
    np.testing.assert_allclose(gradient, on_the_cpu(program)[1], rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(tf.function(program)()[1], gradient, rtol=1e-4, atol=1e-4)


def test_the_gradient_of_a_loop():
    def program():
        weight = tf.Variable(X[:3])

        @tf.function
        def run(x):
            with tf.GradientTape() as tape:
                y = tf.scan(lambda state, row: tf.tanh(state @ weight + row), x, x[:1])
            return y, tape.gradient(y, weight)

        return run(tf.constant(X))

    for found, expected in zip(program(), on_the_cpu(program), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


def test_a_checkpoint_goes_to_the_cpu_and_back(tmp_path):
    first, on_cpu, second = Affine(2), on_the_cpu(Affine, 0), Affine(0)
    first.weight.assign_add(tf.ones([3, 4]))  # It is still queued when the checkpoint is written.
    for source, target in ((first, on_cpu), (on_cpu, second)):
        path = tf.train.Checkpoint(source).write(str(tmp_path / "checkpoint"))
        tf.train.Checkpoint(target).read(path).assert_consumed()
    assert second.weight.device.endswith("SPARSEL:0")
    np.testing.assert_array_equal(second.weight, 2 * X.T + 1)


def test_a_saved_model_runs_on_either_device_and_without_sparsel(stock, tmp_path):
    module = Affine(2)
    expected = module(X)
    tf.saved_model.save(module, tmp_path)
    for device in ("SPARSEL:0", "CPU:0"):
        with tf.device(device):
            loaded = tf.saved_model.load(tmp_path)
            np.testing.assert_allclose(loaded(X), expected, rtol=1e-6, atol=1e-6)
        assert loaded.weight.device.endswith(device)
        assert loaded.calls == 2
    np.testing.assert_allclose(stock(load_and_call, tmp_path), expected, rtol=1e-6, atol=1e-6)


def test_keras_saves_loads_evaluates_and_predicts(tmp_path):
    model, loss, x, y = models.table()
    model.compile(loss=loss)
    model.fit(x, y, verbose=0)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(loaded.predict(x, verbose=0), model(x))
    assert loaded.evaluate(x, y, verbose=0) == pytest.approx(np.mean((model(x) - y) ** 2), 1e-5)


def test_a_keras_model_that_was_saved_with_xla_on(tmp_path):
    model, loss, x, y = models.table()
    model.compile(loss=loss)
    model.train_on_batch(x, y)
    model._compile_config.config["jit_compile"] = True  # As "auto" comes out on NVIDIA's GPUs.
    model.save(tmp_path / "model.keras")
    with pytest.warns(UserWarning, match="Proceeding with `jit_compile=False`"):
        loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(loaded.predict(x, verbose=0), model(x))
    losses = [each.train_on_batch(x, y) for each in (loaded, model)]
    assert losses[0] == losses[1]
