"""What holds for all rewrites: switches, the profile, and graphs that leave the process."""

import os
import re
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tensorflow.python.util import _pywrap_util_port

from tests.processes import ROOT, run
from tests.tensorflow.cpu.rewriting import Report, compare, normal

REWRITES = {"gather", "lookup", "row_update", "table_update", "layer_norm", "interaction"}
IDS = np.array([[1, 2, 2], [7, 1, 0]])


class Everything(tf.Module):
    """Has work for each rewrite."""

    def __init__(self):
        self.tables = [tf.Variable(normal(seed, 8, 4)) for seed in range(2)]
        self.norm = keras.layers.LayerNormalization()
        self.norm.build((None, 4))
        self.optimizers = [keras.optimizers.SGD(), keras.optimizers.Adam()]
        for optimizer, table in zip(self.optimizers, self.tables, strict=True):
            optimizer.build([table])
        self.state = [v.value for part in (self.norm, *self.optimizers) for v in part.variables]

    def predict(self, ids):
        rows = tf.gather(self.tables[0].read_value(), ids)
        bags = tf.nn.embedding_lookup_sparse(self.tables[1], tf.sparse.from_dense(ids), None)
        return tf.matmul(rows, rows, transpose_b=True), self.norm(bags)

    def train(self, ids):
        with tf.GradientTape() as tape:
            loss = sum(tf.reduce_sum(tf.sin(out)) for out in self.predict(ids))
        grads = tape.gradient(loss, self.tables)
        for optimizer, grad, table in zip(self.optimizers, grads, self.tables, strict=True):
            optimizer.apply([grad], [table])
        return loss


def graph_of(method, **options):
    return tf.function(method, [tf.TensorSpec(IDS.shape, tf.int64)], autograph=False, **options)


@pytest.mark.parametrize(
    ("setting", "off"),
    [("", set()), *((name, {name}) for name in sorted(REWRITES)),
     ("gather, lookup", {"gather", "lookup"}), ("all", REWRITES)],
)  # fmt: skip
def test_each_can_be_turned_off(monkeypatch, setting, off):
    monkeypatch.setenv("SPARSEL_DISABLE_REWRITES", setting)
    with Report() as report:
        graph_of(Everything().train)(IDS)
    assert set(report.fired) == REWRITES - off


def test_a_misspelt_switch_is_named_and_the_graph_still_runs(monkeypatch, capfd):
    monkeypatch.setenv("SPARSEL_DISABLE_REWRITES", "gahter")
    with Report() as report:
        assert np.isfinite(graph_of(Everything().train)(IDS))
    assert not report.fired
    assert "SPARSEL_DISABLE_REWRITES holds 'gahter'" in capfd.readouterr().err


def train_saved(directory):
    model = tf.saved_model.load(directory)
    return model.step(IDS), model.step(IDS), list(model.tables)


def test_a_saved_model_has_stock_operators_and_is_rewritten_when_loaded(stock, tmp_path):
    model = Everything()
    model.step = graph_of(model.train)
    model.step(IDS)
    tf.saved_model.save(model, tmp_path)
    assert b"Sparsel" not in (tmp_path / "saved_model.pb").read_bytes()
    assert set(compare(stock, train_saved, str(tmp_path)).fired) == REWRITES


@pytest.mark.parametrize("device", ["/CPU:0", "/job:localhost/replica:0/task:0/device:CPU:0"])
def test_a_frozen_graph_has_stock_operators(device):
    model = Everything()

    def on_cpu(ids):
        with tf.device(device):
            rows = tf.reshape(tf.cast(ids, tf.float32), [1, 2, 3])
            return model.predict(ids), tf.sin(tf.matmul(rows, rows, transpose_b=True))

    frozen = convert_variables_to_constants_v2(graph_of(on_cpu).get_concrete_function())
    assert b"Sparsel" not in frozen.graph.as_graph_def().SerializeToString()


def test_a_frozen_graph_has_stock_operators_even_if_the_program_placed_every_node():
    @tf.function(autograph=False)
    def placed():
        with tf.device("/job:localhost/replica:0/task:0/device:CPU:0"):
            x = tf.random.normal([2, 3, 4])
            return tf.sin(tf.matmul(x, x, transpose_b=True))

    frozen = convert_variables_to_constants_v2(placed.get_concrete_function())
    assert b"Sparsel" not in frozen.graph.as_graph_def().SerializeToString()


def compiled():
    model = Everything()
    return graph_of(
        lambda ids: model.norm(tf.gather(model.tables[0] + 0, ids)[0]), jit_compile=True
    )(IDS)


def test_xla_gets_the_graph_as_it_was(stock):
    assert not compare(stock, compiled).fired


def session(feeds_table):
    with tf.Graph().as_default(), tf.compat.v1.Session() as running:
        table = tf.Variable(normal(0, 8, 4))
        ids = tf.compat.v1.placeholder(tf.int64, [None, 3])
        whole = tf.raw_ops.ReadVariableOp(resource=table.handle, dtype=tf.float32)
        out = tf.sin(tf.gather(whole, ids))
        running.run(table.initializer)
        result = running.run(out, {ids: IDS, **({whole: normal(1, 8, 4)} if feeds_table else {})})
    return tf.constant(result)


@pytest.mark.parametrize("feeds_table", [False, True])
def test_a_session_may_feed_any_tensor(stock, feeds_table):
    assert compare(stock, session, feeds_table).fired == ({} if feeds_table else {"gather": 1})


def test_the_example_learns_and_its_profile_lists_the_rewrites():
    """oneDNN changes what the optimizer is given, so this process has the other setting."""
    other = "0" if _pywrap_util_port.IsMklEnabled() else "1"
    example = [
        ROOT / "examples" / "keras_dlrm.py",
        "--rows",
        "50",
        "--steps",
        "20",
        "--optimizer",
        "adam",
    ]
    paths = os.pathsep.join([str(ROOT / "python"), *sys.path])
    environment = {"TF_ENABLE_ONEDNN_OPTS": other, "PYTHONPATH": paths}
    result = run(sys.executable, "-m", "sparsel", "run", "--profile", *example, env=environment)
    first, _, last = map(float, re.findall(r"loss (\S+),", result.stdout))
    assert last < first - 0.1
    rows = dict(re.findall(r"^(\w+) +(\d+)  rewritten \(at ", result.stderr, re.MULTILINE))
    assert rows == {"gather": "8", "table_update": "8", "interaction": "2"}
