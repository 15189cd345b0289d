"""Runs a function on the device with some passes, and shows the graph that ran."""

import contextlib
from collections import Counter

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

import sparsel_tensorflow
from tests.tensorflow.cpu.rewriting import Report, traced
from tests.tensorflow.device.case import CPU, DEVICE


@contextlib.contextmanager
def passes(**settings):
    sparsel_tensorflow.set_device_passes(**settings)
    try:
        yield
    finally:
        sparsel_tensorflow.set_device_passes()


@contextlib.contextmanager
def collected_graphs():
    """A list that is filled on exit. Not `enable_run_metadata`, which cannot be turned off."""
    graphs = []
    context.enable_graph_collection()
    try:
        yield graphs
        graphs += context.export_run_metadata().function_graphs
    finally:
        context.disable_graph_collection()


class Run:
    """One call of `function` as a graph: its results, the nodes that ran, and the report."""

    def __init__(self, function, *arrays, unknown_axes=0, **settings):
        if not hasattr(function, "get_concrete_function"):
            function = traced(function, *arrays, unknown_axes=unknown_axes)
        with collected_graphs() as graphs, passes(**settings), Report() as self.report:
            self.results = [each.numpy() for each in tf.nest.flatten(function(*arrays))]
        graph = max((each.post_optimization_graph for each in graphs), key=lambda g: len(g.node))
        self.nodes = {node.name: node for node in graph.node}
        self.ops = Counter(node.op for node in graph.node)

    def of(self, *ops):
        return [node for node in self.nodes.values() if node.op in ops]

    def dtypes(self, *ops):
        return {tf.as_dtype(node.attr["T"].type).name for node in self.of(*ops)}

    def source(self, node):
        """The node that computes its first input."""
        return self.nodes[node.input[0].partition(":")[0]]

    def assert_matches(self, expected, tolerance=2e-5):
        """The tolerance is a share of each result's largest element."""
        for found, wanted in zip(self.results, expected, strict=True):
            assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
            found, wanted = found.astype(float), wanted.astype(float)
            limit = tolerance * np.abs(wanted).max(initial=0)
            np.testing.assert_allclose(found, wanted, rtol=0, atol=limit)

    def assert_on_device(self, *ops):
        assert all(node.device.endswith(DEVICE) for node in self.of(*ops))


def on_cpu(function, *arrays):
    """Eagerly, so that no pass has a part in it."""
    with tf.device(CPU):
        results = function(*map(tf.constant, arrays))
        return [tf.convert_to_tensor(each).numpy() for each in tf.nest.flatten(results)]


def with_gradients(function):
    """Also returns the gradient of a sum of its results for each floating input."""

    def run(*inputs):
        watched = [each for each in inputs if each.dtype.is_floating]
        with tf.GradientTape() as tape:
            tape.watch(watched)
            results = tf.nest.flatten(function(*inputs))
            loss = [tf.sin(each) for each in results]
        gradients = tape.gradient(loss, watched)
        return results, [tf.convert_to_tensor(each) for each in gradients if each is not None]

    return run
