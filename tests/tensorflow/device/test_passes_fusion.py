"""The fusions that are on by default, and the switch of all passes."""

import contextlib
import functools
import sys
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.util import _pywrap_util_port

from sparsel_tensorflow import set_device_passes
from tests.processes import run as run_process
from tests.tensorflow.cpu.rewriting import normal, traced
from tests.tensorflow.device.case import CPU, DEVICE, TOLERANCES
from tests.tensorflow.device.optimizing import Run, on_cpu, passes, with_gradients

FACTORS = normal(0, 5, 7), normal(1, 7, 3), normal(2, 3)


def dense(x, w, b, activation=tf.nn.relu):
    return activation(tf.nn.bias_add(x @ w, b))


def steps_of(run):
    return [
        [op.decode() for op in node.attr["fused_ops"].list.s] for node in run.of("_FusedMatMul")
    ]


@pytest.mark.parametrize(
    ("activation", "steps"),
    [
        (tf.nn.relu, ["Relu"]),
        (tf.nn.relu6, ["Relu6"]),
        (tf.tanh, ["Tanh"]),
        (tf.sigmoid, ["Sigmoid"]),
        (tf.nn.elu, []),  # The gradients of these need their input.
        (tf.nn.leaky_relu, []),
        (tf.nn.gelu, []),
    ],
)
def test_a_product_is_fused_while_training(activation, steps):
    function = with_gradients(functools.partial(dense, activation=activation))
    run = Run(function, *FACTORS)
    assert steps_of(run) == [["BiasAdd", *steps]]
    run.assert_on_device("_FusedMatMul")
    run.assert_matches(on_cpu(function, *FACTORS))


@pytest.mark.parametrize("dtype", [tf.float32, tf.float16, tf.bfloat16])
def test_transposes_and_a_slope_carry_over(dtype):
    def function(x, w, b):
        return tf.nn.leaky_relu(b + tf.matmul(x, w, transpose_a=True, transpose_b=True), 0.25)

    arrays = [each.T.astype(dtype.as_numpy_dtype) for each in FACTORS]
    run = Run(function, *arrays)
    assert steps_of(run) == [["BiasAdd", "LeakyRelu"]]
    run.assert_matches(on_cpu(function, *arrays), TOLERANCES[dtype])


@pytest.mark.parametrize("rows", [5, 1, 0])
def test_an_added_vector_with_a_batch_of_unknown_size(rows):
    x, w, b = FACTORS
    function = with_gradients(lambda x, w, b: tf.nn.relu(x @ w + b))
    specs = [tf.TensorSpec(shape) for shape in ([None, 7], w.shape, b.shape)]
    run = Run(tf.function(function, specs, autograph=False), x[:rows], w, b)
    assert steps_of(run) == [["BiasAdd", "Relu"]]
    run.assert_matches(on_cpu(function, x[:rows], w, b))


def test_inference_fuses_more():
    function = functools.partial(dense, activation=tf.nn.elu)
    run = Run(function, *FACTORS)
    assert steps_of(run) == [["BiasAdd", "Elu"]]
    run.assert_matches(on_cpu(function, *FACTORS))


def test_an_empty_product_still_gets_its_bias():
    arrays = normal(0, 5, 0), normal(1, 0, 3), FACTORS[2]
    run = Run(dense, *arrays, unknown_axes=2)
    assert run.ops["_FusedMatMul"] == 1
    run.assert_matches(on_cpu(dense, *arrays))


