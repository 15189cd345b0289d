"""What each sampler returns, against oracles in plain Python."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.torch.sampling.graphs import (
    OPS,
    SIZES,
    Typed,
    as_columns,
    csr,
    edges_between,
    entries,
    ids,
    last_positions,
    lists,
    matrix,
    random_graph,
    seeded_graphs,
    typed_graphs,
)
from tests.torch.torch_sparse_api.matrices import assert_sound

fanouts = st.integers(-1, 4)


def assert_drawn(edges, row, fanout, replace):
    """`edges` are as many of the row's as the fan-out asks for."""
    choices = {edge for edge, _ in row}
    assert set(edges) <= choices
    if replace and fanout >= 0:
        assert len(edges) == (fanout if choices else 0)
    else:
        assert len(set(edges)) == len(edges) == min(len(choices), fanout % 100)


def with_new_ones(known, others):
    return known + [node for node in dict.fromkeys(others) if node not in known]


@given(seeded_graphs(), st.integers(0, 5))
def test_a_walk_follows_edges_or_stays(graph, length):
    rows, seeds = graph
    walks = matrix(rows).random_walk(ids(seeds), length)
    assert walks.shape == (len(seeds), length + 1)
    assert walks[:, 0].tolist() == seeds
    for walk in walks.tolist():
        assert all(there in (rows[here] or [here]) for here, there in pairwise(walk))


def test_a_walk_from_an_isolated_node_invents_no_edge():
    assert matrix([[], [2], [1]]).random_walk(ids([0]), 3).tolist() == [[0, 0, 0, 0]]


@given(seeded_graphs(), st.integers(0, 3))
def test_sample(graph, count):
    rows, seeds = graph
    for nodes, subset in ((seeds, ids(seeds).int()), (range(len(rows)), None)):
        drawn = matrix(rows).sample(count, subset)
        assert drawn.shape == (len(nodes), count)
        for node, columns in zip(nodes, drawn.tolist(), strict=True):
            assert set(columns) <= set(rows[node] or [node])


@pytest.mark.parametrize(
    ("subset", "columns"),
    [
        ([2, 0], [0, 1]),
        ([], []),
        (range(2), [1, 2]),
        (np.array([1]), [2]),
        (slice(0, 2), [1, 2]),
        (slice(-2, 9), [2, 0]),
        (slice(None, None, 2), [1, 0]),
        (slice(2, 1), []),
    ],
)
def test_a_subset_need_not_be_a_tensor(subset, columns):
    assert matrix([[1], [2], [0]]).sample(2, subset).tolist() == [[v, v] for v in columns]


@given(seeded_graphs(), fanouts, st.booleans())
def test_sample_adj(graph, fanout, replace):
    rows, seeds = graph
    source = matrix(rows, width=len(rows) + 3)
    block, nodes = source.sample_adj(ids(seeds), fanout, replace)
    assert_sound(block)
    assert block.sizes() == [len(seeds), len(nodes)]
    row, col, edge = block.coo()
    neighbors = source.storage.col()[edge].tolist()
    assert nodes[: len(seeds)].tolist() == seeds
    assert sorted(nodes.tolist()) == sorted(with_new_ones(seeds, neighbors))
    assert col.tolist() == [last_positions(nodes.tolist())[v] for v in neighbors]
    for position, seed in enumerate(seeds):
        assert_drawn(edge[row == position].tolist(), entries(rows, seed), fanout, replace)


def test_values_keep_their_gradients_and_dense_dimensions():
    value = torch.ones(3, 2, requires_grad=True)
    source = matrix([[1], [0, 1]]).set_value(value, "coo")
    for result, _ in (source.sample_adj(ids([1]), -1), source.saint_subgraph(ids([1]))):
        result.storage.value().sum().backward()
    assert value.grad.tolist() == [[0, 0], [1, 1], [2, 2]]


@given(*[st.lists(st.sampled_from([0, 1, 2, 3, 77, 2**40, 2**63 - 2]), max_size=12)] * 2)
def test_relabel(col, known):
    nodes = with_new_ones(known, col)
    labels = [last_positions(nodes)[node] for node in col]
    assert lists(OPS.relabel(ids(col), ids(known))) == [labels, nodes]


@given(seeded_graphs(), st.booleans())
def test_relabel_one_hop(graph, bipartite):
    rows, seeds = graph
    rowptr, col = csr(rows)
    nodes = with_new_ones(seeds, [v for seed in seeds for v in rows[seed]])
    _, labels, edges = as_columns(edges_between(rows, seeds, last_positions(nodes)))
    block = [rows[seed] for seed in seeds] + [[]] * (0 if bipartite else len(nodes) - len(seeds))
    result = OPS.relabel_one_hop(rowptr, col, torch.arange(len(col)), ids(seeds), bipartite)
    assert lists(result) == [csr(block)[0].tolist(), labels, edges, nodes]
    assert OPS.relabel_one_hop(rowptr, col, None, ids(seeds), bipartite)[2] is None


