"""Trains a DLRM in plain Keras. The import of sparsel_tensorflow is the only change.

Usage: python examples/keras_dlrm.py [--rows N] [--steps N] [--optimizer NAME]

Run it with SPARSEL_DISABLE=1 to see the same losses at stock speed. The model is that of Naumov et
al. (2019). The clicks are generated: they depend on one number and on a pair of categories.
"""

import argparse
import time

import keras
import numpy as np

import sparsel_tensorflow  # noqa: F401

NUMBERS, CATEGORIES, WIDTH, BATCH = 13, 8, 32, 512


def perceptron(x: keras.KerasTensor, *sizes: int) -> keras.KerasTensor:
    for size in sizes:
        x = keras.layers.Dense(size, activation="relu")(x)
    return x


def dlrm(rows: int) -> keras.Model:
    numbers = keras.Input((NUMBERS,))
    ids = keras.Input((CATEGORIES,), dtype="int32")
    bottom = perceptron(numbers, 128, WIDTH)
    embedded = [keras.layers.Embedding(rows, WIDTH)(ids[:, at]) for at in range(CATEGORIES)]

    features = keras.ops.stack([bottom, *embedded], axis=1)
    products = keras.ops.matmul(features, keras.ops.transpose(features, (0, 2, 1)))
    lower_triangle = np.flatnonzero(np.tri(CATEGORIES + 1, k=-1))
    pairs = keras.ops.take(keras.layers.Flatten()(products), lower_triangle, axis=1)

    top = perceptron(keras.layers.Concatenate()([bottom, pairs]), 128, 64)
    return keras.Model([numbers, ids], keras.layers.Dense(1, activation="sigmoid")(top))


def clicks(count: int, rows: int) -> tuple[list[np.ndarray], np.ndarray]:
    random = np.random.default_rng(0)
    numbers = random.standard_normal((count, NUMBERS), np.float32)
    ids = (random.zipf(1.3, (count, CATEGORIES)) % rows).astype(np.int32)
    tastes = random.choice([-1, 1], rows)
    odds = numbers[:, 0] + 2 * tastes[ids[:, 0]] * tastes[ids[:, 1]]
    return [numbers, ids], (odds > random.logistic(size=count)).astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=100_000, help="in each table")
    parser.add_argument("--steps", type=int, default=50, help="in each epoch")
    parser.add_argument("--optimizer", default="adagrad", help="a name that Keras knows")
    options = parser.parse_args()

    keras.utils.set_random_seed(0)
    model = dlrm(options.rows)
    optimizer = keras.optimizers.get(options.optimizer)
    optimizer.learning_rate = 0.5 if options.optimizer in ("sgd", "adagrad") else 0.005
    model.compile(optimizer, "binary_crossentropy")
    inputs, labels = clicks(options.steps * BATCH, options.rows)
    for epoch in range(1, 4):
        start = time.perf_counter()
        history = model.fit(inputs, labels, batch_size=BATCH, shuffle=False, verbose=0).history
        step = (time.perf_counter() - start) / options.steps
        print(f"epoch {epoch}: loss {history['loss'][0]:.3f}, {step * 1e3:.1f} ms a step")


if __name__ == "__main__":
    main()
