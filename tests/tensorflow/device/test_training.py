"""Keras programs that know nothing of the device, against the same ones on the CPU."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from sparsel_tensorflow import _plugin
from tests.tensorflow.cpu.rewriting import Report
from tests.tensorflow.device import models
from tests.tensorflow.device.optimizing import collected_graphs, passes

pytestmark = pytest.mark.usefixtures("soft_placement")

OPTIMIZERS = {
    name: kind
    for name, kind in vars(keras.optimizers).items()
    if isinstance(kind, type) and issubclass(kind, keras.optimizers.Optimizer)
}
del OPTIMIZERS["Optimizer"]
OPTIMIZERS |= {
    "LossScaleOptimizer": lambda: keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD()),
    "MultiOptimizer": lambda: keras.optimizers.MultiOptimizer(
        keras.optimizers.OptimizerMap(keras.optimizers.SGD(), {".*kernel": keras.optimizers.Lion()})
    ),
    "SGD with options": lambda: keras.optimizers.SGD(
        keras.optimizers.schedules.CosineDecay(0.1, 5),
        momentum=0.9,
        nesterov=True,
        global_clipnorm=0.1,
        use_ema=True,
    ),
    "Adam with options": lambda: keras.optimizers.Adam(
        amsgrad=True, clipnorm=0.1, gradient_accumulation_steps=2
    ),
    "RMSprop with options": lambda: keras.optimizers.RMSprop(
        momentum=0.5, centered=True, clipvalue=0.05
    ),
}
# Only their integer forms have kernels that work on the host.
INTEGER_OPS = {
    "BitwiseAnd",
    "Cast",
    "FloorDiv",
    "FloorMod",
    "Prod",
    "SelectV2",
    "StridedSlice",
    "TensorScatterUpdate",
}


def trained(make_model, make_optimizer, epochs=1, **options):
    model, loss, x, y = make_model()
    model.compile(make_optimizer(), loss, **options)
    history = model.fit(x, y, batch_size=models.BATCH, epochs=epochs, shuffle=False, verbose=0)
    return model, history.history


def assert_follows_the_cpu(*arguments, **options):
    _plugin.take_counts()
    model, history = trained(*arguments, **options)
    assert {op for op, why in _plugin.take_counts() if why} <= INTEGER_OPS
    with tf.device("/CPU:0"):
        reference, expected = trained(*arguments, **options)
    assert model.jit_compile is False
    assert all(each.value.device.endswith("SPARSEL:0") for each in model.weights)
    assert all(each.value.device.endswith("CPU:0") for each in reference.weights)
    for name, values in expected.items():
        np.testing.assert_allclose(history[name], values, rtol=1e-4)
    for found, wanted in zip(model.get_weights(), reference.get_weights(), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-5)
    return history


def is_product_on_the_device(node):
    return "MatMul" in node.op and "SPARSEL" in node.device


def has_floats(node):
    dtypes = [dtype for attr in node.attr.values() for dtype in (attr.type, *attr.list.type)]
    return any(dtype and tf.as_dtype(dtype).is_floating for dtype in dtypes)


@pytest.mark.parametrize("make_model", [models.dlrm, models.mlp])
def test_fit_follows_the_cpu_with_all_floating_point_work_on_the_device(make_model):
    with collected_graphs() as functions:
        history = assert_follows_the_cpu(
            make_model, lambda: keras.optimizers.RMSprop(0.01), epochs=4, metrics=["accuracy"]
        )
    assert history["loss"][-1] < 0.9 * history["loss"][0]

    graphs = [[node for part in each.partition_graphs for node in part.node] for each in functions]
    steps = [nodes for nodes in graphs if any(map(is_product_on_the_device, nodes))]
    assert any(node.op == "_SparselApplyGradient" for node in steps[0])
    for nodes in steps:
        on_the_host = [node for node in nodes if "CPU" in node.device and has_floats(node)]
        assert {node.op for node in on_the_host} == {"_Arg", "_Send"}  # The batch comes from there.


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 0.01), ("bfloat16", 0.05)])
@pytest.mark.parametrize("make_model", [models.dlrm, models.mlp])
def test_fit_with_mixed_precision_and_a_scaled_loss(make_model, dtype, tolerance):
    def optimizer():
        return keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.1), initial_scale=2.0**10)

    with passes(mixed_precision=dtype), Report() as report:
        model, history = trained(make_model, optimizer, epochs=3)
    with tf.device("/CPU:0"):
        _, expected = trained(make_model, optimizer, epochs=3)
    assert report.fired["mixed_precision"]
    assert {each.dtype for each in model.weights} == {"float32"}
    assert model.optimizer.inner_optimizer.iterations == 3 * models.STEPS
    np.testing.assert_allclose(history["loss"], expected["loss"], rtol=tolerance)
    assert history["loss"] != expected["loss"]


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_each_optimizer(name):
    assert_follows_the_cpu(models.table, OPTIMIZERS[name])


def test_a_bad_id_in_fit_changes_no_weight_and_training_goes_on():
    model, loss, ids, y = models.table()
    model.compile("adam", loss)
    before = model.get_weights()
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"is {models.ROWS}, outside"):
        model.fit(np.full_like(ids, models.ROWS), y, verbose=0)
    np.testing.assert_equal(model.get_weights(), before)
    model.fit(ids, y, verbose=0)
    assert not np.array_equal(model.get_weights()[0], before[0])