@given(seeded_graphs())
def test_saint_subgraph(graph):
    rows, nodes = [sorted(row) for row in graph[0]], graph[1]
    expected = edges_between(rows, nodes, last_positions(nodes))
    source = matrix(rows)
    raw = OPS.saint_subgraph(ids(nodes), source.csr()[0], *source.coo()[:2])
    assert lists(raw) == as_columns(expected)
    subgraph, edge = source.saint_subgraph(ids(nodes))
    assert subgraph.sizes() == [len(nodes)] * 2
    assert lists(subgraph.coo()) == as_columns(sorted(expected))
    assert torch.equal(edge, subgraph.storage.value())


def test_saint_subgraph_of_long_rows():
    rowptr, col = random_graph(50_000, 200_000)
    row, nodes = OPS.ptr2ind(rowptr, len(col)), torch.arange(0, 50_000, 128)
    expected = (torch.isin(row, nodes) & torch.isin(col, nodes)).nonzero().flatten()
    found_row, found_col, edge = OPS.saint_subgraph(nodes, rowptr, row, col)
    assert torch.equal(edge, expected)
    assert torch.equal(torch.stack([found_row, found_col]) * 128, torch.stack([row, col])[:, edge])


@given(seeded_graphs(), st.integers(0, 3), st.sampled_from([-1, 1, 2, 7]), st.booleans())
def test_ego_networks(graph, depth, fanout, replace):
    rows, seeds = graph
    result = OPS.ego_k_hop_sample_adj(*csr(rows), ids(seeds), depth, fanout, replace)
    rowptr, col, nodes, edge, ptr, root = lists(result)
    assert [nodes[position] for position in root] == seeds
    expected = []
    for seed, position, (first, last) in zip(seeds, root, pairwise(ptr), strict=True):
        assert first <= position < last
        own, reach = nodes[first:last], {seed}
        for _ in range(depth if fanout > 0 else 0):
            reach |= {v for node in reach for v in rows[node]}
        assert own == sorted(reach & set(own) if fanout in (1, 2) else reach)
        assert len(own) <= sum(max(fanout, 0) ** level for level in range(depth + 1))
        found = edges_between(rows, own, last_positions(own))
        expected += [(first + owner, first + label, at) for owner, label, at in found]
    assert len(rowptr) == len(nodes) + 1
    assert [OPS.ptr2ind(result[0], len(col)).tolist(), col, edge] == as_columns(expected)


@given(seeded_graphs(), st.integers(0, 3), st.booleans())
def test_neighbor_sample_without_a_limit(graph, hops, directed):
    rows, seeds = graph
    typed = Typed({("v", "to", "v"): rows}).everything_within({"v": seeds}, hops, directed)
    result = OPS.neighbor_sample(*csr(rows), ids(seeds), [-1] * hops, False, directed)
    assert lists(result) == [only for by_type in typed for only in by_type.values()]


@given(seeded_graphs(), st.lists(fanouts, max_size=3), st.booleans())
def test_neighbor_sample(graph, by_hop, replace):
    rows, seeds = graph
    colptr, row = csr(rows)
    result = OPS.neighbor_sample(colptr, row, ids(seeds), by_hop, replace, True)
    nodes, sources, targets, edges = lists(result)
    neighbors = row[edges].tolist()
    assert nodes == with_new_ones(seeds, neighbors)
    assert sources == [nodes.index(v) for v in neighbors]
    first, last = 0, len(seeds)
    for fanout in by_hop:
        for owner in range(first, last):
            own = [edge for edge, target in zip(edges, targets, strict=True) if target == owner]
            assert_drawn(own, entries(rows, nodes[owner]), fanout, replace)
        reached = [s + 1 for s, target in zip(sources, targets, strict=True) if target < last]
        first, last = last, max([last, *reached])
    assert max(targets, default=-1) < first


@given(typed_graphs(), st.integers(0, 3), st.booleans())
def test_typed_sample_without_a_limit(graph, hops, directed):
    typed, seeds = graph
    expected = typed.everything_within(seeds, hops, directed)
    assert typed.sample(seeds, [-1] * hops, directed=directed) == expected


@given(typed_graphs(), st.lists(fanouts, max_size=2))
def test_an_induced_sample_has_every_edge_between_its_nodes(graph, by_hop):
    typed, seeds = graph
    nodes, *edges = typed.sample(seeds, by_hop, directed=False)
    assert edges == typed.between(nodes)


