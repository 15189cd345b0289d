import sys

import pytest
import tensorflow as tf
from tensorflow.python.eager import context

import sparsel_tensorflow
from tests.processes import run


def test_the_device_is_listed_and_takes_default_placement():
    assert [each.name for each in tf.config.list_logical_devices("SPARSEL")] == [
        "/device:SPARSEL:0"
    ]
    assert (tf.constant([1.0]) + 1).device.endswith("SPARSEL:0")
    assert tf.Variable(1.0).device.endswith("SPARSEL:0")


def test_it_can_be_hidden(monkeypatch):
    tf.zeros([])
    # It is too late for set_visible_devices, but a session makes its devices anew.
    cpus = tf.config.list_physical_devices("CPU")
    monkeypatch.setattr(context.context(), "_visible_device_list", cpus)
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        assert [each.device_type for each in session.list_devices()] == ["CPU"]


def test_enabling_it_again_does_nothing():
    sparsel_tensorflow.enable_device()
    assert len(tf.config.list_physical_devices("SPARSEL")) == 1
    with pytest.raises(RuntimeError, match=r"already enabled, with .* memory_limit=1073741824"):
        sparsel_tensorflow.enable_device(memory_limit=1 << 20)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"runtime": "cuda"}, ValueError, "runtime must be 'host' or 'gpu', but is 'cuda'"),
        ({"memory_limit": 0}, ValueError, "memory_limit must be a positive number of bytes"),
        ({"memory_limit": "1G"}, TypeError, "integer"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        sparsel_tensorflow.enable_device(**arguments)


def test_too_late_and_disabled(monkeypatch):
    tf.zeros([])
    monkeypatch.setattr(sparsel_tensorflow._device, "_enabled_with", None)
    with pytest.raises(RuntimeError, match=r"too late.*before making any tensor"):
        sparsel_tensorflow.enable_device()
    monkeypatch.setenv("SPARSEL_DISABLE", "1")
    sparsel_tensorflow.enable_device()


def test_a_failed_start_changes_nothing_and_the_program_ends_with_work_queued(tmp_path):
    program = f"""
import pathlib, pytest, tensorflow as tf, sparsel_tensorflow as st
from unittest import mock
assert not tf.config.list_physical_devices("SPARSEL")
directory, st._plugin.DIRECTORY = st._plugin.DIRECTORY, pathlib.Path({str(tmp_path)!r})
with pytest.raises(RuntimeError, match="has no gpu kernels: set SPARSEL_GPU"):
    st.enable_device("gpu")
st._plugin.DIRECTORY = directory
with mock.patch("sys.path", []), pytest.raises(ImportError, match="pip install scipy-openblas32"):
    st.enable_device("host")
st.enable_device("host")
with tf.Graph().as_default():  # As when a trace is the first thing that TensorFlow does.
    assert tf.config.get_soft_device_placement()
x = tf.ones([600, 600])
for _ in range(5):
    x = x @ x
print(x.device)
"""
    assert run(sys.executable, "-c", program).stdout.endswith("SPARSEL:0\n")


def test_a_forked_child_works_on_the_cpu_and_is_refused_the_device():
    program = """
import os, signal, sys, pytest, tensorflow as tf, sparsel_tensorflow
sparsel_tensorflow.enable_device("host")
x = tf.ones([600, 600])
for _ in range(5):
    y = x @ x
if child := os.fork():
    assert y[0, 0] == 600
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
signal.alarm(30)
assert (tf.constant([1.0, 2.0]) + 1).numpy().tolist() == [2, 3]
with pytest.raises(tf.errors.OpError, match="a forked child cannot use"):
    y + 1
with pytest.raises(tf.errors.OpError, match="a forked child cannot use"):
    y.numpy()
with pytest.raises(tf.errors.OpError, match="a forked child cannot use"), tf.device("SPARSEL"):
    y + y
"""
    run(sys.executable, "-c", program)
