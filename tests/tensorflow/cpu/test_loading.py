"""Switching the plugin on: late, twice, by `sparsel run`, and where it cannot work."""

import re
import sys

import pytest
import tensorflow as tf

from sparsel._takeover.tensorflow import describe
from sparsel_tensorflow import _plugin
from tests.processes import profile_rows, run
from tests.tensorflow.cpu.comparing import served_by_us
from tests.tensorflow.cpu.saved import write

OTHER_OPTIMIZER = """
#include "tensorflow/c/experimental/grappler/grappler.h"

static void optimize(void*, const TF_Buffer*, const TF_GrapplerItem*, TF_Buffer*, TF_Status*) {}

void TF_InitGraph(TP_OptimizerRegistrationParams* params, TF_Status*) {
  params->struct_size = TP_OPTIMIZER_REGISTRATION_PARAMS_STRUCT_SIZE;
  params->optimizer_configs->struct_size = TP_OPTIMIZER_CONFIGS_STRUCT_SIZE;
  params->optimizer->struct_size = TP_OPTIMIZER_STRUCT_SIZE;
  params->device_type = "CPU";
  params->optimizer->optimize_func = optimize;
}
"""

PROLOGUE = """
import importlib, sys, tensorflow as tf
from tensorflow.python.framework.load_library import load_pluggable_device_library

def distinct():
    return len(tf.unique(tf.range(10_000) % 7).y)

def is_ours():
    sparsel_tensorflow._plugin.take_counts()
    return distinct() == 7 and ("Unique", "") in sparsel_tensorflow._plugin.take_counts()
"""


@pytest.fixture(scope="module")
def other_optimizer(tmp_path_factory):
    path = tmp_path_factory.mktemp("plugin") / "libother.so"
    include = f"-I{tf.sysconfig.get_include()}"
    run("c++", "-xc++", "-shared", "-fPIC", include, "-o", path, "-", input=OTHER_OPTIMIZER)
    return path


def test_imported_late_and_again_then_another_optimizer(other_optimizer):
    program = """
distinct()
import sparsel_tensorflow
assert is_ours()
importlib.reload(sparsel_tensorflow)
for name in [name for name in sys.modules if name.startswith("sparsel_tensorflow")]:
    del sys.modules[name]
import sparsel_tensorflow
assert is_ours()
assert sparsel_tensorflow.layers.LayerNorm()(tf.ones([1, 2])).shape == (1, 2)
assert not {"torch", "sparsel"} & set(sys.modules)
load_pluggable_device_library(sys.argv[1])
"""
    result = run(sys.executable, "-c", PROLOGUE + program, other_optimizer, check=False)
    assert result.returncode == 1
    assert re.search(
        "RuntimeError: .*libother.so holds a graph optimizer.*Load that", result.stderr
    )


def test_a_late_import_changes_no_state():
    program = """
import random, numpy as np

def draws(between):
    tf.keras.utils.set_random_seed(1)
    seeded = tf.function(lambda: tf.random.normal([2], seed=3))
    nested = tf.function(lambda: tf.cond(tf.constant(True), seeded, seeded))
    rows = iter(tf.data.Dataset.range(50).shuffle(50))
    sources = [
        lambda: tf.random.uniform([2]), lambda: tf.random.uniform([2], seed=2), seeded, nested,
        lambda: next(rows), lambda: tf.keras.random.normal([2]), random.random, np.random.random,
    ]
    first = [np.array(draw()).tolist() for draw in sources]
    between()
    return first, [np.array(draw()).tolist() for draw in sources]

graph = tf.function(lambda: tf.unique(tf.range(10_000) % variable).y)
variable = tf.Variable(7)
expected = draws(lambda: None)
assert draws(lambda: (graph(), importlib.import_module("sparsel_tensorflow"))) == expected

import sparsel_tensorflow
sparsel_tensorflow._plugin.take_counts()
assert len(graph()) == 7 and ("Unique", "") in sparsel_tensorflow._plugin.take_counts()
"""
    run(sys.executable, "-c", PROLOGUE + program)


