"""PyG's layers on a SparseTensor reach our kernels, and agree with their edge_index route."""

import pytest
import torch
from torch.nn import Linear
from torch.testing import assert_close
from torch_geometric import nn

from tests.torch.takeover.operators import operators_called, served_by
from torch_sparse import SparseTensor

NODES, WIDTH = 24, 8

LAYERS = {
    "APPNP": lambda: nn.APPNP(K=2, alpha=0.2),
    "ARMAConv": lambda: nn.ARMAConv(WIDTH, 4, num_stacks=2, num_layers=2),
    "ClusterGCNConv": lambda: nn.ClusterGCNConv(WIDTH, 4),
    "EGConv": lambda: nn.EGConv(WIDTH, 8, aggregators=["symnorm", "mean", "max", "min"]),
    "GatedGraphConv": lambda: nn.GatedGraphConv(WIDTH, num_layers=2),
    "GCNConv": lambda: nn.GCNConv(WIDTH, 4),
    "GCNConv cached": lambda: nn.GCNConv(WIDTH, 4, cached=True),
    "GINConv": lambda: nn.GINConv(Linear(WIDTH, 4)),
    "GraphConv": lambda: nn.GraphConv(WIDTH, 4),
    "GraphConv min": lambda: nn.GraphConv(WIDTH, 4, aggr="min"),
    "GraphSAGE": lambda: nn.GraphSAGE(WIDTH, 4, num_layers=2),
    "LGConv": lambda: nn.LGConv(),
    "MFConv": lambda: nn.MFConv(WIDTH, 4),
    "MixHopConv": lambda: nn.MixHopConv(WIDTH, 4),
    "SAGEConv": lambda: nn.SAGEConv(WIDTH, 4),
    "SAGEConv max": lambda: nn.SAGEConv(WIDTH, 4, aggr="max"),
    "SGConv": lambda: nn.SGConv(WIDTH, 4, K=2),
    "SimpleConv": lambda: nn.SimpleConv("mean", combine_root="self_loop"),
    "SSGConv": lambda: nn.SSGConv(WIDTH, 4, alpha=0.1, K=2),
    "TAGConv": lambda: nn.TAGConv(WIDTH, 4),
    "WLConvContinuous": lambda: nn.WLConvContinuous(),
}
# These compute a message per edge, so they use the SparseTensor but no SpMM.
PER_EDGE_LAYERS = {
    "EdgeConv": lambda: nn.EdgeConv(Linear(2 * WIDTH, 4)),
    "GATConv": lambda: nn.GATConv(WIDTH, 4, heads=2),
    "GATv2Conv": lambda: nn.GATv2Conv(WIDTH, 4),
    "TransformerConv": lambda: nn.TransformerConv(WIDTH, 4),
}
COMMON = ["GCNConv", "GINConv", "SAGEConv", "SAGEConv max"]


@pytest.fixture
def edge_index():
    """A directed graph without loops, in which node 0 has no neighbours."""
    torch.manual_seed(0)
    edges = (torch.rand(NODES, NODES) < 0.2).fill_diagonal_(False)
    edges[:, 0] = False
    return edges.nonzero().t()


@pytest.fixture
def x(edge_index):
    return torch.randn(NODES, WIDTH, requires_grad=True)


def adjacency(edge_index, weight=None):
    return SparseTensor.from_edge_index(edge_index, weight, (NODES, NODES)).t()


def output_and_gradients(layer, x, *graph, leaves=()):
    out = layer(x, *graph)
    inputs = [x, *leaves, *layer.parameters()]
    return out, torch.autograd.grad(out.sin().sum(), inputs, materialize_grads=True)


def on_our_kernels(*arguments, **options):
    with operators_called() as names:
        result = output_and_gradients(*arguments, **options)
    assert served_by(names) == {"sparsel"}
    return result


