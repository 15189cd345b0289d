"""Every layer of torch_geometric.nn.conv, with arguments for it."""

import inspect

import torch
from torch.nn import Linear
from torch_geometric.nn import conv

from tests.torch.pyg.sides import random_edges

NODES, WIDTH = 30, 16
TYPES = [("a", "to", "a"), ("a", "to", "b"), ("b", "to", "a")]
METADATA = ["a", "b"], TYPES


def square():
    return Linear(WIDTH, WIDTH)


# For the arguments that a constructor must have, unless OWN gives them.
USUAL = {"in_channels": WIDTH, "out_channels": WIDTH, "channels": WIDTH, "heads": 2, "K": 2}
USUAL |= {"alpha": 0.1, "num_relations": 3, "num_layers": 2, "metadata": METADATA, "dim": 3}
OWN = {
    "CGConv": lambda: {"dim": 3},
    "DNAConv": lambda: {"heads": 2},
    "DirGNNConv": lambda: {"conv": conv.GCNConv(WIDTH, WIDTH)},
    "DynamicEdgeConv": lambda: {"nn": Linear(2 * WIDTH, WIDTH), "k": 3},
    "EdgeConv": lambda: {"nn": Linear(2 * WIDTH, WIDTH)},
    "EGConv": lambda: {"aggregators": ["symnorm", "max", "std"], "num_heads": 2},
    "GINConv": lambda: {"nn": square()},
    "GINEConv": lambda: {"nn": square(), "edge_dim": 3},
    "GMMConv": lambda: {"kernel_size": 2},
    "GPSConv": lambda: {"conv": conv.GCNConv(WIDTH, WIDTH)},
    "GENConv": lambda: {"edge_dim": 3},
    "GeneralConv": lambda: {"in_edge_channels": 3, "attention": True},
    "GravNetConv": lambda: {"space_dimensions": 2, "propagate_dimensions": WIDTH, "k": 3},
    "HEATConv": lambda: dict.fromkeys(
        ["num_node_types", "num_edge_types", "edge_type_emb_dim", "edge_dim", "edge_attr_emb_dim"],
        3,
    ),
    "HeteroConv": lambda: {"convs": {each: conv.SAGEConv(WIDTH, WIDTH) for each in TYPES}},
    "HypergraphConv": lambda: {"heads": 1},
    "NNConv": lambda: {"nn": Linear(3, WIDTH * WIDTH)},
    "PANConv": lambda: {"filter_size": 2},
    "PDNConv": lambda: {"edge_dim": 3, "hidden_channels": 4},
    "PNAConv": lambda: {
        "aggregators": ["mean", "min", "max", "std"],
        "scalers": ["identity", "amplification"],
        "deg": torch.tensor([1, 2, 3]),
        "edge_dim": 3,
        "towers": 2,
    },
    "PointGNNConv": lambda: {
        "mlp_h": Linear(WIDTH, 3),
        "mlp_f": Linear(WIDTH + 3, WIDTH),
        "mlp_g": square(),
    },
    "SignedConv": lambda: {"first_aggr": True},
    "SplineConv": lambda: {"kernel_size": 2},
    "XConv": lambda: {"kernel_size": 2},
}
for _name in ("GATConv", "GATv2Conv", "TransformerConv"):
    OWN[f"{_name} with edge features"] = lambda: {"edge_dim": 3, "dropout": 0.3}
OWN["SAGEConv with max"] = lambda: {"aggr": "max"}
OWN["SAGEConv with several"] = lambda: {"aggr": ["sum", "min", "std", "softmax"]}
OWN["GraphConv the other way"] = lambda: {"flow": "target_to_source"}
OWN["GCNConv the other way"] = lambda: {"flow": "target_to_source", "improved": True}
OWN["GCNConv in chunks"] = lambda: {"decomposed_layers": 2}

# Without PyG's other companions, or a GPU, these do not run at all.
CANNOT_RUN = {"DynamicEdgeConv", "GravNetConv", "SplineConv", "XConv", "FusedGATConv"}
CANNOT_RUN |= {name for name in conv.classes if name.startswith("CuGraph")}
CLASSES = [name for name in conv.classes if name not in {"MessagePassing", *CANNOT_RUN}]
NAMES = CLASSES + [name for name in OWN if " " in name]


def build(name):
    layer_class = getattr(conv, name.split()[0])
    parameters = inspect.signature(layer_class).parameters
    needed = {
        key: USUAL[key]
        for key, parameter in parameters.items()
        if key in USUAL and (parameter.default is parameter.empty or key == "heads")
    }
    return layer_class(**needed | OWN.get(name, dict)()).double()


def arguments(name, layer, edges=120):
    """What its `forward` needs, and the edges' weights or features if it takes them."""

    def floats(*shape):
        return torch.rand(shape, dtype=torch.float64).add_(0.1).requires_grad_()

    edge_index = random_edges(NODES, NODES, edges)
    given = {
        "x": floats(NODES, WIDTH).sub(0.6),
        "x_0": floats(NODES, WIDTH),
        "x_dict": {"a": floats(NODES, WIDTH), "b": floats(NODES, WIDTH)},
        "edge_index_dict": {each: random_edges(NODES, NODES, edges) for each in TYPES},
        "pos": floats(NODES, 3),
        "normal": floats(NODES, 3),
        "edge_type": torch.randint(3, [edges]),
        "node_type": torch.randint(3, [NODES]),
        "edge_weight": floats(edges),
        "edge_attr": floats(edges, 3),
    }
    given |= dict.fromkeys(["edge_index", "hyperedge_index", "pos_edge_index"], edge_index)
    given["neg_edge_index"] = edge_index.flip(0)
    if name == "DNAConv":
        given["x"] = floats(NODES, 2, WIDTH)
    if name == "WLConv":
        given["x"] = torch.randint(3, [NODES])
    if name == "MeshCNNConv":
        given["edge_index"] = torch.stack([edge_index[0], torch.arange(edges) // 4 % NODES])
    if getattr(layer, "edge_dim", 3) is None or name in ("FAConv", "GCNConv"):
        del given["edge_attr"], given["edge_weight"]
    if name == "SuperGATConv":
        layer.eval()  # It would draw negative edges from Python's generator.
    if name == "HeteroConv":
        return (given["x_dict"], given["edge_index_dict"]), {}
    return (), {
        key: given[key] for key in inspect.signature(layer.forward).parameters if key in given
    }