def test_beside_another_optimizer_the_kernels_still_run(other_optimizer):
    program = (
        "load_pluggable_device_library(sys.argv[1]); import sparsel_tensorflow; print(is_ours())"
    )
    result = run(sys.executable, "-c", PROLOGUE + program, other_optimizer)
    assert result.stdout == "True\n"
    assert re.search("rewrites no graphs.*uninstall that plugin", result.stderr)


def test_sparsel_run_when_it_is_keras_that_imports_tensorflow():
    program = f"""
import keras, tensorflow as tf
keras.models.load_model({str(write.PATH)!r})(tf.zeros([2, 3, 2], tf.int64))
for _ in range(3):
    tf.unique(tf.range(10_000))
try:
    tf.math.unsorted_segment_sum(tf.ones([5000, 64]), tf.range(5000), 1)
except tf.errors.InvalidArgumentError:
    pass
"""
    rows = profile_rows(
        run(sys.executable, "-m", "sparsel", "run", "--profile", "-c", program).stderr
    )
    assert rows["Unique", "sparsel", "cpu back end"] == 3
    assert rows["SparselLayerNorm", "sparsel", "cpu back end"] == 1
    assert rows["UnsortedSegmentSum", "original", "bad or unusual arguments"] == 1


def test_what_sparsel_info_says(monkeypatch, tmp_path):
    """The child that it asks finds these stand-ins first."""
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tensorflow.py").write_text(
        "import importlib.machinery, sys\n"
        "sys.meta_path.insert(0, importlib.machinery.PathFinder)  # Before an editable install.\n"
        "__version__ = '2.99.0'"
    )
    plugin = tmp_path / "sparsel_tensorflow.py"
    plugin.write_text("")
    assert describe() == {"version": "2.99.0", "plugin": "sparsel_tensorflow"}
    for problem in ("raise ImportError", "import warnings; warnings.warn"):
        plugin.write_text(f"{problem}('sparsel_tensorflow is stale (a: b): build it')")
        reason = "sparsel_tensorflow is stale (a: b)"
        assert describe() == {"version": "2.99.0", "reason": reason, "remedy": "build it"}
    plugin.write_text("import os; os._exit(3)")
    assert "status 3" in describe()["reason"]


def serves_unique():
    with served_by_us() as served:
        tf.unique(tf.range(10_000))
    return "Unique" in served


def test_sparsel_disable_leaves_the_stock_kernels(stock):
    assert serves_unique()
    assert not stock(serves_unique)


@pytest.mark.parametrize(
    ("setting", "is_off"),
    [("", False), ("gloo", False), ("tensorflow", True), ("gloo,tensorflow", True), ("tf", True)],
)
def test_sparsel_disable_takes_the_names_of_takeovers(monkeypatch, setting, is_off):
    monkeypatch.setenv("SPARSEL_DISABLE", setting)
    assert _plugin.disabled() == is_off


def test_without_sparsel_any_name_turns_it_off_and_says_so(monkeypatch, capsys):
    monkeypatch.setenv("SPARSEL_DISABLE", "gloo")
    monkeypatch.setitem(sys.modules, "sparsel._takeover.settings", None)
    assert _plugin.disabled()
    assert "is off, as SPARSEL_DISABLE is 'gloo'" in capsys.readouterr().err


def test_another_version_of_tensorflow_is_explained(monkeypatch):
    built_for = tf.__version__
    monkeypatch.setattr(tf, "__version__", "2.99.0")
    with pytest.raises(
        ImportError, match=f"this is 2.99.0: install TensorFlow {built_for}, or build"
    ):
        _plugin._load()


def test_a_library_that_does_not_load_is_explained(monkeypatch, tmp_path):
    (tmp_path / "broken.so").write_text("no library")
    monkeypatch.setattr(_plugin, "_PATH", str(tmp_path / "broken.so"))
    with pytest.raises(ImportError, match=r"does not load into this build.*: build sparsel-"):
        _plugin._load()
    monkeypatch.setattr(_plugin, "DIRECTORY", tmp_path)
    with pytest.raises(ImportError, match=r"has no library in .*: run `make build-tensorflow`"):
        _plugin._load()