def assert_agree(actual, expected):
    assert_close(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", LAYERS)
def test_eager(name, x, edge_index):
    layer = LAYERS[name]()
    actual = on_our_kernels(layer, x, adjacency(edge_index))
    assert_agree(actual, output_and_gradients(layer, x, edge_index))


@pytest.mark.parametrize("name", PER_EDGE_LAYERS)
def test_per_edge_layers(name, x, edge_index):
    layer = PER_EDGE_LAYERS[name]()
    actual = output_and_gradients(layer, x, adjacency(edge_index))
    assert_agree(actual, output_and_gradients(layer, x, edge_index))


@pytest.mark.parametrize("name", ["APPNP", "GCNConv", "GraphConv", "TAGConv"])
def test_learned_edge_weights(name, x, edge_index):
    layer = LAYERS[name]()
    weight = torch.rand(edge_index.size(1)).add(0.5).requires_grad_()
    actual = on_our_kernels(layer, x, adjacency(edge_index, weight), leaves=[weight])
    assert_agree(actual, output_and_gradients(layer, x, edge_index, weight, leaves=[weight]))


def test_relations(x, edge_index):
    layer = nn.RGCNConv(WIDTH, 4, num_relations=3)
    relation = torch.randint(3, (edge_index.size(1),))
    actual = on_our_kernels(layer, x, adjacency(edge_index, relation))
    assert_agree(actual, output_and_gradients(layer, x, edge_index, relation))


def test_bipartite(x, edge_index):
    class ToFirstNodes(nn.SAGEConv):
        def forward(self, x, graph):
            return super().forward((x, x[:10]), graph)

    layer = ToFirstNodes(WIDTH, 4)
    actual = on_our_kernels(layer, x, adjacency(edge_index)[:10])
    assert_agree(actual, output_and_gradients(layer, x, edge_index[:, edge_index[1] < 10]))


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("name", ["GCNConv", "GINConv", "SAGEConv"])
def test_bfloat16(name, autocast, x, edge_index):
    layer = LAYERS[name]()
    expected_out, expected_gradients = output_and_gradients(layer, x, edge_index)
    if not autocast:
        layer, x = layer.bfloat16(), x.bfloat16()
    with torch.autocast("cpu", enabled=autocast):
        out, gradients = on_our_kernels(layer, x, adjacency(edge_index))
        assert out.dtype == layer(x, edge_index).dtype
    for actual, expected in zip(
        [out, *gradients], [expected_out, *expected_gradients], strict=True
    ):
        assert (actual.float() - expected).norm() < 0.03 * expected.norm()


@pytest.mark.parametrize("name", [*COMMON, "APPNP", "GraphConv"])
def test_torchscript(name, x, edge_index):
    layer = LAYERS[name]()
    expected = output_and_gradients(layer, x, edge_index)
    scripted = torch.jit.script(layer)
    for _ in range(3):  # The executor optimises the graph after its first runs.
        assert_agree(on_our_kernels(scripted, x, adjacency(edge_index)), expected)
    assert_agree(output_and_gradients(scripted, x, edge_index), expected)


@pytest.mark.parametrize(
    ("name", "backend"), [*((name, "aot_eager") for name in COMMON), ("SAGEConv", "inductor")]
)
def test_compile_without_a_graph_break(name, backend, x, edge_index):
    torch.compiler.reset()
    layer = LAYERS[name]()
    compiled = torch.compile(layer, fullgraph=True, backend=backend)
    expected = output_and_gradients(layer, x, edge_index)
    assert_agree(output_and_gradients(compiled, x, adjacency(edge_index)), expected)
    # Again, now that the operators called while tracing cannot be mistaken for real ones.
    assert_agree(on_our_kernels(compiled, x, adjacency(edge_index)), expected)


def operators_of_two_steps(width, x, edge_index):
    layer, adj_t = nn.GCNConv(x.size(1), width, cached=True).to(x.dtype), adjacency(edge_index)
    steps = []
    for _ in range(2):
        with operators_called() as names:
            output_and_gradients(layer, x, adj_t)
        steps.append(set(names))
    return steps


def test_a_narrow_layer_never_transposes(x, edge_index):
    for names in operators_of_two_steps(16, x, edge_index):
        assert "sparsel::spmm_grads" in names
        assert not {name for name in names if "transpose" in name and "sparsel" in name}


def test_second_step_sorts_nothing(x, edge_index):
    steps = operators_of_two_steps(64, x, edge_index)
    sorting = {name for name in steps[0] if name.startswith("sparsel::transpose")}
    assert sorting
    assert {"sparsel::spmm", "sparsel::fingerprint"} <= steps[1]
    assert not steps[1] & {*sorting, "aten::sort"}
