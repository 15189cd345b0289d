"""The two models that must train wholly on the device, small enough for the GPU emulator."""

import keras
import numpy as np

BATCH, STEPS = 16, 3
TABLES, ROWS, WIDTH = 3, 20, 8


def dlrm():
    numbers, ids = keras.Input((5,)), keras.Input((TABLES,), dtype="int32")
    bottom = keras.layers.Dense(WIDTH, "relu")(keras.layers.Dense(12, "relu")(numbers))
    embedded = [keras.layers.Embedding(ROWS, WIDTH)(ids[:, at]) for at in range(TABLES)]
    features = keras.ops.stack([bottom, *embedded], axis=1)
    products = keras.ops.matmul(features, keras.ops.transpose(features, (0, 2, 1)))
    lower_triangle = np.flatnonzero(np.tri(TABLES + 1, k=-1))
    pairs = keras.ops.take(keras.layers.Flatten()(products), lower_triangle, axis=1)
    top = keras.layers.Dense(12, "relu")(keras.layers.Concatenate()([bottom, pairs]))
    model = keras.Model([numbers, ids], keras.layers.Dense(1, "sigmoid")(top))

    random = np.random.default_rng(0)
    x = random.standard_normal((BATCH * STEPS, 5), np.float32)
    categories = random.integers(0, ROWS, (len(x), TABLES), np.int32)
    clicks = (x[:, :1] + categories[:, :1] % 2 > 0.5).astype(np.float32)
    return _seeded(model), "binary_crossentropy", [x, categories], clicks


def mlp():
    model = keras.Sequential(
        [
            keras.Input((6,)),
            keras.layers.Dense(16, use_bias=False),
            keras.layers.BatchNormalization(),
            keras.layers.ReLU(),
            keras.layers.Dense(12, "gelu"),
            keras.layers.LayerNormalization(),
            keras.layers.Dense(3, "softmax"),
        ]
    )
    x = np.random.default_rng(0).standard_normal((BATCH * STEPS, 6), np.float32)
    return _seeded(model), "sparse_categorical_crossentropy", x, x[:, :3].argmax(1)


def table():
    """The least that has both a dense and a sparse gradient."""
    layers = [keras.layers.Embedding(ROWS, 4), keras.layers.Dense(2, use_bias=False)]
    model = keras.Sequential([keras.Input((), dtype="int32"), *layers])
    random = np.random.default_rng(0)
    ids = random.integers(0, ROWS, BATCH * STEPS, np.int32)
    return _seeded(model), "mse", ids, random.standard_normal((len(ids), 2), np.float32)


def _seeded(model):
    random = np.random.default_rng(1)
    for weight in model.trainable_weights:
        weight.assign(random.uniform(-0.5, 0.5, weight.shape))
    return model
