"""Runs a function here and under stock TensorFlow, and tells what the graph optimizer did."""

import os
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import tensorflow as tf

from tests.tensorflow.cpu.comparing import Refusal, outcome


class _Reasons(dict):
    def __missing__(self, rewrite):
        return ""


class Report:
    """Collects the optimizer's outcomes within a `with` block."""

    def __enter__(self):
        self._file = tempfile.NamedTemporaryFile("r")
        self._setting = mock.patch.dict(os.environ, _SPARSEL_REWRITE_REPORT=self._file.name)
        self._setting.start()
        return self

    def __exit__(self, *_):
        self._setting.stop()
        with self._file as lines:
            records = {tuple(line.rstrip("\n").split("\t")) for line in lines}
        self.fired, self.why_not = Counter(), _Reasons()
        for rewrite, _, why_not in records:
            if why_not:
                self.why_not[rewrite] += why_not + "\n"
            else:
                self.fired[rewrite] += 1


def compare(stock, function, *arguments, tolerance=2e-5):
    """Both sides must give the same tensors or the same kind of error. Returns the Report."""
    with ThreadPoolExecutor(1) as pool, Report() as report:
        pending = pool.submit(stock, outcome, function, *arguments)
        actual = outcome(function, *arguments)
    expected = pending.result()
    if isinstance(actual, Refusal) or isinstance(expected, Refusal):
        assert actual[0] is expected[0] is tf.errors.InvalidArgumentError, (actual, expected)
        return report
    for found, wanted in zip(actual, expected, strict=True):
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
        limit = 0 if wanted.dtype.kind == "i" else tolerance * np.abs(wanted).max(initial=0)
        np.testing.assert_allclose(found.astype(float), wanted.astype(float), rtol=0, atol=limit)
    return report


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def traced(function, *arrays, unknown_axes=0):
    """The function as a graph for these arrays, but for any size of their first axes."""
    specs = [
        tf.TensorSpec([None] * min(unknown_axes, a.ndim) + list(a.shape[unknown_axes:]), a.dtype)
        for a in arrays
    ]
    return tf.function(function, input_signature=specs, autograph=False)
