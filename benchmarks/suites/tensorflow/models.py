"""Models that are trained for a few steps in each call. Importing this imports no framework."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from benchmarks.harness.cases import Case, Contender, Group, Work
from benchmarks.inputs.arrays import popular_ids, uniform
from benchmarks.suites.tensorflow.contenders import Prepare, case

_SGD_RATE = 0.1
_NUMBERS = 13
_BOTTOM, _TOP = (512, 256), (512, 256)


def training_case(
    group: Group, operation: str, data: str, prepare: Prepare, more: tuple[Contender, ...] = ()
) -> Case:
    """Changes of weights are compared, and those are only some thousand times their rounding."""
    usual = case(group, operation, data, prepare)
    return replace(usual, contenders=(*usual.contenders, *more), tolerance=1e-2)


def _fitting(
    model: Any, data: tuple[Any, Any], batch: int, watched: Callable[[], np.ndarray]
) -> Work:
    """A call is one `fit`. Its time is that of the median step, leaving out the first."""
    import keras

    starts: list[float] = []
    clock = keras.callbacks.LambdaCallback(
        on_train_batch_begin=lambda *_, **__: starts.append(time.perf_counter())
    )

    def fit() -> None:
        model.fit(*data, batch_size=batch, shuffle=False, verbose=0, callbacks=[clock])

    return _timed_steps(fit, starts, watched)


def _timed_steps(
    run: Callable[[], None], starts: list[float], watched: Callable[[], np.ndarray]
) -> Work:
    """What is checked is how the first call changes the watched weights."""
    before = watched()
    return Work(
        lambda _: run(),
        fresh=starts.clear,
        comparable=lambda _: watched() - before,
        seconds=lambda: float(np.median(np.diff(starts[1:]))),
    )


def _compiled(model: Any, optimizer: Any, loss: str, jit_compile: bool) -> Any:
    import keras

    chosen = keras.optimizers.SGD(_SGD_RATE) if optimizer == "SGD" else optimizer
    model.compile(chosen, loss, jit_compile=jit_compile)
    for seed, weight in enumerate(model.weights):
        weight.assign(_initial(tuple(weight.shape), seed))
    return model


def _initial(shape: tuple[int, ...], seed: int) -> np.ndarray:
    return (uniform(*shape, seed=seed) - 0.5) * 0.1


def embedding_fit(
    rows: int, width: int, batch: int, bag: int, optimizer: str, jit_compile: bool
) -> Work:
    import keras

    steps = 5
    table = keras.layers.Embedding(rows, width)
    layers = [table, keras.layers.GlobalAveragePooling1D(), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input((bag,), dtype="int32"), *layers])
    _compiled(model, optimizer, "mse", jit_compile)
    # Stock rounds a row once for each occurrence, which in larger weights would drown the change.
    table.embeddings.assign(table.embeddings * 1e-4)
    ids = popular_ids(steps * batch * bag, rows).astype(np.int32).reshape(-1, bag)
    data = (ids, uniform(len(ids), 1))
    return _fitting(model, data, batch, lambda: table.embeddings.numpy()[np.unique(ids)])


def dense_fit(width: int, batch: int, jit_compile: bool) -> Work:
    import keras

    steps = 20
    hidden = [keras.layers.Dense(width, activation="relu") for _ in range(3)]
    model = keras.Sequential([keras.Input((width,)), *hidden, keras.layers.Dense(1)])
    _compiled(model, "SGD", "mse", jit_compile)
    data = (uniform(steps * batch, width), uniform(steps * batch, 1))
    return _fitting(model, data, batch, model.weights[-1].numpy)


def mlp_fit(width: int, batch: int, jit_compile: bool) -> Work:
    """Two blocks, each of a batch-normalized and a layer-normalized layer, under Adam."""
    import keras

    steps, classes = 12, 10
    model = keras.Sequential([keras.Input((width,))])
    for norm in (keras.layers.BatchNormalization, keras.layers.LayerNormalization) * 2:
        model.add(keras.layers.Dense(width, activation="relu"))
        model.add(norm())
    model.add(keras.layers.Dense(classes, activation="softmax"))
    # With the default epsilon, rounding decides the sign of a full step where a gradient is near 0.
    adam = keras.optimizers.Adam(epsilon=1e-3)
    _compiled(model, adam, "sparse_categorical_crossentropy", jit_compile)
    for weight in model.weights:
        if weight.name in ("gamma", "moving_variance"):
            weight.assign(weight + 1)
    x = uniform(steps * batch, width)
    return _fitting(model, (x, x[:, :classes].argmax(1)), batch, model.weights[-1].numpy)


def normalized_images(shape: tuple[int, ...], jit_compile: bool) -> Work:
    """Steps of SGD on four FusedBatchNorm with ReLU, in NHWC. Keras's layer does not emit that."""
    import tensorflow as tf

    images, targets = (tf.constant(uniform(*shape, seed=seed)) for seed in range(2))
    scales = [tf.Variable(tf.ones(shape[-1])) for _ in range(4)]
    offsets = [tf.Variable(tf.zeros(shape[-1])) for _ in scales]

    @tf.function(jit_compile=jit_compile, autograph=False)
    def step(x: Any, y: Any) -> None:
        with tf.GradientTape() as tape:
            for scale, offset in zip(scales, offsets, strict=True):
                x = tf.nn.relu(tf.compat.v1.nn.fused_batch_norm(x, scale, offset)[0])
            change = _SGD_RATE * tf.reduce_mean(tf.square(x - y))
        weights = scales + offsets
        for weight, delta in zip(weights, tape.gradient(change, weights), strict=True):
            weight.assign_sub(delta)

    starts: list[float] = []

    def run() -> None:
        for _ in range(6):
            starts.append(time.perf_counter())
            step(images, targets)
            scales[0].numpy()  # A device may only have queued the step.

    return _timed_steps(run, starts, offsets[-1].numpy)


