import itertools
import math

import pytest
import torch

import pyg_lib
import torch_cluster as tc
from pyg_lib.sampler import hetero_neighbor_sample, neighbor_sample, random_walk
from tests.torch.sampling.graphs import csr, ids
from tests.torch.sampling.test_statistics import DRAWS, assert_follows, star

KITE = [[1, 2], [0, 2, 3], [0, 1], [1]]


@pytest.mark.parametrize(("p", "q"), [(4, 0.25), (0.25, 4), (1, 2), (1e3, 1e3)])
def test_the_odds_of_a_step(p, q):
    rows = [[1], [0, 2, 3], [1], [1]] if p == 1e3 else KITE  # No proposal is accepted there.
    walks = random_walk(*csr(rows), ids([0] * 2 * DRAWS), 2, p, q)
    assert_follows(
        walks[walks[:, 1] == 1, 2].tolist(), {0: 1 / p, 2: 1 if rows is KITE else 1 / q, 3: 1 / q}
    )


@pytest.mark.parametrize("order", [sorted, lambda row: sorted(row, reverse=True)])
def test_long_rows_in_any_order(order):
    rows = [order([1] * 60 + list(range(2, 60, 2))), [0, 2, 3, 58, 59], *[[0]] * 58]
    walks = random_walk(*csr(rows), ids([0] * DRAWS), 2, 1.0, 3.0)
    assert_follows(walks[walks[:, 1] == 1, 2].tolist(), {0: 3, 2: 3, 3: 1, 58: 3, 59: 1})


def test_edges_and_dead_ends():
    row, col = ids([1, 0]), ids([2, 1])
    for p in (1, 2):
        walks, edges = tc.random_walk(row, col, ids([0, 2]), 3, p, return_edge_indices=True)
        assert (walks.tolist(), edges.tolist()) == ([[0, 1, 2, 2], [2] * 4], [[0, 1, -1], [-1] * 3])
        assert tc.random_walk(row, col, ids([0]), 0, p).tolist() == [[0]]


def test_a_seed_decides_whatever_the_threads():
    graph, threads, found = csr([range(50)] * 50), torch.get_num_threads(), []
    seeds, weights = torch.arange(3000) % 50, torch.rand(2500)
    for count in (1, 3, threads):
        torch.set_num_threads(count)
        torch.manual_seed(1)
        walks = random_walk(*graph, seeds, 9, 2.0, 0.5)
        found.append(
            (walks, neighbor_sample(*graph, seeds, [3, 2], edge_weight=weights, disjoint=True)[:4])
        )
    torch.testing.assert_close(found[0], found[1])


def draws(degree, count, **options):
    edges = neighbor_sample(*csr(star(degree)), ids([degree] * DRAWS), [count], **options)[3]
    return list(map(tuple, edges.view(DRAWS, -1).tolist()))


def test_weights():
    weights = torch.tensor([1.0, 0, 2, 5])
    assert_follows(draws(4, 1, edge_weight=weights, replace=True), {(0,): 1, (2,): 2, (3,): 5})
    pairs = itertools.permutations([0, 2, 3], 2)
    odds = {(a, b): float(weights[a] * weights[b] / (8 - weights[a])) for a, b in pairs}
    assert_follows(draws(4, 2, edge_weight=weights), odds)
    assert_follows(
        draws(4, 3, edge_weight=torch.tensor([0, 1e30, 0, 1e-30])), [(1, 3, 0), (1, 3, 2)]
    )


