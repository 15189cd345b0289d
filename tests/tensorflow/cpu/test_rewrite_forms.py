"""A graph that a rewrite recognises still takes every shape that stock TensorFlow takes."""

import functools
import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.tensorflow.cpu.comparing import Refusal, assert_same_outcome, outcome
from tests.tensorflow.cpu.rewriting import Report, compare, normal


def weighted_lookup(table, weights, ids, segments):
    with tf.GradientTape() as tape:
        tape.watch(table)
        distinct, places = tf.unique(ids)
        terms = tf.gather(tf.gather(table, distinct), places) * weights
        out = tf.math.segment_sum(terms, segments)
    return out, tf.convert_to_tensor(tape.gradient(out, table, tf.cos(out)))


def like_its_gradient(grad, weights, ids, segments):
    distinct, places = tf.unique(ids)
    terms = tf.gather(grad, segments) * weights
    return tf.math.unsorted_segment_sum(terms, places, tf.shape(distinct)[0])


def beside_a_layer_norm(x, other):
    centred = x - tf.reduce_mean(x, -1, keepdims=True)
    mean_square, residue = (
        tf.reduce_mean(each, -1, keepdims=True) for each in (tf.square(centred), centred)
    )
    scale = tf.math.rsqrt(tf.maximum(mean_square - tf.square(residue), 0.0) + 1e-3)
    sums = tf.reduce_sum(other * centred * scale, [0, 1]), tf.reduce_sum(other, [0, 1])
    return centred * (scale * normal(2, 4)) + normal(3, 4), sums


def through_a_layer_norm(x, other):
    with tf.GradientTape() as tape:
        tape.watch(x)
        out = keras.ops.layer_normalization(x, normal(2, 4), normal(3, 4), [2], 1e-3) * other
    return out, tape.gradient(out, x)


def beside_an_interaction(x, edges):
    messages = tf.add_n([tf.matmul(edges, x), tf.matmul(edges, x, transpose_a=True)])
    return messages, tf.matmul(x, x, transpose_b=True)


def through_an_interaction(x, other):
    with tf.GradientTape() as tape:
        tape.watch(x)
        out = tf.matmul(x, x, transpose_b=True) * other
    return out, tape.gradient(out, x)


# The shapes that each is traced with. None stands for any size, which is then 0, 1 or 3.
LOOKUP = [(3, 4), (None, 1), (None,), (None,)]
SHAPES = {
    weighted_lookup: LOOKUP,
    like_its_gradient: LOOKUP,
    beside_a_layer_norm: [(None, None, 4), (None, None, None)],
    through_a_layer_norm: [(None, None, 4), (None, None, None)],
    beside_an_interaction: [(None, 3, None), (None, None, None)],
    through_an_interaction: [(None, 3, None), (None, None, None)],
}


def outcomes(function):
    """For every choice of the unknown sizes. Vectors hold ids."""
    shapes = SHAPES[function]
    specs = [tf.TensorSpec(shape, "int64" if len(shape) == 1 else "float32") for shape in shapes]
    graph = tf.function(function, specs, autograph=False)
    choices = [
        itertools.product(*([size] if size else [0, 1, shapes[0][-1] or 3, 3] for size in shape))
        for shape in shapes
    ]
    return {
        case: outcome(graph, *(np.arange(*s) // 2 if len(s) == 1 else normal(0, *s) for s in case))
        for case in sorted(set(itertools.product(*choices)))
        if sum(shape.count(4) for shape in case) <= 2
    }


@pytest.mark.parametrize("function", SHAPES, ids=lambda function: function.__name__)
def test_every_broadcast_that_stock_takes(stock, function):
    with Report() as report:
        found = outcomes(function)
    assert report.fired
    taken = {case: out for case, out in stock(outcomes, function).items() if type(out) is list}
    assert len(taken) > 3
    assert not {case: found[case] for case in taken if isinstance(found[case], Refusal)}
    for case, expected in taken.items():
        assert_same_outcome(found[case], expected)


def one_segment_for_all():
    specs = [tf.TensorSpec(shape) for shape in LOOKUP[:2]]
    specs += [tf.TensorSpec(shape, "int64") for shape in ([None], None)]
    graph = tf.function(like_its_gradient, specs, autograph=False)
    return graph(normal(0, 3, 4), normal(1, 3, 1), [2, 0, 2], 2)


def many_dimensions():
    table = tf.Variable(normal(0, 3, 2, 2))

    @functools.partial(tf.function, autograph=False)
    def run(ids):
        return tf.sin(tf.gather(table.read_value(), ids)) + 1

    return run(tf.ones([1] * 15, tf.int32))


def wide_rows():
    table = tf.Variable(tf.zeros([1, 2**24 + 1]))

    @functools.partial(tf.function, autograph=False)
    def run(values, ids, rate):
        table.scatter_sub(tf.IndexedSlices(values * rate, ids))

    run(tf.ones_like(table), tf.constant([0]), tf.constant(0.5))
    return table[0, -2:]


@pytest.mark.parametrize("function", [one_segment_for_all, many_dimensions, wide_rows])
def test_what_our_kernels_do_not_take_is_left_alone(stock, function):
    report = compare(stock, function)
    assert report.why_not
    assert not report.fired
