"""Prints what the samplers of whichever torch_sparse this Python imports give when nothing is left
to chance. Usage: python whole_samples.py GRAPHS.
"""

import json
import sys

import torch

from torch_sparse import SparseTensor

OPS = torch.ops.torch_sparse
SIZES = {"a": 7, "b": 12}
EDGE_TYPES = [("b", "to", "a"), ("a", "to", "b"), ("b", "to", "b")]


def lists(result):
    if isinstance(result, dict):
        return {name: lists(part) for name, part in result.items()}
    return result.tolist() if isinstance(result, torch.Tensor) else list(map(lists, result))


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
    return {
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
    json.dump([lists(samples(seed)) for seed in range(int(sys.argv[1]))], sys.stdout)