def test_a_bias_that_may_be_broadcast_is_not_fused_and_a_wrong_one_raises():
    def added(x, w, b):
        return x @ w + b

    x, w, b = FACTORS
    run = Run(added, x, w, b[:1], unknown_axes=1)
    assert not run.ops["_FusedMatMul"]
    run.assert_matches(on_cpu(added, x, w, b[:1]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="bias"):
        Run(dense, x, w, b[:2], unknown_axes=1)


@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
def test_layer_normalization(policy):
    def function(x, gamma, beta):
        x = tf.cast(x, keras.DTypePolicy(policy).compute_dtype)
        return tf.cast(keras.ops.layer_normalization(x, gamma, beta, 1, 1e-3), tf.float32)

    arrays = normal(0, 6, 13), normal(1, 13), normal(2, 13)
    specs = [tf.TensorSpec(shape) for shape in ([None, 13], [13], [13])]
    run = Run(tf.function(with_gradients(function), specs, autograph=False), *arrays)
    assert (run.report.fired, run.report.why_not) == ({"layer_norm": 2}, {})
    assert not run.of("Rsqrt", "Mean")
    tolerance = 2e-5 if policy == "float32" else TOLERANCES[tf.bfloat16]
    run.assert_matches(on_cpu(with_gradients(function), *arrays), tolerance)


@pytest.mark.parametrize("dtype", [tf.float32, tf.float16, tf.bfloat16])
def test_interaction(dtype):
    @with_gradients
    def function(x):
        products = tf.reshape(tf.matmul(x, x, transpose_b=True), [-1, 16])
        return tf.gather(products, [4, 8, 9, 12, 13, 14], axis=1)

    x = (normal(0, 3, 4, 5) / 2).astype(dtype.as_numpy_dtype)
    run = Run(function, x, unknown_axes=1)
    assert (run.report.fired, run.report.why_not) == ({"interaction": 2}, {})
    assert not run.of("BatchMatMulV2", "GatherV2")
    run.assert_matches(on_cpu(function, x), 2 * TOLERANCES[dtype])


def test_each_optimizer_keeps_to_its_own_device():
    def function(x, w, b):
        with tf.device(CPU):
            x = keras.ops.layer_normalization(x, epsilon=1e-3)
        with tf.device(DEVICE):
            return keras.ops.layer_normalization(dense(x, w, b), epsilon=1e-3)

    run = Run(function, *FACTORS)
    assert (run.report.fired, run.report.why_not) == ({"layer_norm": 2, "matmul": 1}, {})
    assert len({node.device for node in run.of("SparselLayerNorm")}) == 2
    run.assert_matches(on_cpu(function, *FACTORS))


def stock_rewrites(x, row):
    """What TensorFlow's own passes replace, after the nodes have been placed."""
    image, positive = tf.reshape(x, [1, 2, 2, 3]), x * x + 1
    mean, variance = tf.nn.moments(x, -1, keepdims=True)
    normalized = tf.raw_ops.FusedBatchNormV3(
        x=image,
        scale=[1.0, 2, 3],
        offset=[0.0, 1, 2],
        mean=[1.0, 0, 1],
        variance=[1.0, 2, 3],
        is_training=False,
    )
    return [
        (tf.math.log(1 + positive), tf.exp(x) - 1, tf.math.log(tf.nn.softmax(x))),
        (tf.square(x - row), x / tf.sqrt(positive), 1 / positive, x / 3, 0 - x, x * 1, x * 0),
        (positive**2, positive**0.5, positive**-1, positive**-0.5, positive**3, x + row + x + x),
        (tf.reduce_max(tf.exp(-x), 0), tf.stack([row]), tf.stack([x, x]), row * tf.ones([4, 3])),
        (tf.stack([x, positive])[1], tf.concat([tf.exp(x), tf.exp(positive)], 0)),
        (tf.transpose(x) @ x, tf.tanh(tf.sigmoid(tf.abs(x))), tf.reduce_sum(x[:1], 0)),
        (x * tf.sigmoid(x), tf.maximum(x, 0.2 * x), x * tf.tanh(tf.nn.softplus(x))),
        (tf.nn.gelu(dense(x, tf.ones([3, 3]), row, tf.identity)), tf.nn.relu(normalized.y)),
        tf.matmul(image, image, transpose_b=True) * 0.5 + 1,
        tf.nn.batch_normalization(x, mean, variance, row, row, 1e-3),
    ]


def test_tensorflows_own_passes_need_no_other_kernels():
    arrays = normal(0, 4, 3), normal(1, 3)
    Run(stock_rewrites, *arrays).assert_matches(on_cpu(stock_rewrites, *arrays))


def test_what_onednn_fuses_on_any_device():
    def normalized_instances(x):
        mean = tf.reduce_mean(x, [1, 2], keepdims=True)
        variance = tf.reduce_mean(tf.math.squared_difference(x, mean), [1, 2], keepdims=True)
        scale = tf.constant([[[[1.0, 2, 3]]]])
        return tf.nn.batch_normalization(x, mean, variance, scale + 1, scale, 1e-3)

    @with_gradients
    def normalized_batch(x, c):
        return tf.nn.relu(tf.compat.v1.nn.fused_batch_norm(x, c, c)[0])

    x, c = normal(0, 2, 4, 5, 3), normal(1, 3)
    Run(normalized_instances, x).assert_matches(on_cpu(normalized_instances, x))
    run = Run(normalized_batch, x, c, fusion=False)
    run.assert_on_device("FusedBatchNormV3", "Relu")
    run.assert_matches(on_cpu(normalized_batch, x, c))


def test_both_hold_under_the_other_setting_of_onednn():
    other = "0" if _pywrap_util_port.IsMklEnabled() else "1"
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "own_passes or onednn_fuses"]
    assert "2 passed" in run_process(*command, env={"TF_ENABLE_ONEDNN_OPTS": other}).stdout


