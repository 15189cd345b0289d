"""The fusion of Keras's optimizers on dense gradients."""

import keras
import pytest
import tensorflow as tf

from tests.tensorflow.cpu.rewriting import normal
from tests.tensorflow.device.case import CPU
from tests.tensorflow.device.optimizing import Run, on_cpu

pytestmark = pytest.mark.usefixtures("soft_placement")

SHAPES = (5, 7), (19,), (), (2, 1, 3)
SCHEDULE = keras.optimizers.schedules.ExponentialDecay(0.1, 1, 0.5)


def training(optimizer, steps):
    """The gradient of the first variable is that variable itself."""
    variables = [keras.Variable(normal(at, *shape)) for at, shape in enumerate(SHAPES)]
    optimizer.build(variables)

    def train():
        for _ in range(steps):
            with tf.GradientTape() as tape:
                others = sum(tf.reduce_sum(tf.sin(each)) for each in variables[1:])
                loss = optimizer.scale_loss(tf.nn.l2_loss(variables[0]) + others)
            optimizer.apply(tape.gradient(loss, variables), variables)
        return [tf.convert_to_tensor(each) for each in (*variables, *optimizer.variables)]

    return train


@pytest.mark.parametrize(
    ("make", "is_fused"),
    [
        (lambda: keras.optimizers.Adam(0.1), True),
        (lambda: keras.optimizers.AdamW(SCHEDULE, 0.1, 0.8, 0.7, 1e-2, clipnorm=0.5), True),
        (lambda: keras.optimizers.RMSprop(0.1), True),
        (lambda: keras.optimizers.RMSprop(SCHEDULE, 0.6, epsilon=0.1, use_ema=True), True),
        (lambda: keras.optimizers.LossScaleOptimizer(keras.optimizers.Adam(0.1)), True),
        (lambda: keras.optimizers.Adam(0.1, amsgrad=True), False),
        (lambda: keras.optimizers.RMSprop(0.1, momentum=0.5), False),
        (lambda: keras.optimizers.RMSprop(0.1, centered=True), False),
    ],
)
def test_variables_and_state_follow_the_cpu(make, is_fused):
    with tf.device(CPU):
        expected = on_cpu(training(make(), 2))
    run = Run(training(make(), 2))
    run.assert_matches(expected)
    assert run.ops["_SparselApplyGradient"] == is_fused * 2 * len(SHAPES)


def test_adams_corrections_are_worked_out_once():
    assert Run(training(keras.optimizers.Adam(), 1)).ops["Pow"] == 2
    assert Run(training(keras.optimizers.Adam(), 1), fusion=False).ops["Pow"] == 2 * len(SHAPES)


def test_a_scalar_is_read_again_after_a_write():
    count = tf.Variable(1.0)

    def function():
        before = count + count.read_value()
        count.assign_add(1.0)
        return before, count + count.read_value()

    run = Run(function)
    assert run.results == [2, 4]
    assert run.ops["ReadVariableOp"] == 2
