"""Layers that users write, with any `message` at all."""

import copy
import gc
import pickle

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import scatter, softmax

from sparsel._ops.graph.passing import Operand
from sparsel._ops.segments.ids import Ids
from sparsel._takeover.pyg_messages.deferred import Deferred
from tests.torch.pyg.sides import (
    check_both,
    ours,
    outcome,
    pygs,
    random_edges,
    with_gradients,
)
from tests.torch.takeover.operators import largest_allocation

NODES, EDGES, HEADS, SPAN = 6, 24, 2, 3
WIDTH = HEADS * SPAN


class Layer(MessagePassing):
    def __init__(self, body, aggr="sum"):
        super().__init__(aggr, node_dim=0)
        self.body, self.kept = body, []

    def forward(self, x, edge_index, **others):
        self.others, self.x = others, x
        return self.propagate(edge_index, x=x)

    def message(self, x_i, x_j, index):
        return self.body(self, x_i, x_j, index)


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, tensor):
        ctx.save_for_backward(tensor)
        return tensor * tensor

    @staticmethod
    def backward(ctx, grad):
        return 2 * grad * ctx.saved_tensors[0]


def in_heads(a):
    return a.view(-1, HEADS, SPAN)


def without_gradient(a):
    with torch.no_grad():
        return a * 2


def kept(layer, a):
    layer.kept.append(a)
    return a


def after_write(result, written):
    with torch.no_grad():
        written.add_(1)
    return result


def through_view(a, part):
    part(a).mul_(-2)
    return a


# Each takes the layer, two earlier values and the targets, and gives another [EDGES, WIDTH].
STEPS = {
    "add": lambda s, a, b, i: a + b,
    "subtract": lambda s, a, b, i: torch.sub(a, b),
    "multiply": lambda s, a, b, i: a * b,
    "divide": lambda s, a, b, i: a / (b * b + 1),
    "numbers": lambda s, a, b, i: (1 - a) / 2 * 4 - 3,
    "numpy's numbers": lambda s, a, b, i: a / np.sqrt(4) + np.int64(1),
    "view as": lambda s, a, b, i: in_heads(a).view_as(s.others["rows"]).to(a.device),
    "negate": lambda s, a, b, i: -a,
    "square": lambda s, a, b, i: a**2,
    "weight": lambda s, a, b, i: s.others["weight"].view(-1, 1) * a,
    "mask": lambda s, a, b, i: a * (s.others["weight"] > 0).unsqueeze(1),
    "head weight": lambda s, a, b, i: (in_heads(a) * s.others["heads"][..., None]).flatten(1),
    "edge row": lambda s, a, b, i: a + s.others["rows"],
    "edge factor": lambda s, a, b, i: s.others["rows"] * a,
    "bias": lambda s, a, b, i: a + s.others["bias"],
    "one number": lambda s, a, b, i: a * s.others["bias"][0],
    "same for each head": lambda s, a, b, i: (in_heads(a) * s.others["bias"][:SPAN]).flatten(1),
    "relu": lambda s, a, b, i: a.relu(),
    "leaky": lambda s, a, b, i: functional.leaky_relu(a, 0.25),
    "dot": lambda s, a, b, i: (in_heads(a * b).sum(-1, keepdim=True) * in_heads(a)).flatten(1),
    "clone": lambda s, a, b, i: a.clone().contiguous().to(a.dtype),
    "dropout": lambda s, a, b, i: functional.dropout(a, 0.5),
    "cat": lambda s, a, b, i: torch.cat([a, b], 1)[:, SPAN : SPAN + WIDTH],
    "shuffle": lambda s, a, b, i: a[torch.randperm(EDGES)],
    "halves": lambda s, a, b, i: torch.cat([a[:9] * 2, b[9:]]),
    "select": lambda s, a, b, i: b + scatter(a[i > 2], i[i > 2], 0, NODES)[i],
    "index_add": lambda s, a, b, i: a.new_ones(NODES, WIDTH).index_add_(0, i, a)[i],
    "scatter_add": lambda s, a, b, i: s.x.scatter_add(0, i.view(-1, 1).expand(a.size()), a)[i],
    "detach": lambda s, a, b, i: a.detach() + b,
    "no_grad": lambda s, a, b, i: without_gradient(a) + b,
    "function": lambda s, a, b, i: Doubled.apply(a),
    "checkpoint": lambda s, a, b, i: checkpoint(torch.mul, a, b, use_reentrant=False),
    "keep": lambda s, a, b, i: kept(s, a),
    "keep a view": lambda s, a, b, i: kept(s, in_heads(a)).flatten(1),
    "in place": lambda s, a, b, i: a.add_(b * 1),
    "in place by an option": lambda s, a, b, i: functional.relu(a, inplace=True),
    "write to a view": lambda s, a, b, i: through_view(a, in_heads),
    "write to a slice": lambda s, a, b, i: through_view(a, lambda a: a[3:8]),
    "write to the nodes": lambda s, a, b, i: after_write(a, s.x),
    "write to the rows": lambda s, a, b, i: after_write(a + s.others["rows"], s.others["rows"]),
    "write behind its back": lambda s, a, b, i: after_write(a, s.x.data),
}
# These round, and so would decide ties differently.
SMOOTH = {
    name: lambda s, a, b, i, name=name: getattr(functional, name)(a)
    for name in ("sigmoid", "tanh", "silu", "elu", "gelu", "softplus")
} | {
    "exp": lambda s, a, b, i: torch.exp(-a * a),
    "reciprocal": lambda s, a, b, i: 3 / (a * a + 1),
    "gelu by tanh": lambda s, a, b, i: functional.gelu(a, approximate="tanh"),
    "steep softplus": lambda s, a, b, i: functional.softplus(a, 3, 5),
    "numpy's sum": lambda s, a, b, i: a.sum(axis=-1, keepdims=True) * b,
    "mean": lambda s, a, b, i: a.mean(1, keepdim=True) + b,
    "softmax": lambda s, a, b, i: softmax(a, i, num_nodes=NODES),
}


