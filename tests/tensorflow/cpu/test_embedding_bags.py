"""FusedEmbeddingBags against loops in NumPy."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from sparsel_tensorflow.layers import FusedEmbeddingBags
from sparsel_tensorflow.layers._bags import Batch
from tests.tensorflow.cpu.comparing import assert_close, floats

SIZES, FEATURE_TABLES = [(7, 3), (4, 17)], [0, 1, 0]
BAGS = [[[0, 6, 0], [], [5]], [[3], [1, 1], [-1, 2]], [[6], [2, 0], []]]  # By feature.
RATE, EPSILON = 0.5, 1e-3
BOTH_MODES = pytest.mark.parametrize("in_backward", [False, True])


def make(optimizer="sgd", **options):
    return FusedEmbeddingBags(
        SIZES, optimizer, RATE, feature_tables=FEATURE_TABLES, epsilon=EPSILON, **options
    )


def ragged(features, dtype=tf.int64):
    return [tf.ragged.constant(bags, dtype, ragged_rank=1) for bags in features]


def tables_of(layer):
    return [layer.table(at).numpy().astype(np.float64) for at in range(len(SIZES))]


def plain_lookup(tables, weights, combiner):
    pooled = []
    for bags, factors, table in zip(BAGS, weights, FEATURE_TABLES, strict=True):
        rows = tf.pad(tables[table], [[1, 0], [0, 0]])  # Id -1 reads zeros.
        sums = [
            tf.linalg.matvec(tf.gather(rows, np.int64(bag) + 1), factors[at], transpose_a=True)
            / (max(len(bag) - bag.count(-1), 1) if combiner == "mean" else 1)
            for at, bag in enumerate(bags)
        ]
        pooled.append(tf.stack(sums))
    return tf.concat(pooled, 1)


def plain_update(optimizer, table, grad, state, step, decay):
    used = np.abs(grad).sum(1, keepdims=True) > 0
    if optimizer == "adam":
        for name, beta, term in (("m", 0.9, grad), ("v", 0.999, grad**2)):
            state[name] = np.where(used, beta * state.get(name, 0) + (1 - beta) * term, 0)
        grad = state["m"] / (1 - 0.9**step) / (np.sqrt(state["v"] / (1 - 0.999**step)) + EPSILON)
    elif optimizer != "sgd":
        squares = grad**2 if optimizer == "adagrad" else (grad**2).mean(1, keepdims=True)
        state["sum"] = state.get("sum", 0) + squares
        grad = grad / (np.sqrt(state["sum"]) + EPSILON)
    return table - RATE * (grad + decay * table * used)


def step_of(layer, as_rows):
    optimizer = keras.optimizers.SGD(123.0)

    def step(ids, weights, grad):
        values = [each.values for each in weights]
        with tf.GradientTape() as tape:
            tape.watch(values)
            out = layer(ids, [each.with_values(v) for each, v in zip(weights, values, strict=True)])
        found, own = tape.gradient(out, [values, layer.trainable_variables], grad)
        if as_rows:
            own = [tf.IndexedSlices(each.values, each.indices) for each in own]
        if not layer.update_in_backward:
            optimizer.apply(own, layer.trainable_variables)
        return out, found

    return step


@pytest.mark.parametrize(
    ("optimizer", "combiner", "decay", "in_graph"),
    [
        ("sgd", "sum", 0, False),
        ("adagrad", "mean", 0, False),
        ("rowwise_adagrad", "sum", 0.1, False),
        ("adam", "mean", 0.1, True),
    ],
)
@pytest.mark.parametrize("way", ["batch", "rows", "backward"])
def test_lookups_gradients_and_updates(optimizer, combiner, decay, in_graph, way):
    random = np.random.default_rng(0)
    layer = make(
        optimizer, combiner=combiner, weight_decay=decay, update_in_backward=way == "backward"
    )
    step = step_of(layer, as_rows=way == "rows")
    step = tf.function(step, autograph=False) if in_graph and way != "rows" else step
    tables, states = tables_of(layer), [{}, {}]
    for number in (1, 2):
        weights = [ids.with_values(floats(random, ids.values.shape)) for ids in ragged(BAGS)]
        grad = floats(random, (3, 23))
        inputs = [list(map(tf.constant, tables)), [tf.cast(w.values, "float64") for w in weights]]
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            factors = [w.with_values(values) for w, values in zip(weights, inputs[1], strict=True)]
            expected = plain_lookup(inputs[0], factors, combiner)
        table_grads, weight_grads = tape.gradient(expected, inputs, tf.cast(grad, "float64"))

        out, found = step(ragged(BAGS), weights, tf.constant(grad))
        assert_close(out, expected)
        assert_close(tf.concat(found, 0), tf.concat(weight_grads, 0))
        for at, state in enumerate(states):
            tables[at] = plain_update(
                optimizer, tables[at], table_grads[at].numpy(), state, number, decay
            )
            assert_close(layer.table(at), tables[at])


def test_every_form_of_a_batch_gives_the_same():
    layer, ids = make(), np.random.default_rng(0).integers(0, 4, (5, 3, 2), np.int32)
    by_feature = [tf.constant(ids[:, feature]) for feature in range(3)]
    mixed = [by_feature[0], *map(tf.RaggedTensor.from_tensor, by_feature[1:])]
    mixed[2] = mixed[2].to_sparse()
    expected = layer(ids)
    assert_close(layer(by_feature), expected)
    assert_close(layer(mixed, np.ones(ids.shape, np.float32)), expected)
    assert_close(layer(ids[:, :, 0]) + layer([each[:, 1] for each in by_feature]), expected)
    assert layer(ids[:0]).shape == (0, 23)
    assert layer([keras.Input((2,), dtype="int32") for _ in range(3)]).shape == (None, 23)
    for batch in (5, None):
        traced = tf.function(layer).get_concrete_function(tf.TensorSpec([batch, 3], tf.int32))
        assert traced.outputs[0].shape.as_list() == [batch, 23]


def train(layer, ids, **options):
    anchor = tf.constant(1.0)
    with tf.GradientTape() as tape:
        tape.watch(anchor)
        out = layer(ids, **options) * anchor
    finish(layer, tape.gradient(out, [anchor, *layer.trainable_variables])[1:])


def finish(layer, grads):
    if not layer.update_in_backward:
        keras.optimizers.SGD().apply(grads, layer.trainable_variables)


@BOTH_MODES
def test_the_rate_is_a_variable_and_tables_may_be_set_or_frozen(in_backward):
    layer = make(update_in_backward=in_backward)
    layer.set_table(-1, np.ones((4, 17)))
    layer.learning_rate.assign(0.25)
    earlier = layer.table(1)
    train(layer, np.array([[0, 2, 0]]))
    assert layer.table(1)[:, 0].numpy().tolist() == [1, 1, 0.75, 1]
    assert tf.reduce_all(earlier == 1)

    train(layer, np.array([[0, 2, 0]]), training=False)
    layer.trainable = False
    train(layer, np.array([[0, 2, 0]]))
    # Like an Embedding, tables that an optimizer steps do not go by `training`.
    assert layer.table(1)[2, 0] == (0.75 if in_backward else 0.5)


@pytest.mark.parametrize("weights", [None, [[[2.0, 5.0]], [[1.0, 1.0]]]])
@BOTH_MODES
def test_padding_does_not_count_in_a_mean(weights, in_backward):
    layer = FusedEmbeddingBags(
        [(4, 2)], "sgd", 0.25, combiner="mean", update_in_backward=in_backward
    )
    layer.set_table(0, np.arange(8.0).reshape(4, 2))
    factor, given = (1, []) if weights is None else (2, [tf.constant(weights)])
    with tf.GradientTape() as tape:
        tape.watch(given)
        out = layer(np.array([[[3, -1]], [[-1, -1]]]), *given)
    found, own = tape.gradient(out, [given, layer.trainable_variables])
    finish(layer, own)
    assert out.numpy().tolist() == [[6 * factor, 7 * factor], [0, 0]]
    assert [each.numpy().tolist() for each in found] == [[[[13, 0]], [[0, 0]]]] * len(given)
    assert layer.table(0)[2:].numpy().tolist() == [[4, 5], [6 - factor / 4, 7 - factor / 4]]


def test_the_gradient_of_a_loop_updates_the_tables():
    layer, unrolled = (make("adam", update_in_backward=True) for _ in range(2))
    unrolled.set_weights(layer.get_weights())
    batches = tf.constant([[[0, 1, 2]], [[3, 1, 0]]])

    @tf.function(autograph=False)
    def step():
        with tf.GradientTape() as tape:
            out = tf.map_fn(layer, batches, fn_output_signature=tf.float32)
        tape.gradient(out, layer.trainable_variables)

    step()
    for ids in batches[::-1]:
        train(unrolled, ids)
    for found, wanted in zip(layer.get_weights(), unrolled.get_weights(), strict=True):
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("optimizer", ["adagrad", "rowwise_adagrad", "adam"])
def test_a_checkpoint_holds_the_state_of_the_optimizer(optimizer, tmp_path):
    layer, restored = make(optimizer), make(optimizer)
    train(layer, ragged(BAGS))
    path = tf.train.Checkpoint(layer=layer).write(str(tmp_path / "checkpoint"))
    tf.train.Checkpoint(layer=restored).read(path).assert_consumed()
    for found, wanted in zip(restored.get_weights(), layer.get_weights(), strict=True):
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize(("own", "of_model"), [("mixed_float16", None), (None, "mixed_float16")])
def test_training_with_a_scaled_loss_is_refused(own, of_model):
    keras.config.set_dtype_policy(of_model or "float32")
    try:
        layer = make(dtype=own or "float32", update_in_backward=True)
    finally:
        keras.config.set_dtype_policy("float32")
    assert layer(ragged(BAGS)).shape == (3, 23)
    with pytest.raises(ValueError, match="cannot train under mixed_float16"):
        layer(ragged(BAGS), training=True)
    layer.trainable = False
    assert layer(ragged(BAGS), training=True).shape == (3, 23)


@pytest.mark.parametrize("is_dynamic", [True, False])
def test_fit_with_an_optimizer_that_scales_the_loss_is_refused(is_dynamic):
    layer, ids = make(update_in_backward=True), keras.Input((3,), dtype="int64")
    model = keras.Model(ids, keras.layers.Dense(1)(layer(ids)))
    optimizer = keras.optimizers.SGD(loss_scale_factor=None if is_dynamic else 8)
    model.compile(
        keras.optimizers.LossScaleOptimizer(optimizer) if is_dynamic else optimizer, "mse"
    )
    batch, before = (np.zeros((2, 3), np.int64), np.ones((2, 1))), tables_of(layer)
    with pytest.raises(ValueError, match="cannot train under LossScaleOptimizer"):
        model.fit(*batch, verbose=0)
    np.testing.assert_equal(tables_of(layer), before)
    assert model.test_on_batch(*batch) > 0


def test_a_bad_id_changes_nothing():
    layer = make("adam")
    before = layer.get_weights()
    for bad in (4, -2):
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"is {bad}"):
            train(layer, np.array([[0, 0, 0], [0, bad, 0]]))
        batch = Batch(tf.constant([0, bad, 0], tf.int64), tf.range(4, dtype=tf.int64), tf.zeros(0))
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"is {bad}"):
            layer._updater.apply_batch(batch, tf.ones([1, 23]))
    for found, wanted in zip(layer.get_weights(), before, strict=True):
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: FusedEmbeddingBags([]), ValueError, "there must be a feature"),
        (lambda: FusedEmbeddingBags([(0, 2)]), ValueError, r"sizes\[0\] must be positive"),
        (lambda: FusedEmbeddingBags([(1, 2)], feature_tables=[1]), ValueError, r"read \[1\]"),
        (lambda: FusedEmbeddingBags(SIZES, feature_tables=[0]), ValueError, "read all 2 tables"),
        (
            lambda: tf.distribute.OneDeviceStrategy("CPU").run(make),
            ValueError,
            "does not work under a tf.distribute strategy",
        ),
        (lambda: make(keras.optimizers.SGD()), ValueError, "optimizer must be one of"),
        (lambda: make(combiner="max"), ValueError, "combiner must be"),
        (lambda: make(weight_decay=0.1), ValueError, "sgd has no weight decay"),
        (lambda: make(beta_1=1), ValueError, r"beta_1 must be in \[0, 1\)"),
        (lambda: make().set_table(0, np.ones((3, 7))), ValueError, r"table 0 is \(7, 3\)"),
        (lambda: make()(tf.zeros([1, 3])), TypeError, "ids must be integers"),
        (lambda: make()(np.zeros((3, 2), int)), ValueError, r"must be \[batch, 3\]"),
        (lambda: make()(ragged(BAGS[:2])), ValueError, "there are 3 features"),
        (
            lambda: make()(ragged([[[0]], [[0], [0]], [[0], [0], [0]]])),
            tf.errors.InvalidArgumentError,
            "Shapes of all inputs must match",
        ),
        (
            lambda: make()(ragged(BAGS), ragged(BAGS[::-1], tf.float32)),
            tf.errors.InvalidArgumentError,
            "weights must be shaped as ids are",
        ),
    ],
)
def test_bad_settings_and_batches_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
