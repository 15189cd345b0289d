"""FusedEmbeddingBags under Keras's optimizers, against Embedding or a value worked out by hand."""

import gc
import itertools
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras.optimizers import SGD, AdamW, LossScaleOptimizer

from sparsel_tensorflow.layers import FusedEmbeddingBags
from tests.tensorflow.cpu.comparing import assert_close, floats

ROW = tf.constant([[1]])
EAGER_AND_GRAPH = pytest.mark.parametrize("run", [lambda f: f, tf.function], ids=["eager", "graph"])


def ones(rule="sgd", **options):
    layer = FusedEmbeddingBags([(3, 2)], rule, 0.1, **options)
    layer.set_table(0, np.ones((3, 2)))
    return layer


def gradients(layer, scale=lambda loss: loss, ids=ROW):
    with tf.GradientTape() as tape:
        loss = scale(tf.reduce_sum(tf.cast(layer(ids), tf.float32)))
    return tape.gradient(loss, layer.trainable_variables)


def step(layer, optimizer, factor=1.0):
    grads = gradients(layer, lambda loss: optimizer.scale_loss(factor * loss))
    optimizer.apply_gradients(zip(grads, layer.trainable_variables, strict=True))


def assert_row(layer, value, steps):
    assert_close(layer.table(0), [[1, 1], [value, value], [1, 1]])
    assert layer._step.numpy() == steps


@pytest.mark.parametrize(
    ("optimizer", "factor", "value"),
    [
        (lambda: LossScaleOptimizer(SGD()), 1.0, 0.9),
        (lambda: SGD(loss_scale_factor=1024), 1.0, 0.9),
        (lambda: SGD(clipnorm=1), 1000.0, 1 - 0.1 * 0.5**0.5),
        (lambda: SGD(global_clipnorm=1), 1000.0, 1 - 0.1 * 0.5**0.5),
        (lambda: SGD(global_clipnorm=1), 0.0, 1),
        (lambda: SGD(clipvalue=0.5), 1000.0, 0.95),
        (lambda: AdamW(0.5, 0.5, use_ema=True, ema_overwrite_frequency=1), 1.0, 0.9),
    ],
    ids=["scaler", "fixed scale", "norm", "global norm", "zero norm", "value", "decay and EMA"],
)
def test_the_optimizer_prepares_the_gradient_and_the_layer_steps(optimizer, factor, value):
    layer, optimizer = ones(), optimizer()
    step(layer, optimizer, factor)
    optimizer.finalize_variable_values(layer.trainable_variables)
    assert_row(layer, value, steps=1)
    assert all(each.shape == () for each in optimizer.variables)


@EAGER_AND_GRAPH
def test_a_float16_step_that_the_scaler_skips_changes_nothing(run):
    layer = ones("adam", dtype="mixed_float16")
    optimizer = LossScaleOptimizer(SGD(), initial_scale=2.0**16)
    train = run(lambda: step(layer, optimizer))
    train()
    assert_row(layer, 1, steps=0)
    assert not layer._exp_avg.numpy().any()
    train()
    assert_row(layer, 0.9, steps=1)


@pytest.mark.parametrize(("weight", "at_padding", "steps"), [(1.0, np.nan, 1), (np.inf, 0, 0)])
def test_the_scaler_goes_by_what_reaches_a_row(weight, at_padding, steps):
    layer = ones()
    with tf.GradientTape() as tape:
        out = layer(tf.constant([[1], [-1]]), tf.constant([[weight], [1]]))
    grads = tape.gradient(out, layer.trainable_variables, tf.constant([[4.0, 4], [at_padding, 0]]))
    LossScaleOptimizer(SGD(), 4.0).apply(grads, layer.trainable_variables)
    assert_row(layer, 1 - 0.1 * steps, steps)


@EAGER_AND_GRAPH
def test_four_micro_batches_make_one_adagrad_step(run):
    layer, optimizer = ones("adagrad"), SGD(gradient_accumulation_steps=4)
    train = run(lambda: step(layer, optimizer))
    for value, steps in [(1, 0)] * 3 + [(0.9, 1)] * 4 + [(0.9 - 0.1 * 0.5**0.5, 2)]:
        train()
        assert_row(layer, value, steps)