def run(steps, aggr, has_nan=False):
    def body(layer, x_i, x_j, index):
        values = [x_i, x_j]
        for name, a, b in steps:
            pair = values[-1 - a % len(values)], values[-1 - b % len(values)]
            values.append((STEPS | SMOOTH)[name](layer, *pair, index))
        return values[-1]

    shapes = {"weight": [EDGES], "heads": [EDGES, HEADS], "rows": [EDGES, WIDTH], "bias": [WIDTH]}
    leaves = {
        name: torch.randint(-2, 3, shape).double().requires_grad_()
        for name, shape in (shapes | {"x": [NODES, WIDTH]}).items()
    }
    if has_nan:
        leaves["x"].data[2, 1] = torch.nan
    layer, inputs = Layer(body, aggr), {name: leaf * 1 for name, leaf in leaves.items()}
    out = layer(inputs.pop("x"), random_edges(NODES, NODES, EDGES), **inputs)
    assert all(type(each) is torch.Tensor for each in layer.kept)
    out, grads = with_gradients(out, [*leaves.values(), *layer.kept])
    return out, grads, layer.kept


def programs(names):
    steps = st.tuples(st.sampled_from(sorted(names)), st.integers(0, 2), st.integers(0, 3))
    return st.lists(steps, max_size=5)


def check_if_pyg_takes(steps, aggr, has_nan):
    # See test_an_edge_that_is_masked_out_has_no_gradient.
    has_nan = has_nan and not any(name == "select" for name, _, _ in steps)
    try:
        with pygs():
            outcome(lambda: run(steps, aggr, has_nan))
    except RuntimeError as error:
        assert "inplace" in str(error) or "in-place" in str(error)  # noqa: PT017
    else:
        check_both(lambda: run(steps, aggr, has_nan))


@pytest.mark.parametrize("name", STEPS | SMOOTH)
def test_each_step(name):
    check_both(lambda: run([(name, 0, 1), ("weight", 0, 0)], "sum"))


@settings(max_examples=250)
@given(programs(STEPS | SMOOTH), st.sampled_from(["sum", "mean"]), st.booleans())
def test_random_messages(steps, aggr, has_nan):
    check_if_pyg_takes(steps, aggr, has_nan)


@settings(max_examples=250)
@given(programs(STEPS.keys() - {"divide"}), st.sampled_from(["min", "max"]), st.booleans())
@example([("keep", 0, 0), ("weight", 0, 0)], "max", False)
def test_random_messages_with_ties(steps, aggr, has_nan):
    check_if_pyg_takes(steps, aggr, has_nan)


def call(body, layer_class=Layer):
    layer, x = layer_class(body), torch.randn(NODES, WIDTH, requires_grad=True)
    return layer, x, layer(x, random_edges(NODES, NODES, EDGES))


@pytest.mark.parametrize(
    "look",
    [
        lambda a: a.tolist(),
        lambda a: torch.from_numpy(a.detach().numpy()),
        lambda a: pickle.loads(pickle.dumps(a.detach())),
        lambda a: copy.copy(a),
        lambda a: (a.stride(), a.is_contiguous(), a.is_leaf, len(a), a.requires_grad),
        lambda a: torch.stack(list(a)),
        lambda a: torch.einsum("ij,ij->i", a, a),
        lambda a: torch.ops.aten.mul(a, other=a),
        lambda a: torch.jit.script(torch.nn.ReLU())(a),
        lambda a: torch.vmap(torch.sin)(a),
        lambda a: torch.func.grad(lambda b: b.sin().sum())(a),
        lambda a: torch.compile(torch.sin, backend="eager")(a),
    ],
)
def test_any_look_at_a_message_finds_its_values(look):
    check_both(lambda: call(lambda s, x_i, x_j, i: s.kept.append(look(x_j)) or x_i)[0].kept)


