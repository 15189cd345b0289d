"""Tables on the device: the rewrites of their lookups and updates, and our Keras layers."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from sparsel_tensorflow import layers
from tests.tensorflow.cpu.rewriting import normal, traced
from tests.tensorflow.cpu.test_rewrite_forms import weighted_lookup
from tests.tensorflow.device.case import CPU, DEVICE
from tests.tensorflow.device.optimizing import Run, on_cpu

ROWS = 12
IDS = np.array([3, 0, 3, 11, 5])


class Table:
    """A table that is read as Keras's Embedding reads it, under one of Keras's optimizers."""

    def __init__(self, optimizer):
        self.table = tf.Variable(normal(0, ROWS, 5))
        self.optimizer = keras.optimizers.get(optimizer)
        self.optimizer.build([self.table])

    def state(self):
        return [self.table, *(each.value for each in self.optimizer.variables if each.ndim == 2)]

    def update(self, ids):
        slices = tf.IndexedSlices(tf.ones([len(IDS), 5]), ids, tf.shape(self.table))
        self.optimizer.apply([slices], [self.table])

    def step(self, ids):
        with tf.GradientTape() as tape:
            rows = tf.gather(self.table.read_value(), ids)
        self.optimizer.apply([tape.gradient(rows, self.table, tf.cos(rows))], [self.table])
        return rows


@pytest.mark.parametrize(
    ("optimizer", "rewrite", "id_type"),
    [
        ("sgd", "row_update", np.int32),
        ("adagrad", "row_update", np.int64),
        ("adam", "table_update", np.int32),
        ("rmsprop", "table_update", np.int64),
    ],
)
def test_an_update_follows_the_cpu_and_a_bad_id_changes_nothing(optimizer, rewrite, id_type):
    ids, table = IDS.astype(id_type), Table(optimizer)
    step = traced(table.step, ids, unknown_axes=1)
    run = Run(step, ids)
    reads = {"scalar_reads": 1} if optimizer == "adam" else {}  # It reads its step twice.
    assert (run.report.fired, run.report.why_not) == ({"gather": 1, rewrite: 1, **reads}, {})
    run.assert_on_device("_SparselGather", "_SparselApplySlices")
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"is {ROWS}, outside"):
        step(ids + 1)
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"is {ROWS}, outside"):
        traced(table.update, ids)(ids + 1)
    with tf.device(CPU):
        reference = Table(optimizer)
    run.assert_matches(on_cpu(reference.step, ids))
    for found, wanted in zip(table.state(), reference.state(), strict=True):
        np.testing.assert_allclose(found.numpy(), wanted.numpy(), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(
    ("combiner", "is_weighted"), [("sqrtn", False), ("sum", True), ("mean", True)]
)
def test_lookup(combiner, is_weighted):
    def look_up(table, places, ids, weights):
        with tf.GradientTape() as tape:
            sparse_ids, sparse_weights = (
                tf.SparseTensor(places, each, [4, 5]) for each in (ids, weights)
            )
            out = tf.nn.embedding_lookup_sparse(
                table, sparse_ids, sparse_weights if is_weighted else None, combiner=combiner
            )
        return out, tf.convert_to_tensor(tape.gradient(out, table, tf.cos(out)))

    start = normal(0, ROWS, 5)
    arrays = np.array([[0, 0], [0, 1], [0, 2], [1, 0], [2, 0]]), IDS, np.abs(normal(1, 5))
    table = tf.Variable(start)
    function = traced(lambda *inputs: look_up(table, *inputs), *arrays, unknown_axes=1)
    run = Run(function, *arrays)
    assert (run.report.fired, run.report.why_not) == ({"lookup": 1 + is_weighted}, {})
    run.assert_on_device("_SparselVariableLookup", "_SparselLookupGrad", "Unique")
    run.assert_matches(on_cpu(lambda *inputs: look_up(tf.Variable(start), *inputs), *arrays))
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"is {ROWS}, outside"):
        function(arrays[0], IDS + 1, arrays[2])


def test_one_weight_for_all_ids():
    arrays = normal(0, ROWS, 5), normal(1, 1, 1), IDS, np.sort(IDS)
    specs = [tf.TensorSpec([None, *each.shape[1:]], each.dtype) for each in arrays]
    run = Run(tf.function(weighted_lookup, specs, autograph=False), *arrays)
    assert run.report.fired["lookup"]
    run.assert_matches(on_cpu(weighted_lookup, *arrays))


def model_of_our_layers(optimizer, in_backward=False):
    ids, weights = keras.Input((3, 2), dtype="int32"), keras.Input((3, 2))
    bags = layers.FusedEmbeddingBags(
        [(ROWS, 4)] * 3, optimizer, 0.1, combiner="mean", update_in_backward=in_backward
    )
    features = keras.layers.Reshape((3, 4))(bags(ids, keras.layers.Dense(2)(weights)))
    hidden = layers.FusedDense(6, "tanh")(layers.TensorInteraction("lower")(features))
    model = keras.Model([ids, weights], layers.FusedDense(1)(layers.LayerNorm()(hidden)))
    for at, weight in enumerate(model.trainable_weights):
        weight.assign(normal(at, *weight.shape))
    for at in range(3):
        bags.set_table(at, normal(at, ROWS, 4))
    model.compile("sgd", "mse")
    return model, bags


@pytest.mark.parametrize(("optimizer", "in_backward"), [("rowwise_adagrad", True), ("adam", False)])
def test_our_layers_train(optimizer, in_backward):
    ids = np.random.default_rng(0).integers(-1, ROWS, (8, 3, 2), np.int32)
    weights, labels = normal(1, 8, 3, 2), normal(2, 8, 1)
    with tf.device(CPU):
        reference, _ = model_of_our_layers(optimizer, in_backward)
        for _ in range(2):
            reference.train_on_batch([ids, weights], labels)
    model, bags = model_of_our_layers(optimizer, in_backward)
    for _ in range(2):
        model.train_on_batch([ids, weights], labels)
    assert bags.weights[0].value.device.endswith(DEVICE)
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"is {ROWS}"):
        model.train_on_batch([np.where(ids == 3, ROWS, ids), weights], labels)
    for found, wanted in zip(model.get_weights(), reference.get_weights(), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-4)


def test_our_tables_step_after_scaling_accumulation_and_clipping():
    bags = layers.FusedEmbeddingBags([(ROWS, 4), (ROWS, 4), (ROWS, 2)], "sgd", 0.1)
    inner = keras.optimizers.SGD(clipnorm=0.5, gradient_accumulation_steps=2)
    optimizer, before = keras.optimizers.LossScaleOptimizer(inner), [*map(bags.table, range(3))]

    @tf.function(autograph=False)
    def step(ids):
        with tf.GradientTape() as tape:
            loss = optimizer.scale_loss(tf.reduce_sum(bags(ids)))
        optimizer.apply(tape.gradient(loss, bags.trainable_variables), bags.trainable_variables)

    ids = np.random.default_rng(0).integers(-1, ROWS, (2, 4, 3, 2), np.int32)
    for batch in ids:
        step(batch)
    assert bags.weights[1].value.device.endswith(DEVICE)
    for at, (rows, width) in enumerate(bags.sizes):
        grad = np.bincount(ids[:, :, at].ravel() + 1, minlength=rows + 1)[1:, None] * np.ones(width)
        expected = before[at].numpy() - 0.1 * 0.5 * grad / np.linalg.norm(grad)
        np.testing.assert_allclose(bags.table(at), expected, atol=1e-6)
