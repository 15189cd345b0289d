"""The Keras layers against stock layers, and in files."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from sparsel_tensorflow import layers
from tests.tensorflow.cpu.comparing import assert_close, floats
from tests.tensorflow.cpu.saved import write

# What the version that wrote the file gives, with the bag [2, 2] for [2, -1], whose mean it is.
SAVED_OUTPUT = [[-0.7325158, 0.5138353], [-0.9508076, 0.9981652]]
NEXT_OUTPUT = [[-0.6448001, -0.0552912], [-0.9057983, 0.9984124]]


@pytest.mark.parametrize(
    ("ours", "stock_layer"),
    [
        (layers.LayerNorm, keras.layers.LayerNormalization),
        (lambda: layers.FusedDense(3, "relu"), lambda: keras.layers.Dense(3, "relu")),
    ],
)
@pytest.mark.parametrize("shape", [(4, 6), (2, 3, 6)])
def test_a_layer_takes_the_weights_of_the_one_it_replaces(ours, stock_layer, shape):
    random = np.random.default_rng(0)
    x, ours, stock_layer = floats(random, shape), ours(), stock_layer()
    for layer in (ours, stock_layer):
        layer.build(shape)
    weights = [floats(random, each.shape) for each in stock_layer.weights]
    for layer in (ours, stock_layer):
        layer.set_weights(weights)
    assert_close(ours(x), stock_layer(x))
    counts = random.integers(0, 9, shape)
    assert_close(ours(counts), stock_layer(counts.astype(np.float32)))
    symbol = keras.Input(shape[1:])
    assert ours(symbol).shape == stock_layer(symbol).shape


@pytest.mark.parametrize(
    ("part", "expected"),
    [
        ("full", [[1, 2, 5], [2, 4, 10], [5, 10, 25]]),
        ("lower", [2, 5, 10]),
        ("lower_with_diagonal", [1, 2, 4, 5, 10, 25]),
        ("upper", [2, 5, 10]),
        ("upper_with_diagonal", [1, 2, 5, 4, 10, 25]),
    ],
)
def test_parts_of_the_interaction(part, expected):
    layer = layers.TensorInteraction(part)
    assert layer(tf.constant([[[1.0], [2.0], [5.0]]])).numpy().tolist() == [expected]
    assert layer(keras.Input((3, 1))).shape == (None, *np.shape(expected))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: layers.LayerNorm(-1), "epsilon must be"),
        (lambda: layers.LayerNorm()(keras.Input((None,))), "must know axis -1"),
        (lambda: layers.TensorInteraction("left"), "part must be one of"),
        (lambda: layers.TensorInteraction("lower")(keras.Input((None, 2))), "must know axis -2"),
        (lambda: layers.FusedDense(0), "units must be positive"),
        (lambda: layers.FusedDense(1, "rulu"), "activation function"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_the_saved_sample_opens_and_trains_on():
    model = keras.models.load_model(write.PATH)
    assert_close(model(write.IDS), SAVED_OUTPUT)
    model.train_on_batch(write.IDS, np.zeros((2, 2)))
    assert_close(model(write.IDS), NEXT_OUTPUT)


def test_fit_then_a_round_trip_through_a_file_and_a_saved_model(tmp_path):
    keras.utils.set_random_seed(1)
    model = write.build()
    model.compile("adam", "mse")
    before = model.get_layer("tables").table(1)
    losses = model.fit(write.IDS, np.zeros((2, 2)), epochs=20, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2
    assert not np.array_equal(model.get_layer("tables").table(1), before)
    assert not model.jit_compile

    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    for found, wanted in zip(loaded.get_weights(), model.get_weights(), strict=True):
        np.testing.assert_array_equal(found, wanted)
    assert loaded.get_layer("tables").get_config() == model.get_layer("tables").get_config()
    model.export(str(tmp_path / "served"), verbose=False)
    served = tf.saved_model.load(str(tmp_path / "served"))
    assert_close(served.serve(write.IDS), model(write.IDS))


def test_mixed_precision():
    policy = {"dtype": "mixed_bfloat16"}
    pooled = layers.FusedEmbeddingBags([(5, 4)], **policy)(write.IDS[:, :1])
    out = layers.FusedDense(2, **policy)(layers.LayerNorm(**policy)(pooled))
    assert pooled.dtype == out.dtype == tf.bfloat16
