"""PyG's layers on a plain edge_index, with and without us."""

import copy
import io
import pickle
import re

import pytest
import torch
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode
from torch_geometric import EdgeIndex, nn
from torch_geometric.explain import Explainer, GNNExplainer

from sparsel._ops.segments import ids
from tests.processes import ROOT
from tests.torch import backward_modes
from tests.torch.pyg import layers
from tests.torch.pyg.layers import NODES, WIDTH
from tests.torch.pyg.sides import (
    check_both,
    ours,
    outcome,
    random_edges,
    with_gradients,
)
from tests.torch.takeover.operators import largest_allocation, operators_called

COMMON = ["GCNConv", "SAGEConv with max", "GINEConv", "GATConv", "GATv2Conv", "TransformerConv"]


def leaves_of(layer, *given):
    tensors = [each for each in tree_leaves(given) if isinstance(each, torch.Tensor)]
    return [*tensors, *layer.parameters()]


def step(name, change=lambda layer, kwargs: None, edges=120, **options):
    layer = layers.build(name)
    args, kwargs = layers.arguments(name, layer, edges)
    leaves = leaves_of(layer, args, kwargs)
    call = change(layer, kwargs) or layer
    out = call(*args, **kwargs)
    return with_gradients(out[0] if name == "PANConv" else out, leaves, **options), leaves


@pytest.mark.parametrize("name", layers.NAMES)
def test_every_layer(name):
    check_both(lambda: step(name)[0])


def is_fused(name, edges=6000):
    """Whether no pass allocates as much as half a row for each edge."""
    layer = layers.build(name)
    args, kwargs = layers.arguments(name, layer, edges)
    leaves = leaves_of(layer, args, kwargs)
    with ours():
        largest = largest_allocation(lambda: with_gradients(layer(*args, **kwargs), leaves))
    return largest < edges * WIDTH * 8 / 2


def test_the_docs_list_the_layers_that_are_fused():
    page = (ROOT / "docs" / "pyg.md").read_text()
    listed = re.findall(r"`(\w+)`", page.partition("<!-- fused -->")[2].partition("\n\n")[0])
    assert listed == sorted((name for name in layers.CLASSES if is_fused(name)), key=str.lower)


@pytest.mark.parametrize("name", COMMON)
def test_second_derivatives(name):
    def twice():
        (_, grads), leaves = step(name, create_graph=True)
        return with_gradients([each.square() for each in grads], leaves)

    check_both(twice)


@pytest.mark.parametrize("name", COMMON)
@pytest.mark.parametrize("order", [None, "row", "col"])
def test_edge_index_class(name, order):
    def wrap(layer, kwargs):
        edges = EdgeIndex(kwargs["edge_index"], sparse_size=(NODES, NODES))
        kwargs["edge_index"] = edges.sort_by(order)[0] if order else edges

    check_both(lambda: step(name, wrap)[0])
    with ours(), operators_called() as called:
        step(name, wrap)
    assert "aten::scatter_reduce_" not in called
    assert "aten::index_add_" not in called


def frozen(edges):
    return torch.nn.Parameter(edges, requires_grad=False)


@pytest.mark.parametrize("name", COMMON)
def test_transposed_int32_and_frozen_edges(name):
    expected = check_both(lambda: step(name)[0])
    for form in (lambda edges: edges.t().contiguous().t(), torch.Tensor.int, frozen):

        def change(layer, kwargs, form=form):
            kwargs["edge_index"] = form(kwargs["edge_index"])

        with ours():
            torch.testing.assert_close(outcome(lambda: step(name, change)[0])[0], expected)


@pytest.mark.parametrize("name", COMMON[1:])
def test_bipartite_graphs(name):
    def change(layer, kwargs):
        kwargs["x"] = kwargs["x"], kwargs["x"][:7] * 2
        kwargs["edge_index"] = random_edges(NODES, 7, 120)

    check_both(lambda: step(name, change)[0])


@pytest.mark.parametrize("name", COMMON)
def test_bfloat16_autocast(name):
    def change(layer, kwargs):
        kwargs |= {key: each.float() for key, each in kwargs.items() if each.is_floating_point()}
        return torch.autocast("cpu")(layer.float())

    check_both(lambda: step(name, change)[0], rtol=0.03, atol=0.08)