@pytest.mark.parametrize(
    ("edit", "value"),
    [
        (lambda g: tf.clip_by_global_norm([g], 1.0)[0][0], 1 - 0.1 * 0.5**0.5),
        (lambda g: tf.clip_by_value(g, 0, 0.25), 0.975),
        (lambda g: tf.add_n([g, g]), 0.8),
        (tf.function(lambda g: -g), 1.1),
        (lambda g: tf.zeros(()), 1),
    ],
)
def test_a_program_may_edit_the_gradient(edit, value):
    layer, optimizer = ones(), SGD()
    optimizer.build([each.value for each in layer.trainable_variables])
    optimizer.apply([edit(*gradients(layer))])
    assert_row(layer, value, steps=1)


def test_the_gradient_has_each_row_that_was_read_once_and_no_other():
    layer = FusedEmbeddingBags([(1000, 1), (4, 2)], combiner="mean")
    ids, before = tf.constant([[[7, 7, 9, 9], [3, -1, -1, -1]]]), layer.table(1)
    (grad,) = tf.function(gradients)(layer, ids=ids)
    assert grad.dense_shape.numpy().tolist() == [1004, 2]
    rows = dict(zip(grad.indices.numpy(), grad.values.numpy().tolist(), strict=True))
    assert rows == {7: [0.5, 0], 9: [0.5, 0], 1003: [1, 1]}
    assert gradients(layer, ids=ids[:0])[0].values.shape == (0, 2)
    SGD().apply([grad], layer.trainable_variables)
    assert_close(before - layer.table(1), [[0, 0]] * 3 + [[0.01, 0.01]])


def test_a_tape_around_a_function_and_a_step_inside_a_loop():
    layer, optimizer = ones(), SGD()
    look_up = tf.function(layer)
    with tf.GradientTape() as tape:
        out = look_up(ROW) + look_up(ROW)
    optimizer.apply(tape.gradient(out, layer.trainable_variables), layer.trainable_variables)
    assert_row(layer, 0.8, steps=1)

    @tf.function
    def loop():
        for _ in tf.range(3):
            step(layer, optimizer)

    loop()
    assert_row(layer, 0.5, steps=4)


@EAGER_AND_GRAPH
def test_a_saliency_map_trains_nothing_then_or_later(run):
    layer, weights = ones(), tf.Variable([[3.0]])

    def saliency():
        with tf.GradientTape() as tape:
            out = layer(ROW, weights, training=False)
        return tape.gradient(out, [weights, *layer.trainable_variables])[0]

    assert_close(run(saliency)(), [[2]])
    assert_row(layer, 1, steps=0)
    step(layer, SGD())
    assert_row(layer, 0.9, steps=1)


@EAGER_AND_GRAPH
def test_two_recomputed_blocks_see_the_rows_as_they_were_read(run):
    layer, optimizer, x = ones(), SGD(), tf.ones((1, 2))
    block = tf.recompute_grad(lambda x: x * layer(ROW))

    def train():
        with tf.GradientTape() as tape:
            tape.watch(x)
            out = block(block(x))
        of_input, own = tape.gradient(out, [x, layer.trainable_variables])
        optimizer.apply(own, layer.trainable_variables)
        return of_input

    assert_close(run(train)(), [[1, 1]])
    assert_row(layer, 0.8, steps=1)


@pytest.mark.parametrize("freeze", [lambda layer: layer, lambda layer: layer.trainable_weights[0]])
def test_frozen_tables_stay_while_the_rest_trains(freeze):
    layer, dense = ones(), keras.layers.Dense(1, kernel_initializer="ones")
    model = keras.Sequential([keras.Input((1,), dtype="int32"), layer, dense])
    freeze(layer).trainable = False
    step(model, SGD(0.5))
    assert_close(dense.kernel, [[0.5], [0.5]])
    assert_row(layer, 1, steps=0)


