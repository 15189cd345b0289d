"""PyG's layers under torch.compile."""

import pytest
import torch
from torch.testing import assert_close
from torch_geometric import utils

from tests.torch.pyg import layers
from tests.torch.pyg.layers import NODES, WIDTH
from tests.torch.pyg.sides import ours, pygs, random_edges, with_gradients
from tests.torch.takeover.operators import largest_allocation


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True), ours():
        yield


def prepared(name, edges):
    torch.manual_seed(0)
    layer = layers.build(name)
    _, kwargs = layers.arguments(name, layer, edges)
    return layer, kwargs, [*kwargs.values(), *layer.parameters()]


@pytest.mark.parametrize("name", ["GCNConv", "GATv2Conv"])
def test_a_whole_graph_is_fused_and_right_for_edges_of_any_number(name):
    layer, kwargs, leaves = prepared(name, 6000)
    compiled = torch.compile(layer, fullgraph=True, dynamic=True)
    for edges in (6000, 5000):
        kwargs["edge_index"] = random_edges(NODES, NODES, edges)
        with pygs():
            expected = with_gradients(layer(**kwargs), leaves)
        assert_close(with_gradients(compiled(**kwargs), leaves), expected)
    largest = largest_allocation(lambda: with_gradients(compiled(**kwargs), leaves))
    assert largest < 5000 * WIDTH * 8 / 2


@pytest.mark.parametrize(
    "name", ["GCNConv", "SAGEConv with max", "GINEConv", "GATConv", "TransformerConv", "RGCNConv"]
)
def test_no_graph_break_is_added(name):
    def graphs(side):
        layer, kwargs, leaves = prepared(name, 120)
        captured = []
        torch.compiler.reset()
        with side(), torch._dynamo.config.patch(capture_dynamic_output_shape_ops=False):
            compiled = torch.compile(
                layer, backend=lambda graph, _: captured.append(graph) or graph
            )
            return with_gradients(compiled(**kwargs), leaves), len(captured)

    (expected, allowed), (actual, count) = graphs(pygs), graphs(ours)
    assert_close(actual, expected)
    assert count <= allowed


def gated_without_gradient(x_i, x_j):
    with torch.no_grad():
        gate = torch.sigmoid(x_i * x_j)
    return gate * x_j


def clamped_behind_torchs_back(x_i, x_j):
    messages = x_i + x_j
    messages.data.clamp_(-1, 1)
    return messages


@pytest.mark.parametrize("message", [gated_without_gradient, clamped_behind_torchs_back])
def test_steps_that_a_description_would_miss(message):
    def layer(x, edges):
        messages = message(x.index_select(0, edges[1]), x.index_select(0, edges[0]))
        return utils.scatter(messages, edges[1], 0, NODES)

    x, edges = torch.randn(NODES, WIDTH, requires_grad=True), random_edges(NODES, NODES, 120)
    with pygs():
        expected = with_gradients(layer(x, edges), [x])
    assert_close(with_gradients(torch.compile(layer)(x, edges), [x]), expected)