@pytest.mark.parametrize("name", COMMON)
@pytest.mark.parametrize("mode", [*backward_modes.NEUTRAL_MODES, backward_modes.without_gradient])
@pytest.mark.filterwarnings("ignore:Anomaly Detection")
def test_modes_of_the_backward_pass(name, mode):
    def run():
        layer = layers.build(name)
        _, kwargs = layers.arguments(name, layer)
        x = kwargs.pop("x").detach().requires_grad_()
        mode(lambda x: (layer(x, **kwargs),), [x])
        return [each.grad for each in (x, *layer.parameters()) if each.grad is not None]

    check_both(run)


@pytest.mark.parametrize("name", COMMON)
@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_transforms_and_modes(name):
    def run():
        layer = layers.build(name)
        _, kwargs = layers.arguments(name, layer)
        x = kwargs.pop("x").detach()

        def function(x):
            return layer(x, **kwargs)[1:3, :2]

        with torch.inference_mode():
            inferred = layer(x.clone(), **{key: each.clone() for key, each in kwargs.items()})
        with FlopCounterMode(display=False):
            counted = function(x)
        batched = torch.autograd.functional.jacobian(function, x, vectorize=True)
        return inferred, counted, batched, torch.func.jacrev(function)(x)

    check_both(run)


@pytest.mark.parametrize("name", COMMON)
def test_the_input_and_the_result_may_be_written_to_before_the_backward_pass(name):
    def run():
        layer = layers.build(name)
        _, kwargs = layers.arguments(name, layer)
        leaf = kwargs["x"]
        x = leaf * 1
        if name.startswith("SAGE"):  # Its own linear layer saves x.
            out = layer.propagate(kwargs["edge_index"], x=(x, x)) + 0
        elif name == "GINEConv":
            out = layer.propagate(kwargs["edge_index"], x=(x, x), edge_attr=kwargs["edge_attr"])
        else:
            out, x = layer(**kwargs), torch.zeros(1)
        x.mul_(-2)
        return with_gradients(out.relu_(), [leaf])

    check_both(run)


def test_edges_that_are_rewritten_behind_torchs_back_are_read_again():
    def run():
        layer, x = nn.GCNConv(4, 4), torch.randn(NODES, 4)
        edges = random_edges(NODES, NODES, 120)
        first = layer(x, edges)
        edges.numpy()[0, 5] = (edges[0, 5] + 1) % NODES
        return first, layer(x, edges)

    check_both(run)


def test_weights_that_are_rewritten_behind_torchs_back_are_read_again(monkeypatch):
    def run():
        layer, x = nn.GraphConv(4, 4), torch.randn(NODES, 4, requires_grad=True)
        edges, weights, results = random_edges(NODES, NODES, 120), torch.rand(120), []
        for turn in range(7):
            weights.numpy()[5] = turn // 3
            results.append(with_gradients(layer(x, edges, weights), [x]))
        return results

    monkeypatch.setattr(ids, "_FEWEST_ARRANGED", 1)
    check_both(run)


@pytest.mark.parametrize("name", ["GCNConv", "GATConv", "RGCNConv"])
def test_edges_are_grouped_once(name):
    layer = layers.build(name)
    _, kwargs = layers.arguments(name, layer)
    with ours():
        for expected in (True, False):
            with operators_called() as called:
                with_gradients(layer(**kwargs), list(layer.parameters()))
            assert ("sparsel::group_ids" in called) == expected


def test_a_subclass_may_write_to_the_attention():
    class Damped(nn.GATConv):
        def forward(self, x, edges):
            scores = x[:, :1], x[:, 1:2]
            alpha = self.edge_updater(edges, alpha=scores, edge_attr=None, size=None)
            alpha *= 0.5
            return self.propagate(edges, x=(x[:, None], x[:, None]), alpha=alpha, size=None)

    def run():
        x = torch.randn(NODES, 4, requires_grad=True)
        return with_gradients(Damped(4, 4)(x, random_edges(NODES, NODES, 120)), [x])

    check_both(run)