@EAGER_AND_GRAPH
def test_four_threads_lose_no_step(run):
    layer, optimizer = ones(), SGD()
    train = run(lambda: step(layer, optimizer, 0.01))
    train()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: train(), range(39)))
    assert_row(layer, 0.96, steps=40)


def test_an_interrupt_leaves_all_of_a_step_or_none():
    layer, optimizer = ones(), SGD()
    step(layer, optimizer)
    grads, outcomes = gradients(layer), set()

    def interrupt_at(place):
        places = itertools.count()

        def trace(frame, event, _):
            if not frame.f_code.co_filename.endswith("layers/_update.py"):
                return None
            # Python takes no signal between the last line of a `with` and its exit.
            if event != "line" and next(places) == place:
                raise KeyboardInterrupt
            return trace

        return trace

    for place in itertools.count():
        before, tracer = int(layer._step.numpy()), sys.gettrace()
        sys.settrace(interrupt_at(place))
        try:
            optimizer.apply(grads, layer.trainable_variables)
        except KeyboardInterrupt:
            steps = int(layer._step.numpy())
            outcomes.add(steps - before)
            assert_row(layer, 1 - 0.1 * steps, steps)
        else:
            break
        finally:
            sys.settrace(tracer)
    assert outcomes == {0, 1}


SIZES = [(6, 3), (5, 3), (4, 2)]


def twins(policy):
    """Two models with the same weights, each of which reads its tables twice."""
    random, models = np.random.default_rng(0), []
    starts, kernel = [floats(random, size) for size in SIZES], floats(random, (8, 1))
    fused = FusedEmbeddingBags(SIZES, "sgd", 0.1, dtype=policy)
    plain = [keras.layers.Embedding(*size, dtype="float32") for size in SIZES]
    for at, (table, start) in enumerate(zip(plain, starts, strict=True)):
        fused.set_table(at, start)
        table.build()
        table.set_weights([start])

    def stock(ids):
        bags = [keras.ops.sum(table(ids[:, at]), 1) for at, table in enumerate(plain)]
        return keras.layers.Concatenate(dtype=policy)(bags)

    for look_up in (fused, stock):
        ids = [keras.Input((3, 2), dtype="int32") for _ in range(2)]
        dense = keras.layers.Dense(1, use_bias=False, dtype=policy)
        models.append(keras.Model(ids, dense(look_up(ids[0]) * look_up(ids[1]))))
        dense.set_weights([kernel])
    return models, fused, plain


@pytest.mark.parametrize(
    ("policy", "clipping"),
    [("float32", "clipnorm"), ("float32", "clipvalue"), ("mixed_float16", "global_clipnorm")],
)
def test_training_gives_the_weights_of_embeddings(policy, clipping):
    """Accumulating also makes Keras sum a row's gradients before it clips them."""
    models, fused, plain = twins(policy)
    random, before = np.random.default_rng(1), fused.table(2)
    ids, labels = list(random.integers(0, 4, (2, 8, 3, 2), np.int32)), floats(random, (8, 1))
    for model in models:
        optimizer = SGD(0.1, gradient_accumulation_steps=2, **{clipping: 0.5})
        is_half = policy == "mixed_float16"
        optimizer = LossScaleOptimizer(optimizer, 8.0) if is_half else optimizer
        model.compile(optimizer, "mse")
        if is_half and model is models[0]:
            model.fit(ids, labels, batch_size=2, shuffle=False, verbose=0)
            continue
        for at in range(0, 8, 2):  # The same steps, with no time spent on tracing.
            batch = [each[at : at + 2] for each in ids], labels[at : at + 2]
            model.train_step(tf.nest.map_structure(tf.constant, batch))
    assert fused._step.numpy() == 2
    assert np.abs(fused.table(2) - before).max() > 0.01
    for at, table in enumerate(plain):
        assert_close(fused.table(at), table.embeddings)
    assert_close(*(model.layers[-1].kernel for model in models))