def test_a_function_that_has_run_takes_new_settings():
    inner = traced(dense, *FACTORS)
    function = traced(lambda *inputs: inner(*inputs) * 2, *FACTORS)
    assert Run(function, *FACTORS).ops["_FusedMatMul"] == 1
    assert Run(function, *FACTORS, fusion=False).ops["_FusedMatMul"] == 0
    assert Run(function, *FACTORS, mixed_precision=tf.float16).dtypes("_FusedMatMul") == {"float16"}
    assert function.experimental_get_tracing_count() == 1


def test_new_settings_restart_no_random_sequence():
    def draws(between):
        tf.random.set_seed(1)
        seeded = tf.function(lambda: tf.random.uniform([2]))
        with tf.device("/CPU:0"):
            first = [seeded(), tf.random.uniform([2], seed=2)]
            with between:
                return np.array([*first, seeded(), tf.random.uniform([2], seed=2)])

    expected = draws(contextlib.nullcontext())
    with pytest.warns(UserWarning, match=r"<lambda>\w* will keep the earlier passes"):
        found = draws(passes(layout=True))
    tf.random.set_seed(None)
    np.testing.assert_array_equal(found, expected)


def test_the_environment_turns_a_pass_off(monkeypatch):
    monkeypatch.setenv("SPARSEL_DISABLE_REWRITES", "matmul,layout,mixed_precision")
    assert not Run(dense, *FACTORS, mixed_precision="float16").report.fired


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"layout": "NCHW"}, TypeError, "layout must be True or False"),
        ({"mixed_precision": True}, ValueError, "mixed_precision must be None or one of"),
        ({"mixed_precision": tf.float32}, ValueError, "mixed_precision must be None or one of"),
        ({"allow": "Softmax"}, TypeError, "allow must be a list"),
        ({"deny": ["Matmul"]}, ValueError, "deny holds 'Matmul', which is not the name"),
        ({"deny": [tf.matmul]}, ValueError, "which is not the name"),
        ({"allow": ["Exp"], "deny": ["Exp"]}, ValueError, "both allowed and denied"),
        ({"allow": ["ResourceApplyAdam"]}, ValueError, "stay in float32"),
        ({"allow": ["Cast"]}, ValueError, "no dtype attribute T"),
    ],
)
def test_bad_settings_change_nothing(settings, error, message):
    with pytest.raises(error, match=message):
        set_device_passes(fusion=False, **settings)
    with mock.patch("sparsel_tensorflow.set_device_passes"):
        assert Run(dense, *FACTORS).ops["_FusedMatMul"] == 1
