"""Wrote layers.keras, once. That file stands for users' files: never write it again."""

from pathlib import Path

import keras
import numpy as np

from sparsel_tensorflow import layers

PATH = Path(__file__).with_name("layers.keras")
IDS = np.array([[[0, 1], [2, -1], [1, 1]], [[4, 3], [0, 0], [2, 0]]])


def build():
    ids = keras.Input((3, 2), dtype="int64")
    tables = layers.FusedEmbeddingBags(
        [(5, 4), (3, 4)], "adam", 0.1, combiner="mean", feature_tables=[0, 1, 0], name="tables"
    )
    features = layers.LayerNorm(1e-4)(keras.layers.Reshape((3, 4))(tables(ids)))
    return keras.Model(
        ids, layers.FusedDense(2, "tanh")(layers.TensorInteraction("lower")(features))
    )


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    model = build()
    model.compile("sgd", "mse")
    model.train_on_batch(IDS, np.zeros((2, 2)))
    model.save(PATH)
    print(model(IDS).numpy().tolist())
    model.train_on_batch(IDS, np.zeros((2, 2)))
    print(model(IDS).numpy().tolist())