def test_a_long_row_has_no_bias():
    assert_follows([edge // 5000 for (edge,) in draws(40_000, 1, disjoint=True)], range(8))


@pytest.mark.parametrize("kind", ["node_time", "edge_time"])
def test_times(kind):
    times = ids([1, 2, 2, 3, 4, 9, 9] + [0] * (kind == "node_time"))
    options = {kind: times, "seed_time": ids([3] * DRAWS), "disjoint": True}
    assert_follows(
        map(frozenset, draws(7, 2, **options)),
        list(map(frozenset, itertools.combinations(range(4), 2))),
    )
    assert set(draws(7, 2, temporal_strategy="last", **options)) == {(2, 3)}


def whole_trees(rows, times, seeds, latest, hops):
    """The (tree, node, edge) that fan-outs of -1 reach."""
    ptr, reached = csr(rows)[0].tolist(), set()
    for tree, seed in enumerate(seeds):
        known, frontier = {seed}, {seed}
        for _ in range(hops):
            early = [
                (node, ptr[node] + at, other)
                for node in frontier
                for at, other in enumerate(rows[node])
                if times[ptr[node] + at] <= latest[tree]
            ]
            reached |= {(tree, node, edge) for node, edge, _ in early}
            frontier = {other for *_, other in early} - known
            known |= frontier
    return reached


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32])
@pytest.mark.parametrize("kind", ["node_time", "edge_time"])
def test_whole_trees_against_a_search(kind, dtype):
    rows = [sorted(torch.randint(60, [node % 23]).tolist()) for node in range(60)]
    ptr, col = (each.to(dtype) for each in csr(rows))
    seeds, latest = torch.randint(60, [150], dtype=dtype), torch.randint(-1, 21, [150])
    times = {kind: (torch.arange(60) if kind == "node_time" else col.long()) // 3}
    row, other, node, edge, nodes, edges = neighbor_sample(
        ptr, col, seeds, [-1, -1], seed_time=latest, disjoint=True, **times
    )
    found = list(zip(*node[row].T.tolist(), edge.tolist(), strict=True))
    assert sorted(found) == sorted(
        whole_trees(rows, (col // 3).tolist(), seeds.tolist(), latest.tolist(), 2)
    )
    assert torch.equal(node[other], torch.stack([node[row, 0], col[edge]], 1))
    assert (nodes[0], sum(nodes), sum(edges), edge.dtype) == (150, len(node), len(edge), dtype)
    assert len(node.unique(dim=0)) == len(node)


def test_types():
    buys, sold = ("user", "buys", "item"), ("item", "sold", "user")
    graph = {buys: csr([[0, 1], [1]]), sold: csr([[0], [0, 1]])}
    ptr, col = ({kind: each[at] for kind, each in graph.items()} for at in (0, 1))
    row, other, node, edge, nodes, edges = hetero_neighbor_sample(
        *(ptr, col, {"item": ids([1]), "user": ids([0])}, {buys: [-1], sold: [-1]}),
        edge_time_dict={buys: ids([1, 5, 1])},
        seed_time_dict={"user": ids([2]), "item": ids([0])},
        disjoint=True,
    )
    assert node["user"].tolist() == [[1, 0], [0, 0], [0, 1]]
    assert node["item"].tolist() == [[0, 1], [1, 0]]
    assert (row[buys].tolist(), other[buys].tolist(), edge[sold].tolist()) == ([0], [1], [1, 2])
    assert (nodes, edges) == ({"item": [1, 1], "user": [1, 2]}, {buys: [1], sold: [2]})


def test_the_sampler_class_passes_on_what_a_node_leaves():
    graph = csr([[1], [2, 3, 4], [], [], []])
    sampler = torch.classes.pyg.HeteroNeighborSampler(
        ["a"], [("a", "to", "a")], *({"a__to__a": each} for each in graph), None, None, None
    )
    *_, nodes, edges = sampler.sample(
        {"a__to__a": [2, 1]}, {"a": ids([0])}, None, True, "uniform", True
    )
    assert (nodes, edges) == ({"a": [1, 1, 2]}, {"a__to__a": [0, 1, 2]})


@pytest.mark.parametrize("disjoint", [False, True])
def test_sampling_by_partitions_gives_the_same(disjoint):
    graph, seeds, ops = csr(KITE), ids([3, 0, 2]), torch.ops.pyg
    parts = [ops.dist_neighbor_sample(*graph, seeds[own], -1) for own in ([1], [0, 2])]
    node, edge, trees, counts = ops.merge_sampler_outputs(
        *map(list, zip(*parts, strict=True)), [1, 0, 1], [0, 0, 1], 2, -1, torch.arange(3), disjoint
    )
    row, col = ops.relabel_neighborhood(seeds, node, counts, 4, trees, False, disjoint)
    expected = neighbor_sample(*graph, seeds, [-1], disjoint=disjoint)
    torch.testing.assert_close((row, col, edge), (*expected[:2], expected[3]))
    typed = ops.hetero_relabel_neighborhood(
        *(["a"], [("a", "to", "a")], {"a": seeds}, {"a": node}, {"a__to__a": [counts]}, {"a": 4}),
        *({"a": trees} if disjoint else None, False, disjoint),
    )
    torch.testing.assert_close([each["a__to__a"] for each in typed], [row, col])


def test_one_hop_between_two_types():
    graph = ids([0, 2]), ids([5, 7]), ids([0]), -1
    node, edge, ends = torch.ops.pyg.dist_neighbor_sample(*graph)
    assert (node.tolist(), edge.tolist(), ends) == ([0, 5, 7], [0, 1], [1, 3])
    node = torch.ops.pyg.dist_neighbor_sample(
        *graph, torch.arange(8), None, ids([6]), disjoint=True
    )[0]
    assert node.tolist() == [[0, 0], [0, 5]]


def test_graclus():
    row, col = ids([0, 0, 1, 2]), ids([1, 2, 0, 0])
    nodes = 3 * torch.arange(DRAWS).repeat_interleave(4)
    for weight, odds in ((None, (1, 1)), (torch.tensor([3.0, 1, 3, 1]).repeat(DRAWS), (2, 1))):
        labels = tc.graclus_cluster(row.repeat(DRAWS) + nodes, col.repeat(DRAWS) + nodes, weight)
        assert_follows(
            map(tuple, (labels % 3).view(-1, 3).tolist()), {(0, 0, 2): odds[0], (0, 1, 0): odds[1]}
        )


def test_edge_samples():
    ptr = ids([0, 100, 104])
    assert len(tc.neighbor_sampler(ids([0]), ptr, 0.07).unique()) == 7
    pairs = pyg_lib.ops.edge_sample(ids([1] * DRAWS), ptr, 2).view(-1, 2).sort()[0].tolist()
    assert_follows(map(tuple, pairs), list(itertools.combinations(range(100, 104), 2)))


def test_subgraphs_and_metis():
    assert [each.tolist() for each in pyg_lib.sampler.subgraph(*csr(KITE), ids([3, 1]))] == [
        [0, 1, 2],
        [1, 0],
        [7, 4],
    ]
    assert pyg_lib.partition.metis(*csr(KITE), 1).tolist() == [0] * 4
    parts = pyg_lib.partition.metis(*csr([[1], [0], [3], [2]]), 2, recursive=True).tolist()
    assert parts[0] == parts[1] != parts[2] == parts[3]


TIMED = {"seed_time": ids([5]), "disjoint": True}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": ids([9])}, r"seed\[0\] is 9, outside \[0, 4\)"),
        ({"edge_weight": torch.tensor([1, math.nan, 1])}, r"edge_weight\[1\] must be finite"),
        ({"edge_weight": torch.zeros(3), "replace": True}, "is all zero"),
        ({"edge_weight": torch.ones(2)}, r"edge_weight must have shape \[3\]"),
        ({"edge_time": ids([3, 2, 1]), **TIMED}, "edges of node 3 must ascend in time"),
        (
            {"edge_time": ids([1, 9, 2]), "temporal_strategy": "last", **TIMED},
            "must ascend in time",
        ),
        ({"edge_time": ids([1, 2, 3]), "disjoint": True}, "has seeds, but no time"),
        ({"node_time": ids([1, 2, 3, 4])}, "disjoint must be True"),
        ({"node_time": torch.ones(4), **TIMED}, "time must have dtype int64"),
        ({"temporal_strategy": "first"}, "temporal_strategy must be"),
    ],
)
def test_errors(options, message):
    with pytest.raises((ValueError, IndexError), match=f"neighbor_sample: .*{message}"):
        neighbor_sample(*csr(star(3)), **{"seed": ids([3]), "num_neighbors": [2]} | options)