@dataclass(frozen=True)
class Dlrm:
    rows: tuple[int, ...]
    width: int
    batch: int
    steps: int = 5

    @staticmethod
    def of_size(tables: int, rows: int, width: int, batch: int) -> "Dlrm":
        return Dlrm(tuple(round(size) for size in np.geomspace(3, rows, tables)), width, batch)

    def __str__(self) -> str:
        tables = f"{len(self.rows)} tables of {self.rows[0]} to {self.rows[-1]:,} x {self.width}"
        return f"{tables}, batch {self.batch:,}"

    def data(self) -> tuple[list[np.ndarray], np.ndarray]:
        count = self.steps * self.batch
        ids = np.stack([popular_ids(count, rows, at) for at, rows in enumerate(self.rows)], 1)
        clicks = (uniform(count, 1, seed=1) < 0.25).astype(np.float32)
        return [uniform(count, _NUMBERS), ids.astype(np.int32)], clicks

    def pairs(self) -> np.ndarray:
        return np.flatnonzero(np.tri(len(self.rows) + 1, k=-1))

    def model(self, jit_compile: bool) -> Any:
        import keras

        def perceptron(x: Any, name: str, sizes: tuple[int, ...]) -> Any:
            for at, size in enumerate(sizes):
                x = keras.layers.Dense(size, activation="relu", name=f"{name}{at}")(x)
            return x

        numbers, ids = keras.Input((_NUMBERS,)), keras.Input((len(self.rows),), dtype="int32")
        bottom = perceptron(numbers, "bottom", (*_BOTTOM, self.width))
        embedded = [
            keras.layers.Embedding(rows, self.width, name=f"table{at}")(ids[:, at])
            for at, rows in enumerate(self.rows)
        ]
        features = keras.ops.stack([bottom, *embedded], axis=1)
        products = keras.ops.matmul(features, keras.ops.transpose(features, (0, 2, 1)))
        pairs = keras.ops.take(keras.layers.Flatten()(products), self.pairs(), axis=1)
        top = perceptron(keras.layers.Concatenate()([bottom, pairs]), "top", _TOP)
        model = keras.Model([numbers, ids], keras.layers.Dense(1, "sigmoid", name="click")(top))
        return _compiled(model, "SGD", "binary_crossentropy", jit_compile)

    def fit(self, jit_compile: bool) -> Work:
        model = self.model(jit_compile)
        # Its gradient passes through everything else. A table's changes are too near its rounding.
        return _fitting(model, self.data(), self.batch, model.get_layer("bottom0").kernel.numpy)

    def hand_tuned(self, jit_compile: bool) -> Work:
        """One `tf.function` with static shapes, sparse reads, fused updates and no metrics."""
        import tensorflow as tf

        layers = {
            layer.name: [tf.Variable(weight) for weight in layer.get_weights()]
            for layer in self.model(False).layers
        }
        tables = [layers.pop(f"table{at}")[0] for at in range(len(self.rows))]
        dense = [weight for weights in layers.values() for weight in weights]

        def affine(x: Any, name: str) -> Any:
            kernel, bias = layers[name]
            return tf.nn.bias_add(tf.matmul(x, kernel), bias)

        def perceptron(x: Any, name: str, depth: int) -> Any:
            for at in range(depth):
                x = tf.nn.relu(affine(x, f"{name}{at}"))
            return x

        @tf.function(jit_compile=jit_compile, autograph=False)
        def step(numbers: Any, ids: Any, clicks: Any) -> None:
            columns = tf.unstack(ids, axis=1)
            rows = [tf.gather(table, at) for table, at in zip(tables, columns, strict=True)]
            with tf.GradientTape() as tape:
                tape.watch(rows)
                bottom = perceptron(numbers, "bottom", len(_BOTTOM) + 1)
                features = tf.stack([bottom, *rows], axis=1)
                products = tf.matmul(features, features, transpose_b=True)
                pairs = tf.gather(tf.reshape(products, [self.batch, -1]), self.pairs(), axis=1)
                top = perceptron(tf.concat([bottom, pairs], 1), "top", len(_TOP))
                losses = tf.nn.sigmoid_cross_entropy_with_logits(clicks, affine(top, "click"))
                change = _SGD_RATE * tf.reduce_mean(losses)
            dense_changes, row_changes = tape.gradient(change, [dense, rows])
            for weight, delta in zip(dense, dense_changes, strict=True):
                weight.assign_sub(delta)
            for table, at, delta in zip(tables, columns, row_changes, strict=True):
                table.scatter_sub(tf.IndexedSlices(delta, at))

        inputs, labels = self.data()
        batches = list(zip(*(tf.split(a, self.steps) for a in (*inputs, labels)), strict=True))
        starts: list[float] = []

        def run() -> None:
            for batch in batches:
                starts.append(time.perf_counter())
                step(*batch)

        return _timed_steps(run, starts, layers["bottom0"][0].numpy)


LARGE_DLRM = Dlrm.of_size(26, 500_000, 64, 2048)