def test_each_edge_type_has_its_own_fanouts():
    typed = Typed({("a", kind, "b"): [[0, 1, 2]] for kind in "xyz"})
    graph = typed.node_types, typed.edge_types, typed.colptr, typed.row, {"b": ids([0])}
    by_type = {"a__y__b": [1, 9], "a__x__b": [2, 9]}
    edges = OPS.hetero_neighbor_sample(*graph, by_type, 1, False, True)[3]
    assert [len(edges[f"a__{kind}__b"]) for kind in "xyz"] == [2, 1, 0]


times_of_some = st.fixed_dictionaries(
    {
        kind: st.lists(st.integers(-2, 2), min_size=SIZES[kind], max_size=SIZES[kind])
        for kind in ("author", "paper")
    }
)


@given(typed_graphs(), times_of_some, st.integers(0, 3))
def test_temporal_sample_without_a_limit(graph, times, hops):
    typed, seeds = graph
    expected = typed.everything_within(seeds, hops, times=times)
    assert typed.sample(seeds, [-1] * hops, times=times) == expected


@given(typed_graphs(), times_of_some, st.lists(st.integers(1, 3), max_size=3), st.booleans())
def test_a_temporal_sample_never_sees_the_future(graph, times, by_hop, replace):
    typed, seeds = graph
    nodes, row, col, _ = typed.sample(seeds, by_hop, replace, times=times)
    seed_of = {(kind, at): (kind, at) for kind in seeds for at in range(len(seeds[kind]))}
    for _ in by_hop:
        for name, source, target, _ in typed.each():
            for there, here in zip(row[name], col[name], strict=True):
                if seed := seed_of.get((target, here)):
                    assert seed_of.setdefault((source, there), seed) == seed
    assert len(seed_of) == sum(map(len, nodes.values()))
    for (kind, at), (seed_kind, seed_at) in seed_of.items():
        if kind in times:
            assert times[kind][nodes[kind][at]] <= times[seed_kind][nodes[seed_kind][seed_at]]


@pytest.mark.parametrize("replace", [False, True])
def test_a_node_with_only_later_neighbours_draws_none(replace):
    typed = Typed({("v", "to", "v"): [[1], []]})
    assert typed.sample({"v": [0]}, [2], replace, times={"v": [0, 1]})[0] == {"v": [0]}


@given(typed_graphs(), st.lists(st.integers(-1, 2), max_size=3))
def test_hgt_sample(graph, quotas):
    typed, seeds = graph
    nodes, *edges = typed.sample_by_budget(seeds, quotas)
    assert all(nodes.values())
    assert edges == typed.between(nodes, last_copy=True)
    known = {kind: seeds.get(kind, []) for kind in SIZES}
    for quota in quotas:
        candidates = {kind: set() for kind in SIZES}
        for _, source, target, rows in typed.each():
            candidates[source] |= {v for u in known[target] for v in rows[u]} - set(known[source])
        for kind, choices in candidates.items():
            added = nodes.get(kind, [])[len(known[kind]) :][: min(len(choices), quota % 100)]
            assert len(choices & set(added)) == min(len(choices), quota % 100)
            known[kind] = known[kind] + added
    assert nodes == {kind: listed for kind, listed in known.items() if listed}


def test_hgt_sample_takes_50_edges_of_a_long_row_and_names_the_right_ones():
    typed = Typed({("a", "to", "b"): [range(200)]})
    nodes, row, col, edge = typed.sample_by_budget({"a": range(200), "b": [0]}, [1])
    assert Counter(col["a__to__b"]) == {0: 50}
    assert [nodes["a"][at] for at in row["a__to__b"]] == edge["a__to__b"]


def test_a_negative_quota_takes_50_neighbours_of_a_long_row():
    nodes = Typed({("a", "to", "b"): [range(200)]}).sample_by_budget({"b": [0]}, [-1])[0]
    assert len(nodes["a"]) == 50


@pytest.mark.parametrize("kind", ["to", "_to_", "x__y"])
@pytest.mark.parametrize(("source", "target"), [("a_", "_b"), ("_a", "b_"), ("a__c", "__b__")])
def test_hgt_sample_of_names_with_underscores(source, kind, target):
    name = f"{source}__{kind}__{target}"
    quotas = dict.fromkeys(("a", "b", source, target), (1,))
    nodes = OPS.hgt_sample({name: ids([0, 1])}, {name: ids([5])}, {target: ids([0])}, quotas, 1)[0]
    assert lists(nodes) == {source: [5], target: [0]}


def test_an_ego_network_takes_a_short_row_whole_even_with_replacement():
    nodes = OPS.ego_k_hop_sample_adj(*csr([[1, 2], [], []]), ids([0] * 50), 1, 2, True)[2]
    assert nodes.tolist() == [0, 1, 2] * 50
