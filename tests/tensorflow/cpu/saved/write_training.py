"""Wrote the files in training/, once, with the release whose tables updated in the backward pass.

They stand for users' files: never write them again.
"""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from sparsel_tensorflow import layers

FOLDER = Path(__file__).with_name("training")
BATCH = np.array([[[0, 1], [2, 2]], [[4, 3], [0, 1]]]), np.array([[1.0], [-1.0]])


def build(optimizer=None, **options):
    tables = layers.FusedEmbeddingBags([(5, 2), (3, 3)], "adam", 0.1, name="tables", **options)
    model = keras.Sequential([keras.Input((2, 2), dtype="int64"), tables, keras.layers.Dense(1)])
    model.compile(optimizer or keras.optimizers.Adam(0.05), "mse", run_eagerly=True)
    model.optimizer.build(model.trainable_variables)
    return model


def checkpoint(model):
    return tf.train.Checkpoint(
        tables=model.layers[0], dense=model.layers[1], optimizer=model.optimizer
    )


def state(model):
    variables = [*model.weights, *model.optimizer.variables]
    return np.concatenate([each.numpy().ravel() for each in variables])


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    model = build()
    for _ in range(2):
        model.train_on_batch(*BATCH)
    model.save(FOLDER / "model.keras")
    model.save_weights(FOLDER / "model.weights.h5")
    checkpoint(model).write(str(FOLDER / "checkpoint"))
    saved = state(model)
    model.train_on_batch(*BATCH)
    np.save(FOLDER / "saved_and_next_state.npy", [saved, state(model)])
