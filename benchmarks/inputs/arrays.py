"""Inputs that are equal in every process. Numbers lie in (0, 1], so that sums do not cancel."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness.cases import Work


def uniform(*shape: int, seed: int = 0) -> np.ndarray:
    return 1 - np.random.default_rng(seed).random(shape, np.float32)


def popular_ids(count: int, rows: int, seed: int = 0) -> np.ndarray:
    """Row k is about 1/k as likely as the first, and the popular rows are scattered."""
    random = np.random.default_rng(seed)
    ranks = np.exp(random.random(count) * np.log(rows + 1)).astype(np.int64) - 1
    return random.permutation(rows)[ranks]


def graph_call(function: Callable[..., Any], jit_compile: bool, *arrays: Any) -> Work:
    """Times a `tf.function`. The arrays are its arguments, so nothing is folded into constants."""
    import tensorflow as tf

    tensors = [tf.constant(array) for array in arrays]
    traced = tf.function(function, jit_compile=jit_compile, autograph=False)
    return Work(partial(traced.get_concrete_function(*tensors), *tensors))


def kernel_call(function: Callable[..., Any], jit_compile: bool, *arrays: Any) -> Work:
    """Times one operator eagerly, since calling a graph would add 0.2 ms to each side."""
    import tensorflow as tf

    if jit_compile:
        return graph_call(function, jit_compile, *arrays)
    return Work(partial(function, *map(tf.constant, arrays)))
