"""The base of the tests that compare the device with TensorFlow's CPU kernels."""

import contextlib
import inspect

import numpy as np
import pytest
import tensorflow as tf

DEVICE, CPU = "/device:SPARSEL:0", "/device:CPU:0"
FLOATS = (tf.float32, tf.float16, tf.bfloat16, tf.float64)
NUMBERS = (*FLOATS, tf.int64)
VALUES = (*NUMBERS, tf.bool)
HALVES = (tf.float16, tf.bfloat16)
TOLERANCES = {tf.float16: 2e-3, tf.bfloat16: 1.6e-2, tf.float32: 1e-5, tf.float64: 1e-12}


def positional(name, **attributes):
    """The raw operator, taking its inputs in order. The rest of them may be among `attributes`."""
    operator = getattr(tf.raw_ops, name)
    names = list(inspect.signature(operator).parameters)
    return lambda *inputs: operator(**dict(zip(names, inputs, strict=False)), **attributes)


def widened(array):
    return array.astype(np.float32) if tf.as_dtype(array.dtype) in HALVES else array


def evaluate(device, function, arrays, weights=None):
    """The results and the gradients, as tensors. `weights` gives each result's own gradient."""
    with tf.device(device):
        inputs = [tf.identity(array) for array in arrays]
        watched = [tensor for tensor in inputs if tensor.dtype.is_floating]
        with tf.GradientTape() as tape:
            tape.watch(watched)
            results = tf.nest.flatten(function(*inputs))
        targets = [result for result in results if result.dtype.is_floating]
        if not (weights and watched and targets):
            return results, []
        given = [tf.identity(weights(target)) for target in targets]
        gradients = tape.gradient(targets, watched, given)
    with tf.device(CPU):
        return results, [tf.convert_to_tensor(each) for each in gradients if each is not None]


def weights_of(result):
    """Numbers that every floating dtype holds exactly."""
    eighths = np.random.default_rng(1).integers(-8, 9, result.shape)
    return np.asarray(eighths / 8).astype(result.dtype.as_numpy_dtype)


class DeviceTestCase(tf.test.TestCase):
    """Soft placement is off, so an operator without a kernel on the device is an error."""

    test_session = None  # A helper of TensorFlow 1, which would count as a skipped test.

    def setUp(self):
        super().setUp()
        self.random = np.random.default_rng(0)

    def array(self, shape, dtype=tf.float32, low=-2.0, high=2.0):
        if dtype == tf.bool:
            return np.asarray(self.random.random(shape) < 0.5)
        scale = 1 if dtype.is_floating else 4
        return np.asarray(scale * self.random.uniform(low, high, shape)).astype(
            dtype.as_numpy_dtype
        )

    def assert_agrees(self, function, *arrays, gradient=True, slack=1.0):
        """Compares the results of `function`, and its gradients for all floating `arrays`.

        The CPU rounds half types after each step, so it gets them as float32. `slack` multiplies
        the tolerance of each dtype, and 0 asks for equality.
        """
        weights = weights_of if gradient else None
        results, gradients = evaluate(DEVICE, function, arrays, weights)
        expected = evaluate(CPU, function, [widened(array) for array in arrays], weights)
        for result in results:
            self.assertEndsWith(result.device, DEVICE)
        for kind, ours, theirs in zip(
            ("result", "gradient"), (results, gradients), expected, strict=True
        ):
            for at, pair in enumerate(zip(ours, theirs, strict=True)):
                with self.about(f"{kind} {at} for", *arrays):
                    self.assert_close(*pair, slack)

    def assert_close(self, ours, theirs, slack=1.0):
        tolerance = slack * TOLERANCES.get(ours.dtype, 0)
        if ours.dtype not in HALVES:
            assert ours.dtype == theirs.dtype, f"{ours.dtype} is not {theirs.dtype}"
        assert ours.shape == theirs.shape, f"shape {ours.shape} is not {theirs.shape}"
        with np.errstate(over="ignore"):
            ours, theirs = ours.numpy(), theirs.numpy().astype(ours.dtype.as_numpy_dtype)
        if tolerance:
            np.testing.assert_allclose(widened(ours), widened(theirs), tolerance, tolerance)
        else:
            np.testing.assert_array_equal(widened(ours), widened(theirs))

    def assert_refuses(self, message, function, *arrays):
        """Both devices raise an error of one class, and ours matches `message`."""
        with pytest.raises(tf.errors.OpError) as on_cpu:
            evaluate(CPU, function, arrays)
        with pytest.raises(type(on_cpu.value), match=message):
            evaluate(DEVICE, function, arrays)

    @contextlib.contextmanager
    def about(self, what, *arrays):
        """Names the case in a failure. Unlike subTest, it costs nothing and prints nothing else."""
        try:
            yield
        except AssertionError as error:
            inputs = ", ".join(f"{array.dtype}{list(array.shape)}" for array in arrays)
            raise AssertionError(f"{what} {inputs}: {error}") from None