def test_hooks_and_retained_gradients_of_messages():
    def run():
        def body(layer, x_i, x_j, index):
            result = x_j * x_i
            x_j.register_hook(lambda grad: grad.flip(0))
            return kept(layer, result)

        layer, x, out = call(body)
        layer.kept[0].retain_grad()
        out.square().sum().backward()
        return x.grad, layer.kept[0].grad

    check_both(run)


@torch.jit.script
def scripted(a: torch.Tensor) -> torch.Tensor:
    return a * a.sigmoid()


class Normalized(Layer):
    def __init__(self, body):
        super().__init__(body)
        self.norm = torch.nn.BatchNorm1d(WIDTH)


def test_a_script_reads_messages_without_asking_and_nothing_runs_twice_that_shows():
    def run():
        def body(layer, x_i, x_j, index):
            return functional.dropout(layer.norm(x_i)) + globals()["scripted"](x_j)

        layer, x, out = call(body, Normalized)
        again = layer(x, random_edges(NODES, NODES, EDGES))
        return with_gradients([out, again], [x]), list(layer.buffers())

    check_both(run)


@pytest.mark.parametrize(
    "name",
    [*list(STEPS)[: list(STEPS).index("dropout")], "select", "index_add", "scatter_add", *SMOOTH],
)
def test_these_steps_stay_deferred(name, monkeypatch):
    written = []
    settle = Deferred.settle
    monkeypatch.setattr(Deferred, "settle", lambda *given: written.append(settle(*given)))
    with ours():
        outcome(lambda: run([(name, 0, 1)], "sum"))
    assert not written


def test_a_layer_that_names_a_script_runs_once():
    def run():
        def body(layer, x_i, x_j, index):
            layer.kept.append(torch.rand(1, generator=generator))
            return scripted(x_j)

        generator = torch.Generator().manual_seed(0)
        layer, _, out = call(body)
        return out, layer.kept

    check_both(run)


def test_a_script_that_is_first_reached_in_a_later_call():
    def run():
        layer, x, first = call(lambda layer, x_i, x_j, index: x_j)
        layer.body = lambda layer, x_i, x_j, index: scripted(x_j)
        return with_gradients([first, layer(x, random_edges(NODES, NODES, EDGES))], [x])

    check_both(run)


def test_a_compiled_module_inside_an_eager_layer():
    def run():
        torch.compiler.reset()
        linear = torch.compile(torch.nn.Sequential(torch.nn.Linear(WIDTH, 2)), backend="eager")
        layer, x, first = call(lambda layer, x_i, x_j, index: linear(x_j))
        later = [layer(x, random_edges(NODES, NODES, EDGES)) for _ in range(2)]
        return with_gradients([first, later], [x])

    check_both(run)


def test_a_factor_that_torch_would_not_save_may_be_written_to():
    def run():
        weight = torch.rand(EDGES, 1, requires_grad=True)
        layer = Layer(lambda layer, x_i, x_j, index: x_j * weight, "max")
        out = layer(torch.randn(NODES, WIDTH), random_edges(NODES, NODES, EDGES))
        with torch.no_grad():
            weight.clamp_(max=0.5)
        return with_gradients(out, [weight])

    check_both(run)


def test_an_edge_that_is_masked_out_has_no_gradient():
    """PyG multiplies its NaN by a gradient of zero."""

    def body(layer, x_i, x_j, index):
        return scatter((x_j * weight)[index > 0], index[index > 0], 0, 2)[index]

    x, weight = torch.tensor([[torch.nan], [3.0]]), torch.ones(2, 1, requires_grad=True)
    with ours():
        Layer(body)(x, torch.tensor([[0, 1], [0, 1]])).sum().backward()
    assert weight.grad.tolist() == [[0.0], [3.0]]


def test_the_generated_propagate_is_pickled_by_its_name():
    """As cloudpickle does with a layer that a notebook has defined."""
    propagate = type(Layer(None)).propagate
    assert b"sparsel" not in pickle.dumps(propagate)


def test_a_kept_loss_holds_no_table_and_no_grouping():
    def body(layer, x_i, x_j, index):
        layer.kept = [(x_i * x_j).sigmoid()]
        return softmax(layer.kept[0], index) * x_j

    def alive():
        gc.collect()
        return sum(type(each) in (Ids, Operand) for each in gc.get_objects())

    before = alive()
    with ours():
        loss = call(body)[2].sum()
    loss.backward()
    assert alive() <= before
    with pytest.raises(RuntimeError, match="a second time"):
        loss.backward()


def test_a_users_layer_allocates_no_row_for_each_edge():
    def body(layer, x_i, x_j, index):
        gate = softmax((x_i * x_j).sum(-1) / 8, index, num_nodes=50)
        return torch.sigmoid(x_i - x_j) * x_j * gate.view(-1, 1)

    x, edges = torch.randn(50, 64, requires_grad=True), random_edges(50, 50, 5000)

    def two_derivatives():
        _, grads = with_gradients(Layer(body, "max")(x, edges), [x], create_graph=True)
        grads[0].square().sum().backward()

    with ours():
        assert largest_allocation(two_derivatives) <= 5000 * 8 * 4
