"""Work that is right only if every wait is there, since conftest.py has the streams sleep."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

ROUNDS = 40
START = np.arange(300, dtype=np.float32)


def on(device, function, *arguments):
    with tf.device(device):
        return function(*arguments)


def back_and_forth(x):
    for _ in range(ROUNDS):
        x = on("/SPARSEL:0", tf.maximum, x + 1, x)
        x = on("/CPU:0", tf.maximum, x, -1.0)
    return x


@pytest.mark.parametrize("wrap", [lambda function: function, tf.function])
def test_a_chain_that_alternates_between_the_devices(wrap):
    np.testing.assert_array_equal(wrap(back_and_forth)(tf.constant(START)), START + ROUNDS)


def test_memory_that_is_reused_while_its_last_reader_is_queued():
    total = tf.zeros_like(START)
    for step in range(ROUNDS):
        total += tf.constant(START + step) * 2
    np.testing.assert_array_equal(total, 2 * ROUNDS * START + ROUNDS * (ROUNDS - 1))


def test_each_read_of_a_variable_sees_the_updates_before_it_and_no_later_one():
    variable, ones = tf.Variable(START), tf.ones_like(START)
    everywhere = tf.IndexedSlices(ones, tf.range(len(START)))
    reads, doubles = [], []
    for step in range(ROUNDS):
        doubles.append(variable * 2)
        if step % 4 == 0:
            reads.append(variable.read_value())
        if step % 3 == 0:
            variable.scatter_add(everywhere)
        elif step % 3 == 1:
            variable.assign_add(ones)
        else:
            variable.assign(variable + 1)
    expected = START + np.arange(ROUNDS)[:, None]
    np.testing.assert_array_equal(doubles, 2 * expected)
    np.testing.assert_array_equal(reads, expected[::4])


def test_threads_share_the_device():
    count = tf.Variable(START)

    def work(seed):
        x = tf.constant(START + seed)
        for _ in range(ROUNDS // 4):
            x = tf.gather(x + 1, tf.range(len(START)))
            count.assign_add(tf.ones_like(x))
        return x.numpy()

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, range(4)))
    np.testing.assert_array_equal(results, START + np.arange(4)[:, None] + ROUNDS // 4)
    np.testing.assert_array_equal(count, START + ROUNDS)


def test_threads_keep_their_own_int32_tensors():
    table = tf.constant(START)

    def work(number):
        ids = tf.constant([number])
        return tf.gather(table, tf.where(ids < 0, 0, ids) + 0).numpy().item()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(len(START)))) == list(START)


def test_a_loop_whose_condition_is_computed_on_the_device():
    @tf.function
    def halve_until_small(x):
        while tf.reduce_max(x) > 1:
            x = tf.cond(x[0] < 1, lambda x=x: x / 2, lambda x=x: x / 4)
        return x

    np.testing.assert_array_equal(halve_until_small(tf.constant(START)), START / 512)


def test_a_constant_in_memory_that_queued_work_has_yet_to_write():
    """A function's constants are copied in when it first runs, not by an operator."""
    x = tf.constant(START)
    for step in range(3):
        function = tf.function(lambda y, step=step: y + (START + step), autograph=False)
        concrete = function.get_concrete_function(x)
        holding_up = tf.ones([400, 400])
        for _ in range(300):
            holding_up @ holding_up
        dropped = [-x for _ in range(8)]
        del dropped
        np.testing.assert_array_equal(concrete(x), 2 * START + step)
