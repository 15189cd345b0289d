"""The rewrites `gather` and `lookup`."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tensorflow.cpu.rewriting import compare, normal, traced

ROWS = 20


def gathers(ids, shape=(ROWS, 5), dtype="float32", use="twice"):
    table = tf.Variable(tf.cast(normal(0, *shape) * 9, dtype))

    def run(ids):
        whole = table.read_value()
        first = tf.gather(whole, ids, axis=1 if use == "columns" else 0)
        table.assign(table * 2)
        if use == "after the write":
            return first, tf.gather(whole, ids + tf.cast(table[0, 0] * 0, ids.dtype) // 1)
        return first, whole if use == "whole" else tf.gather(whole, ids // 2)

    return traced(run, ids, unknown_axes=1)(ids), table


@pytest.mark.parametrize(
    ("ids", "shape", "dtype"),
    [
        (np.array([[3, 0], [19, 3]]), (ROWS, 5), "float32"),
        (np.array(7, np.int32), (ROWS,), "int64"),
        (np.arange(40_000) % ROWS, (ROWS, 2, 3), "bfloat16"),
        (np.zeros(0, np.int32), (ROWS, 5), "float64"),
        (np.array([1]), (ROWS, 0), "float32"),
        (np.array([1, ROWS]), (ROWS, 5), "float32"),
        (np.array([-1]), (ROWS, 5), "float32"),
    ],
)
def test_gathers_see_the_variable_before_the_write(stock, ids, shape, dtype):
    assert compare(stock, gathers, ids, shape, dtype, tolerance=0).fired == {"gather": 1}


@pytest.mark.parametrize(
    ("use", "dtype", "why"),
    [
        ("whole", "float32", "needed elsewhere"),
        ("columns", "float32", "whole rows"),
        ("after the write", "float32", "must run between"),
        ("twice", "complex64", "dtype"),
    ],
)
@pytest.mark.filterwarnings("ignore:Casting complex")
def test_gather_holds_back(stock, use, dtype, why):
    report = compare(stock, gathers, np.array([1, 2]), (ROWS, 5), dtype, use)
    assert not report.fired
    assert why in report.why_not["gather"]


@functools.cache
def lookup_graph(combiner, is_weighted, kind="variable"):
    start = normal(0, ROWS, 13).astype("float64" if kind == "float64" else "float32")
    table = tf.Variable(start)
    look_up = (
        tf.nn.safe_embedding_lookup_sparse if kind == "safe" else tf.nn.embedding_lookup_sparse
    )

    def run(places, ids, weights):
        with tf.GradientTape() as tape:
            tape.watch(weights)
            rows = (
                table.read_value() if kind == "read" else table * 2 if kind == "tensor" else table
            )
            sparse = functools.partial(tf.SparseTensor, places, dense_shape=(9, 10**6))
            out = look_up(
                rows,
                sparse(ids),
                sparse(weights) if is_weighted else None,
                combiner=combiner,
                max_norm=1.0 if kind == "max_norm" else None,
            )
            loss = tf.sin(out)
        if kind == "forward":
            return out
        wanted = [*tape.watched_variables(), *([weights] if kind == "trained weights" else [])]
        return out, tape.gradient(loss, wanted)

    specs = [([None, 2], "int64"), ([None], "int64"), ([None], "float32")]
    return tf.function(run, [tf.TensorSpec(*spec) for spec in specs], autograph=False)


def lookup(entries, *setting):
    """`entries` are pairs of a segment and an id."""
    segments, ids = np.array(entries, np.int64).reshape(-1, 2).T
    places = np.stack([segments, np.arange(len(ids))], 1)
    return lookup_graph(*setting)(places, ids, np.abs(normal(1, len(ids))) + 0.1)


ENTRIES = [(0, 3), (0, 5), (0, 3), (2, 19), (3, 0), (3, 5)]


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrtn"])
def test_lookup_and_its_gradient(stock, combiner, is_weighted):
    report = compare(stock, lookup, ENTRIES, combiner, is_weighted)
    assert (report.fired, report.why_not) == ({"lookup": 2 if is_weighted else 1}, {})

    @settings(max_examples=15, derandomize=True, deadline=None, database=None)
    @given(st.lists(st.tuples(st.integers(0, 8), st.integers(0, ROWS - 1)), max_size=40))
    def check(entries):
        compare(stock, lookup, sorted(entries, key=lambda entry: entry[0]), combiner, is_weighted)

    check()
    for bad in ([(0, ROWS)], [(0, 1), (1, -1)], [(1, 0), (0, 0), (1, 0)], [(-1, 0)]):
        with pytest.raises(tf.errors.InvalidArgumentError):
            lookup(bad, combiner, is_weighted)
        compare(stock, lookup, bad, combiner, is_weighted)


@pytest.mark.parametrize(
    ("kind", "is_weighted"),
    [("forward", False), ("read", False), ("read", True), ("tensor", True), ("safe", True)],
)
def test_other_forms_of_lookup(stock, kind, is_weighted):
    report = compare(stock, lookup, ENTRIES, "mean", is_weighted, kind)
    assert report.fired["lookup"] == (2 if is_weighted else 1)
    assert "lookup" not in report.why_not


@pytest.mark.parametrize(
    ("kind", "why"), [("trained weights", "needed elsewhere"), ("float64", "not float32")]
)
def test_lookup_holds_back(stock, kind, why):
    report = compare(stock, lookup, ENTRIES, "sum", True, kind)
    assert not report.fired
    assert why in report.why_not["lookup"]


def test_rows_that_are_clipped_are_no_plain_lookup(stock):
    assert not compare(stock, lookup, ENTRIES, "sum", False, "max_norm").fired


def scaled_entries(weight_shape, is_gradient):
    """The operators of a weighted lookup or of its gradient, with weights that are no column."""

    def run(table, weights, ids):
        distinct, places = tf.unique(ids)
        segments = tf.sort(ids)
        if is_gradient:
            terms = tf.gather(table, segments) * weights
            return tf.math.unsorted_segment_sum(terms, places, tf.shape(distinct)[0])
        terms = tf.gather(tf.gather(table, distinct), places) * weights
        return tf.math.segment_sum(terms, segments)

    arrays = normal(0, ROWS, 4), normal(1, *weight_shape), np.array([5, 0, 3, 0])
    return traced(run, *arrays, unknown_axes=2)(*arrays)


@pytest.mark.parametrize("is_gradient", [False, True])
@pytest.mark.parametrize("weight_shape", [(1, 4), (4, 4)], ids=str)
def test_weights_for_each_column_are_no_lookup(stock, weight_shape, is_gradient):
    report = compare(stock, scaled_entries, weight_shape, is_gradient)
    assert not report.fired
    assert report.why_not["lookup"]
