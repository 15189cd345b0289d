"""sparsel_tensorflow's explicit operators, forward and backward, against plain Keras."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness.cases import Case, Contender, Group, Process, Work, against
from benchmarks.harness.selection import Selection
from benchmarks.inputs.arrays import popular_ids, uniform
from benchmarks.suites.tensorflow.contenders import (
    WITH_AND_WITHOUT_XLA,
    graph_call,
    kernel_call,
    ours,
    peers,
)

_LAYER_NORM = Group("layer_norm and its gradient", WITH_AND_WITHOUT_XLA)
_INTERACTION = Group("tensor_interaction and its gradient", WITH_AND_WITHOUT_XLA)
_PRODUCT = Group("fused_matmul with ReLU", WITH_AND_WITHOUT_XLA)
_IN_BACKWARD = "update_in_backward=True"
_BAGS = Group(
    "FusedEmbeddingBags, lookup and update", (*WITH_AND_WITHOUT_XLA, against(_IN_BACKWARD))
)


def cases(selection: Selection) -> Iterator[Case]:
    def shapes(*sizes: tuple[int, ...]) -> tuple[tuple[int, ...], ...]:
        return (tuple(min(size, 8) for size in sizes[0]),) if selection.quick else sizes

    for shape in shapes((2048, 64), (53248, 64), (2048, 256), (8192, 512), (2048, 4096)):
        yield _case(_LAYER_NORM, "layer_norm", shape, partial(_layer_norm, shape))
    for shape in shapes((2048, 27, 16), (2048, 27, 64), (2048, 27, 128)):
        yield _case(_INTERACTION, "interaction", shape, partial(_interaction, shape))
    for shape in shapes((256, 64, 64), (2048, 13, 512), (2048, 512, 256)):
        for mode in ("eager", "graph"):
            yield _case(_PRODUCT, mode, shape, partial(_product, shape, mode))
    for shape in shapes((8, 100_000, 64, 2048, 10)):
        for optimizer in ("sgd", "adagrad"):
            prepare = partial(_bags, shape, optimizer)
            in_backward = partial(prepare, True, False, update_in_backward=True)
            rival = Contender(_IN_BACKWARD, in_backward, process=Process.TENSORFLOW)
            yield _case(_BAGS, optimizer, shape, prepare, rival)


def _case(
    group: Group,
    operation: str,
    shape: tuple[int, ...],
    prepare: Callable[..., Work],
    *more: Contender,
) -> Case:
    """`prepare` takes whether to use our operator, then `jit_compile`."""
    others = peers(partial(prepare, False))
    contenders = (ours(partial(prepare, True)), *others, *more)
    return Case(group, operation, " x ".join(map(str, shape)), contenders, others[:1])


def _with_gradients(function: Callable[..., Any]) -> Callable[..., Any]:
    import tensorflow as tf

    def run(grad: Any, *inputs: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            out = function(*inputs)
        return out, tape.gradient(out, [*inputs, *tape.watched_variables()], grad)

    return run


def _layer_norm(shape: tuple[int, ...], is_ours: bool, jit_compile: bool) -> Work:
    import keras

    if is_ours:
        from sparsel_tensorflow.layers import LayerNorm

    layer = LayerNorm() if is_ours else keras.layers.LayerNormalization()
    layer.build(shape)
    x = uniform(*shape)
    return graph_call(_with_gradients(layer), jit_compile, x + uniform(*shape, seed=1), x)


def _interaction(shape: tuple[int, ...], is_ours: bool, jit_compile: bool) -> Work:
    import tensorflow as tf

    batch, features, _ = shape
    rows, columns = np.tril_indices(features, -1)
    pairs = rows * features + columns

    def interact(x: Any) -> Any:
        if is_ours:
            from sparsel_tensorflow import tensor_interaction

            return tensor_interaction(x, pairs)
        products = tf.matmul(x, x, transpose_b=True)
        return tf.gather(tf.reshape(products, [batch, -1]), pairs, axis=1)

    grad = uniform(batch, len(pairs), seed=1)
    return graph_call(_with_gradients(interact), jit_compile, grad, uniform(*shape))


def _product(shape: tuple[int, ...], mode: str, is_ours: bool, jit_compile: bool) -> Work:
    import tensorflow as tf

    if is_ours:
        from sparsel_tensorflow import fused_matmul

    def layer(a: Any, b: Any, bias: Any) -> Any:
        if is_ours:
            return fused_matmul(a, b, bias, "relu")
        return tf.nn.relu(tf.nn.bias_add(tf.matmul(a, b), bias))

    rows, inner, units = shape
    arrays = (uniform(rows, inner), uniform(inner, units, seed=1), uniform(units, seed=2))
    return (graph_call if mode == "graph" else kernel_call)(layer, jit_compile, *arrays)


def _bags(
    shape: tuple[int, ...],
    optimizer: str,
    is_ours: bool,
    jit_compile: bool,
    update_in_backward: bool = False,
) -> Work:
    """The peers get what a careful user would write: sparse reads and fused sparse updates."""
    import tensorflow as tf

    count, rows, width, batch, length = shape
    starts = [uniform(rows, width, seed=table) for table in range(count)]
    ids = np.stack(
        [popular_ids(batch * length, rows, seed).reshape(batch, -1) for seed in range(count)], 1
    )
    grad, rate = uniform(batch, count * width) / batch, 0.01

    if is_ours:
        import keras

        from sparsel_tensorflow.layers import FusedEmbeddingBags

        layer = FusedEmbeddingBags(
            [(rows, width)] * count, optimizer, rate, update_in_backward=update_in_backward
        )
        of_model = keras.optimizers.SGD()
        for table, start in enumerate(starts):
            layer.set_table(table, start)

        def step(ids: Any, grad: Any) -> Any:
            with tf.GradientTape() as tape:
                out = layer(ids)
            grads = tape.gradient(out, layer.trainable_variables, grad)
            if not update_in_backward:
                of_model.apply(grads, layer.trainable_variables)
            return out

        return graph_call(step, False, ids, grad)

    tables = [tf.Variable(start) for start in starts]
    sums = [tf.Variable(tf.zeros_like(start)) for start in starts if optimizer == "adagrad"]
    bags = np.repeat(np.arange(batch, dtype=np.int32), length)

    def stock_step(ids: Any, grad: Any) -> Any:
        pooled = []
        for at, (table, share) in enumerate(zip(tables, tf.split(grad, count, 1), strict=True)):
            used, places = tf.unique(tf.reshape(ids[:, at], [-1]))
            pooled.append(tf.sparse.segment_sum(tf.gather(table, used), places, bags))
            merged = tf.raw_ops.SparseSegmentSumGrad(
                grad=share, indices=places, segment_ids=bags, output_dim0=tf.size(used)
            )
            if sums:
                tf.raw_ops.ResourceSparseApplyAdagradV2(
                    var=table.handle,
                    accum=sums[at].handle,
                    lr=rate,
                    epsilon=1e-7,
                    grad=merged,
                    indices=used,
                )
            else:
                table.scatter_sub(tf.IndexedSlices(rate * merged, used))
        return tf.concat(pooled, 1)

    return graph_call(stock_step, jit_compile, ids, grad)