def test_a_step_that_is_refused_changes_no_table():
    layer = FusedEmbeddingBags(SIZES, "adam")
    (own,), optimizer, other = layer.trainable_variables, SGD(), keras.Variable([0.0, 0.0])
    (grad,), before = gradients(layer, ids=tf.constant([[1, 1, 1]])), layer.get_weights()
    outside, zeros = tf.IndexedSlices(tf.ones((2, 3)), tf.constant([0, 15])), tf.zeros(2)
    for grads, error, message in [
        ([grad, tf.ones(3)], (ValueError, tf.errors.InvalidArgumentError), "shape"),
        ([outside, zeros], tf.errors.InvalidArgumentError, r"indices must be in \[0, 15\)"),
        ([tf.ones((3, 3)), zeros], ValueError, r"must have shape \(15, 3\)"),
        ([tf.ones(()), zeros], tf.errors.InvalidArgumentError, "only stands for its tables"),
    ]:
        with pytest.raises(error, match=message):
            optimizer.apply(grads, [own, other])
    np.testing.assert_equal(layer.get_weights(), before)


def test_gradients_that_would_be_wrong_are_refused():
    layer, weights = ones(), tf.Variable([[1.0]])
    with pytest.raises(ValueError, match="leave it out of any penalty"):
        gradients(layer, lambda loss: loss + tf.nn.l2_loss(layer.trainable_variables[0]))

    with tf.GradientTape() as tape:
        out = layer(ROW, weights)
    step(layer, SGD())
    with pytest.raises(tf.errors.InvalidArgumentError, match="taken a step since this lookup"):
        tape.gradient(out, weights)

    given = tf.ones((1, 1))
    with tf.GradientTape() as outer:
        with tf.GradientTape() as tape:
            tape.watch(given)
            out = layer(ROW, given)
        of_weights = tape.gradient(out, given)
    with pytest.raises(LookupError, match="SparselEmbeddingBagsWeightsGrad"):
        outer.gradient(of_weights, layer.trainable_variables)


@pytest.mark.parametrize(
    "look_up",
    [
        lambda layer, ids: tf.map_fn(layer, ids[None], fn_output_signature=tf.float32),
        lambda layer, ids: tf.cond(ids[0, 0] > 0, lambda: layer(ids), lambda: tf.zeros((1, 2))),
    ],
)
def test_a_gradient_out_of_a_loop_or_a_branch_is_refused(look_up):
    layer = ones()

    @tf.function(autograph=False)
    def train(ids):
        with tf.GradientTape() as tape:
            out = look_up(layer, ids)
        return tape.gradient(out, layer.trainable_variables)

    with pytest.raises(ValueError, match=r"cannot leave a tf\.while_loop or a tf\.cond"):
        train(ROW)


@pytest.mark.parametrize(
    "then",
    [
        lambda layers: layers[0].table(0),
        lambda layers: layers[0](ROW, training=False),
        lambda layers: layers[0].save_own_variables({}),
        lambda layers: [gradients(layers[0]) for _ in range(99)],
        lambda layers: (layers.clear(), gc.collect()),
    ],
    ids=["read", "evaluate", "save", "go on", "end"],
)
def test_tables_that_reach_no_optimizer_say_so(then, request):
    gc.freeze()  # Collecting all that earlier tests have left would take seconds.
    request.addfinalizer(gc.unfreeze)
    layers = [ones(name="forgotten")]
    gradients(layers[0])
    with pytest.warns(UserWarning, match="forgotten have not learned.*update_in_backward=True"):
        then(layers)


def test_tables_that_train_or_are_exported_say_nothing(tmp_path):
    stepped, in_backward, exported = ones(), ones(update_in_backward=True), ones()
    step(stepped, SGD())
    gradients(stepped), gradients(in_backward)
    module = tf.Module()
    module.weights = [each.value for each in exported.weights]
    module.serve = tf.function(exported, input_signature=[tf.TensorSpec([None, 1], tf.int32)])
    tf.saved_model.save(module, str(tmp_path))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_row(stepped, 0.9, steps=1)
        assert_row(in_backward, 0.9, steps=1)
        assert_row(exported, 1, steps=0)
