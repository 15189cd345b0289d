"""Compares what a function gives with sparsel_tensorflow and under stock TensorFlow."""

import contextlib
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from sparsel_tensorflow import _plugin

FLOATS = ("float32", "float64", "float16", "bfloat16")
TOLERANCES = {"float32": 2e-5, "float64": 1e-12, "float16": 2e-3, "bfloat16": 2e-2}


class Refusal(NamedTuple):
    kind: type
    message: str


def outcome(function, *arguments):
    """The results as a list of arrays, or TensorFlow's error."""
    try:
        return [each.numpy() for each in tf.nest.flatten(function(*arguments), True)]
    except tf.errors.OpError as error:
        return Refusal(type(error), error.message)


def assert_close(actual, expected, dtype=None, terms=0, slack=1):
    """Floats may be off by the rounding of the largest expected, or of `terms` that cancel."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    tolerance = TOLERANCES.get(dtype or actual.dtype.name)
    if tolerance is None:
        return np.testing.assert_array_equal(actual, expected, strict=True)
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=terms)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=slack * tolerance * largest)


def assert_same_outcome(actual, expected, slack=1):
    if isinstance(actual, Refusal) or isinstance(expected, Refusal):
        assert actual == expected
        return
    for found, wanted in zip(actual, expected, strict=True):
        assert found.dtype == wanted.dtype
        assert_close(found, wanted, terms=1, slack=slack)


@contextlib.contextmanager
def served_by_us():
    """Yields a set, which then gets the operators that our kernels served within the block."""
    served = set()
    _plugin.take_counts()
    yield served
    served.update(op for op, why in _plugin.take_counts() if not why)


def floats(random, shape, dtype="float32"):
    return random.standard_normal(shape).astype(tf.as_dtype(dtype).as_numpy_dtype)
