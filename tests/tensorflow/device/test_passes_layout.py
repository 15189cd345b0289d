"""The pass that moves an image's channels to the front."""

import random

import pytest
import tensorflow as tf

from tests.tensorflow.cpu.rewriting import normal
from tests.tensorflow.device.optimizing import Run, on_cpu, with_gradients

SENSITIVE = ("BiasAdd", "BiasAddGrad", "FusedBatchNormV3", "FusedBatchNormGradV3")
SHAPES = [(2, 4, 5, 3), (2, 2, 4, 5, 3)]


def batch_norm(x, scale, is_training=True):
    return tf.raw_ops.FusedBatchNormV3(
        x=x,
        scale=scale,
        offset=scale,
        mean=scale,
        variance=scale * scale + 1,
        is_training=is_training,
        data_format="NHWC" if x.shape.rank == 4 else "NDHWC",
    )


def block(x, c):
    first = batch_norm(tf.nn.bias_add(x, c), c)
    return batch_norm(tf.nn.relu(first.y) * 0.5 + x, c).y, first.batch_mean


def assert_converted(run):
    assert {node.attr["data_format"].s for node in run.of(*SENSITIVE)} <= {b"NCHW", b"NCDHW"}
    added = [node for node in run.of("Transpose") if "/channels_" in node.name]
    assert len({node.input[0] for node in added}) == len(added)
    assert not any("/channels_" in run.source(node).name for node in added)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_block_is_transposed_once_each_way(shape):
    arrays = normal(0, *shape), normal(1, 3)
    run = Run(block, *arrays, unknown_axes=1, layout=True)
    assert_converted(run)
    assert (run.report.fired, run.ops["Transpose"]) == ({"layout": 3}, 2)
    run.assert_matches(on_cpu(block, *arrays))
    assert not Run(block, *arrays).ops["Transpose"]


def test_transposes_around_a_block_cancel():
    def function(x, c):
        return tf.transpose(block(tf.transpose(x, [0, 2, 3, 1]), c)[0], [0, 3, 1, 2])

    arrays = normal(0, 2, 3, 4, 5), normal(1, 3)
    run = Run(function, *arrays, layout=True)
    assert (run.report.fired, run.ops["Transpose"]) == ({"layout": 3}, 0)
    run.assert_matches(on_cpu(function, *arrays))


def test_in_a_branch_in_a_loop():
    def function(x, c):
        def turn(at, x):
            return at + 1, tf.cond(at > 0, lambda: block(x, c)[0], lambda: tf.nn.bias_add(x, c))

        return tf.while_loop(lambda at, _: at < 3, turn, (0, x))[1]

    arrays = normal(0, *SHAPES[0]), normal(1, 3)
    run = Run(function, *arrays, layout=True)
    assert run.report.fired == {"layout": 4}
    run.assert_matches(on_cpu(function, *arrays))


STEPS = [
    lambda a, b, c: tf.nn.bias_add(a, c),
    lambda a, b, c: batch_norm(a, c).y,
    lambda a, b, c: batch_norm(a, c, is_training=False).y,
    lambda a, b, c: tf.nn.elu(a),
    lambda a, b, c: tf.sigmoid(a) * 2,
    lambda a, b, c: a + b,
    lambda a, b, c: a * tf.tanh(b),
    lambda a, b, c: a * c,
    lambda a, b, c: a - tf.reduce_mean(b, 1, keepdims=True),
    lambda a, b, c: tf.nn.softmax(a),
    lambda a, b, c: tf.cast(tf.cast(a, tf.float64) * 3, tf.float32),
]


@pytest.mark.parametrize("seed", range(8))
def test_random_graphs(seed):
    @with_gradients
    def function(x, c):
        choose = random.Random(seed).choice
        values = [x, tf.nn.bias_add(x, c)]
        for _ in range(8):
            values.append(choose(STEPS)(choose(values[-2:]), choose(values), c))
        return values[-1], values[1], values[5]

    arrays = normal(seed, *SHAPES[seed % 2]), normal(1, 3)
    run = Run(function, *arrays, unknown_axes=seed // 2 % 2, layout=True)
    assert run.report.fired["layout"] >= 2
    assert_converted(run)
    run.assert_matches(on_cpu(function, *arrays), 1e-4)
