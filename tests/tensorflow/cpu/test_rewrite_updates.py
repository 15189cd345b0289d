"""Keras's optimizers on an Embedding: the rewrites `row_update`, `table_update` and `gather`."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tensorflow.cpu.rewriting import Report, compare, normal

ROWS, WIDTH = 30, 11
REWRITES = {
    "SGD": "row_update",
    "Adagrad": "row_update",
    "Adam": "table_update",
    "RMSprop": "table_update",
}


def optimizer_of(name, options):
    if options.get("learning_rate") == "schedule":
        decay = keras.optimizers.schedules.ExponentialDecay(0.1, 1, 0.5)
        options = {**options, "learning_rate": decay}
    return getattr(keras.optimizers, name)(**{"learning_rate": 0.05, **options})


def fit(name, options, layout="plain", samples=24, steps_per_execution=1):
    """The weights and the optimizer's state after an epoch in which ids repeat."""
    regularizer = "l2" if layout == "regularized" else None
    table = keras.layers.Embedding(ROWS, WIDTH, embeddings_regularizer=regularizer)
    ids = keras.Input((4,), dtype="int64")
    rows = table(ids)
    if layout == "shared":
        rows = rows * table(ids[:, ::-1] // 2)
    if layout == "summed":
        rows = rows + keras.layers.Embedding(ROWS, WIDTH)(ids)
    model = keras.Model(ids, keras.layers.Dense(1)(keras.layers.Flatten()(rows)))
    model.set_weights([normal(at, *weight.shape) for at, weight in enumerate(model.weights)])
    model.compile(optimizer_of(name, options), "mse", steps_per_execution=steps_per_execution)
    data = np.random.default_rng(0).integers(-5, 20, (samples, 4))
    model.fit(data, normal(1, samples, 1), batch_size=8, shuffle=False, verbose=0)
    return [variable.value for variable in (*model.weights, *model.optimizer.variables)]


@pytest.mark.parametrize(
    ("name", "options", "setting"),
    [
        ("SGD", {"learning_rate": "schedule", "clipvalue": 0.5}, {"layout": "shared"}),
        ("SGD", {"weight_decay": 0.1, "use_ema": True}, {"steps_per_execution": 2}),
        ("Adagrad", {}, {"layout": "summed", "samples": 21}),
        ("Adagrad", {"clipnorm": 1.0}, {"steps_per_execution": 2}),
        ("Adam", {"learning_rate": "schedule"}, {"layout": "shared", "samples": 21}),
        ("Adam", {"weight_decay": 0.1}, {"layout": "summed", "steps_per_execution": 2}),
        ("RMSprop", {"rho": 0.5, "clipvalue": 0.5}, {"samples": 21}),
    ],
    ids=str,
)
def test_fit_reaches_the_same_weights(stock, name, options, setting):
    report = compare(stock, functools.partial(fit, name, options, **setting))
    tables = 2 if setting.get("layout") == "summed" else 1
    assert not report.why_not
    assert report.fired[REWRITES[name]] >= tables
    assert report.fired["gather"] >= tables


def fit_with_loss_scaling():
    model = keras.Sequential(
        [keras.Input((4,), dtype="int64"), keras.layers.Embedding(ROWS, WIDTH, mask_zero=True)]
    )
    model.add(keras.layers.GlobalAveragePooling1D())
    model.set_weights([normal(0, ROWS, WIDTH)])
    model.compile(keras.optimizers.LossScaleOptimizer(keras.optimizers.Adam(0.05)), "mse")
    data = np.random.default_rng(0).integers(1, ROWS, (21, 4))
    model.fit(data, normal(1, 21, WIDTH), batch_size=8, shuffle=False, verbose=0)
    return [variable.value for variable in model.weights]


def test_an_update_under_the_condition_of_loss_scaling(stock):
    report = compare(stock, fit_with_loss_scaling)
    assert not report.why_not
    assert report.fired["table_update"]


def test_a_regularizer_makes_the_gradient_dense(stock):
    report = compare(stock, fit, "Adam", {}, "regularized")
    assert set(report.fired) == {"gather"}
    assert "made dense" in report.why_not["table_update"]


class Stepper:
    """One table under one optimizer, traced once for any number of slices."""

    def __init__(self, name, options=(), shape=(ROWS, WIDTH), dtype="float32", id_dtype="int32"):
        self.table = tf.Variable(normal(0, *shape).astype(dtype))
        self.optimizer = optimizer_of(name, dict(options))
        self.optimizer.build([self.table])
        self.variables = [self.table, *(variable.value for variable in self.optimizer.variables)]
        self.start = [variable.numpy() for variable in self.variables]
        specs = [tf.TensorSpec([None], id_dtype), tf.TensorSpec([None, *shape[1:]], dtype)]
        self.step = tf.function(self._step, input_signature=specs, autograph=False)

    def _step(self, ids, values):
        slices = tf.IndexedSlices(values, ids, tf.shape(self.table))
        self.optimizer.apply([slices], [self.table])

    def run(self, batches):
        for variable, start in zip(self.variables, self.start, strict=True):
            variable.assign(start)
        for seed, ids in enumerate(batches):
            values = normal(seed, len(ids), *self.table.shape[1:])
            self.step(ids, tf.cast(values, self.table.dtype))
        return self.variables


stepper = functools.cache(Stepper)


def steps(batches, *arguments):
    return stepper(*arguments).run(batches)


@pytest.mark.parametrize("shape", [(ROWS, 1), (ROWS, 67)], ids=str)
@pytest.mark.parametrize("name", REWRITES)
def test_any_slices_give_the_same_state(stock, name, shape):
    setting = (name, (), shape, "float32", "int64" if shape[1] == 1 else "int32")
    crowded = np.random.default_rng(0).zipf(1.5, 5000) % ROWS
    report = compare(stock, steps, [crowded, []], *setting, tolerance=1e-4)
    assert report.fired == {REWRITES[name]: 1}

    @settings(max_examples=15, derandomize=True, deadline=None, database=None)
    @given(st.lists(st.lists(st.integers(0, ROWS - 1), max_size=40), min_size=1, max_size=3))
    def check(batches):
        compare(stock, steps, batches, *setting)

    check()


def test_adagrad_adds_the_square_of_each_occurrence():
    options = {"learning_rate": 1.0, "initial_accumulator_value": 0.0}
    table = Stepper("Adagrad", options, (2, 1))
    table.table.assign([[0.0], [0.0]])
    with Report() as report:
        table.step([0, 0], [[1.0], [2.0]])
    assert report.fired == {"row_update": 1}
    np.testing.assert_allclose(table.table, [[-3 / 5**0.5], [0]], rtol=1e-6)


@pytest.mark.parametrize("bad", [ROWS, -1, -(2**31)])
@pytest.mark.parametrize("name", REWRITES)
def test_a_bad_id_changes_nothing(stock, name, bad):
    setting = (name, (), (ROWS, 67), "float32", "int32")
    compare(stock, steps, [[1, 2, bad, 3]], *setting)
    if name == "Adam" and bad < 0:
        return  # Its dense gradient leaves such a slice out, with and without sparsel.
    table = stepper(*setting)
    with pytest.raises(tf.errors.InvalidArgumentError, match=rf"ids\[2\] is {bad}, outside"):
        table.run([[1, 2, bad, 3]])
    for variable, start in zip(table.variables, table.start, strict=True):
        if variable.shape.rank == 2:
            np.testing.assert_array_equal(variable, start)


@pytest.mark.parametrize(
    ("setting", "why"),
    [
        (("SGD", (("momentum", 0.9),)), "made dense"),
        (("Adam", (("amsgrad", True),)), "made dense"),
        (("RMSprop", (("momentum", 0.9),)), "made dense"),
        (("RMSprop", (("centered", True),)), "made dense"),
        (("Nadam",), "made dense"),
        (("Adagrad", (("epsilon", 0.0),)), "neither"),
        (("Adagrad", (), (ROWS, 2, 3)), "neither"),
        (("Adam", (), (ROWS, WIDTH), "float64"), "not float32"),
        (("SGD", (), (ROWS, WIDTH), "float64"), "not float32"),
    ],
    ids=str,
)
def test_other_updates_are_left_alone(stock, setting, why):
    report = compare(stock, steps, [[1, 2, 2, 7], [2, 9]], *setting)
    assert not report.fired
    assert any(why in reasons for reasons in report.why_not.values())


def test_an_earlier_read_keeps_its_value():
    table = Stepper("Adam")
    before = table.table.read_value()
    table.step([3], np.ones((1, WIDTH), np.float32))
    np.testing.assert_array_equal(before, table.start[0])
    assert (table.table.numpy() != table.start[0]).any()