@pytest.mark.parametrize("name", ["GCNConv", "GATv2Conv"])
def test_a_checkpoint_writes_no_messages(name):
    layer = layers.build(name)
    _, kwargs = layers.arguments(name, layer, 6000)

    def run():
        checkpoint(layer, **kwargs, use_reentrant=False).sum().backward()

    with ours():
        assert largest_allocation(run) < 6000 * WIDTH * 8 / 2


def test_edges_that_were_first_seen_in_inference_mode():
    def run():
        layer, x = nn.SAGEConv(2, 2), torch.randn(NODES, 2, requires_grad=True)
        edges = random_edges(NODES, NODES, 120)
        with torch.inference_mode():
            layer(x, edges)
        out, seeds = layer(x, edges), torch.randn(3, NODES, 2, requires_grad=True)
        return torch.autograd.grad(out, x, seeds, is_grads_batched=True, create_graph=True)

    check_both(run)


def test_to_hetero():
    def run():
        model = nn.to_hetero(nn.GraphSAGE(WIDTH, 8, 2), layers.METADATA).double()
        args, _ = layers.arguments("HeteroConv", model)
        return with_gradients(model(*args), leaves_of(model, args))

    check_both(run)


@pytest.mark.parametrize("model", [nn.GCN, nn.GAT])
def test_explainers(model):
    def run():
        config = {"mode": "regression", "task_level": "node", "return_type": "raw"}
        explainer = Explainer(
            model(4, 4, 2), GNNExplainer(epochs=3), "model", config, None, "object"
        )
        return explainer(torch.randn(NODES, 4), random_edges(NODES, NODES, 120), index=3).edge_mask

    check_both(run)


def test_hooks_see_ordinary_tensors_and_may_replace_them():
    def hook(layer, inputs, messages):
        assert type(messages) is type(inputs[0]["x_j"]) is torch.Tensor
        return messages.flip(0)

    check_both(lambda: step("GCNConv", lambda c, _: c.register_message_forward_hook(hook) and c)[0])


@pytest.mark.parametrize("name", ["SAGEConv", "GINConv"])
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_what_is_saved_holds_nothing_of_ours(name):
    layer = layers.build(name)
    _, kwargs = layers.arguments(name, layer)
    given = kwargs["x"].detach(), kwargs["edge_index"]
    with ours():
        expected = layer(*given)
        assert b"sparsel" not in pickle.dumps(layer)
        torch.testing.assert_close(copy.deepcopy(layer)(*given), expected)
        for saved in (torch.jit.script(layer), torch.jit.trace(layer, given)):
            torch.jit.save(saved, file := io.BytesIO())
            loaded = torch.jit.load(io.BytesIO(file.getvalue()))
            assert "sparsel::" not in str(loaded.inlined_graph)
            torch.testing.assert_close(loaded(*given), expected)


def test_an_export_holds_nothing_of_ours():
    layer, given = nn.SAGEConv(4, 4), (torch.randn(NODES, 4), random_edges(NODES, NODES, 120))
    with ours():
        for strict in (False, True):
            assert (
                "ops.sparsel"
                not in torch.export.export(layer, given, strict=strict).graph_module.code
            )


@pytest.mark.parametrize("name", [*COMMON, "SAGEConv"])
@pytest.mark.parametrize(("end", "node"), [(0, NODES), (1, NODES + 3), (0, -1), (1, -NODES - 1)])
@pytest.mark.parametrize("edges", [10, 6000, 140_000])
def test_an_edge_that_names_a_missing_node(name, end, node, edges):
    layer = layers.build(name)
    _, kwargs = layers.arguments(name, layer, edges)
    kwargs["edge_index"][:, :8] = torch.tensor([[1], [2]])
    kwargs["edge_index"][:, 3] = 1  # Some layers drop a loop.
    kwargs["edge_index"][end, 7] = node
    words = rf"Edge 7\b.* names node {node}, but there are {NODES} nodes"
    with pytest.raises((IndexError, ValueError, RuntimeError), match=words):
        layer(**kwargs)
