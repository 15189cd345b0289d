"""Unchanged TensorFlow functions, with and without the graph rewrites."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness.cases import Case, Group, Work
from benchmarks.harness.selection import Selection
from benchmarks.inputs.arrays import popular_ids, uniform
from benchmarks.suites.tensorflow.contenders import FASTEST, WITH_AND_WITHOUT_XLA, case, graph_call

_LOOKUP = Group("embedding_lookup_sparse", (FASTEST,))
_GRADIENT = Group("embedding_lookup_sparse and its gradient", (FASTEST,))
_LAYER_NORM = Group("Keras LayerNormalization and its gradient", WITH_AND_WITHOUT_XLA)


def cases(selection: Selection) -> Iterator[Case]:
    rows, width, batch, bag = (100, 8, 16, 3) if selection.quick else (500_000, 64, 2048, 20)
    data = f"{rows:,} x {width}, {batch:,} bags of {bag}"
    for group, operation in ((_LOOKUP, "lookup"), (_GRADIENT, "lookup and gradient")):
        for kind in ("sum", "mean", "weighted sum"):
            lookup = partial(_lookup, rows, width, batch, bag, kind, group is _GRADIENT)
            yield case(group, operation, data, lookup, kind)
    for shape in [(batch, width)] if selection.quick else [(2048, 64), (2048, 256), (8192, 512)]:
        size = " x ".join(map(str, shape))
        yield case(_LAYER_NORM, "LayerNormalization", size, partial(_layer_norm, shape))


def _lookup(
    rows: int, width: int, batch: int, bag: int, kind: str, has_gradient: bool, jit_compile: bool
) -> Work:
    import tensorflow as tf

    table = tf.Variable(uniform(rows, width))

    def run(places: Any, ids: Any, weights: Any, grad: Any) -> Any:
        sparse = partial(tf.SparseTensor, places, dense_shape=(batch, bag))
        with tf.GradientTape() as tape:
            out = tf.nn.embedding_lookup_sparse(
                table,
                sparse(ids),
                sparse(weights) if kind.startswith("weighted") else None,
                combiner=kind.split()[-1],
            )
        if not has_gradient:
            return out
        slices = tape.gradient(out, table, grad)
        return out, slices.indices, slices.values

    count = batch * bag
    arrays = (popular_ids(count, rows), uniform(count), uniform(batch, width))
    return graph_call(run, jit_compile, np.argwhere(np.ones((batch, bag))), *arrays)


def _layer_norm(shape: tuple[int, int], jit_compile: bool) -> Work:
    import keras
    import tensorflow as tf

    layer = keras.layers.LayerNormalization()
    layer.build(shape)

    def run(x: Any, grad: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x)
        return y, tape.gradient(y, [x, *tape.watched_variables()], grad)

    x = uniform(*shape)
    return graph_call(run, jit_compile, x, x + uniform(*shape, seed=1))
