"""Prints what this Python's torch_sparse and NeighborLoader sample when nothing is left to chance.

Usage: python whole_samples.py GRAPHS. In the original's environment, pyg-lib serves the loader.
"""

import json
import sys

import torch
from torch_geometric.data import HeteroData
from torch_geometric.loader import NeighborLoader

from torch_sparse import SparseTensor

OPS = torch.ops.torch_sparse
SIZES = {"a": 7, "b": 12}
EDGE_TYPES = [("b", "to", "a"), ("a", "to", "b"), ("b", "to", "b")]


def lists(result):
    if isinstance(result, dict):
        return {name: lists(part) for name, part in result.items()}
    if isinstance(result, list | tuple):
        return list(map(lists, result))
    return result.tolist() if isinstance(result, torch.Tensor) else result


def batch_of(graph, seeds, hops):
    (batch,) = NeighborLoader(graph, [-1] * hops, seeds, is_sorted=True, batch_size=9)
    return {str(store._key): store.to_dict() for store in batch.stores}


def samples(seed):
    torch.manual_seed(seed)
    matrices = {
        "__".join(triple): SparseTensor.from_dense(
            torch.rand(SIZES[triple[2]], SIZES[triple[0]]) < 0.15
        )
        for triple in EDGE_TYPES
    }
    ptr, ids = ({name: a.csr()[part] for name, a in matrices.items()} for part in (0, 1))
    times = {kind: torch.randint(3, [size]) for kind, size in SIZES.items()}
    seeds, hops, directed = torch.randint(SIZES["b"], [4]), seed % 3 + 1, seed % 2 == 0

    plain = ptr["b__to__b"], ids["b__to__b"]
    typed = list(SIZES), EDGE_TYPES, ptr, ids, {"b": seeds}, dict.fromkeys(ptr, (-1,) * hops)
    by_budget = OPS.hgt_sample(ptr, ids, {"b": seeds}, dict.fromkeys(SIZES, (99,) * hops), hops)
    graph = HeteroData({kind: {"num_nodes": size} for kind, size in SIZES.items()})
    for triple, a in zip(EDGE_TYPES, matrices.values(), strict=True):
        graph[triple].edge_index = torch.stack(a.coo()[1::-1])
    return {
        "loader": batch_of(graph.to_homogeneous().sort(sort_by_row=False), seeds.unique(), hops),
        "typed loader": batch_of(graph, ("b", seeds.unique()), hops),
        "relabel": OPS.relabel(plain[1], seeds),
        "relabel_one_hop": OPS.relabel_one_hop(*plain, plain[1] / 2, seeds, directed),
        "sample_adj": OPS.sample_adj(*plain, seeds, -1, False),
        "saint_subgraph": OPS.saint_subgraph(seeds, plain[0], plain[1], plain[1]),
        "ego": OPS.ego_k_hop_sample_adj(*plain, seeds, hops, 99 if seed % 5 else -1, directed),
        "neighbor": OPS.neighbor_sample(*plain, seeds, [-1] * hops, False, directed),
        "hetero": OPS.hetero_neighbor_sample(*typed, hops, False, directed),
        "temporal": OPS.hetero_temporal_neighbor_sample(*typed, times, hops, False, True),
        "hgt nodes": {kind: nodes.sort()[0] for kind, nodes in by_budget[0].items()},
        "hgt edges": {name: edges.sort()[0] for name, edges in by_budget[3].items()},
    }


if __name__ == "__main__":
    torch.set_num_threads(1)  # With more, pyg-lib's order of edge types changes.
    json.dump([lists(samples(seed)) for seed in range(int(sys.argv[1]))], sys.stdout)
