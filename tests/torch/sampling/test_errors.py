"""Bad input is named. Only what a call reads is checked."""

import re

import pytest
import torch

from tests.torch.sampling.graphs import OPS, Typed, csr, ids, lists, matrix

ROWPTR, COL = csr([[1, 2], [0], [0]])


def typed(operator, *options):
    def call(ptr, col, seeds):
        graph = {"v__to__v": ptr}, {"v__to__v": col}, {"v": seeds}
        if operator is OPS.hgt_sample:
            return operator(*graph, {"v": [2]}, 1)
        types = ["v"], [("v", "to", "v")]
        return operator(*types, *graph, {"v__to__v": [2]}, *options, 1, False, True)

    return call


ON_SQUARE_GRAPHS = {
    "random_walk": lambda ptr, col, seeds: OPS.random_walk(ptr, col, seeds, 1),
    "saint_subgraph": lambda ptr, col, seeds: OPS.saint_subgraph(seeds, ptr, col, col),
    "ego": lambda ptr, col, seeds: OPS.ego_k_hop_sample_adj(ptr, col, seeds, 1, 2, False),
    "neighbor": lambda ptr, col, seeds: OPS.neighbor_sample(ptr, col, seeds, [2], False, True),
    "hetero": typed(OPS.hetero_neighbor_sample),
    "temporal": typed(OPS.hetero_temporal_neighbor_sample, {"v": ids([0, 0, 0])}),
    "hgt": typed(OPS.hgt_sample),
}
SAMPLERS = ON_SQUARE_GRAPHS | {
    "sample_adj": lambda ptr, col, seeds: OPS.sample_adj(ptr, col, seeds, 2, False),
    "one_hop": lambda ptr, col, seeds: OPS.relabel_one_hop(ptr, col, COL, seeds, True),
}


@pytest.mark.parametrize("name", SAMPLERS)
@pytest.mark.parametrize(
    ("ptr", "col", "seeds", "error", "message"),
    [
        (ROWPTR, COL, ids([0, 3]), IndexError, r"\[1\] is 3, outside \[0, 3\)"),
        (ROWPTR, COL, ids([-1]), IndexError, r"\[0\] is -1, outside \[0, 3\)"),
        (ids([0, 3, 2, 4]), COL, ids([1]), ValueError, r"ptr must not decrease.* 2 after 3"),
        (ids([0, 2, 9, 4]), COL, ids([1]), ValueError, "ptr must stay within the 4 entries"),
        (ids([0, -1, 3, 4]), COL, ids([1]), ValueError, "ptr must stay within.* -1 to 3"),
        (ids([0, 2, 3, 5]), COL, ids([0]), ValueError, "ptr must run from 0 to 4"),
        (ids([]), COL, ids([]), ValueError, "ptr must not be empty"),
        (ROWPTR, ids([1, 2, -5, 0]), ids([1]), IndexError, r"(col|row)\[2\] is -5"),
        (ROWPTR, COL, torch.zeros(1), ValueError, "must have dtype int64, but has float32"),
        (ROWPTR, COL, ids([[0, 1]] * 2), ValueError, r"must be 1-D, but has shape \[2, 2\]"),
        (ROWPTR, COL, ids([1]).to_sparse(), ValueError, "must be dense"),
    ],
)
def test_raw_operators(name, ptr, col, seeds, error, message):
    with pytest.raises(error, match=message):
        SAMPLERS[name](ptr, col, seeds)


@pytest.mark.parametrize("name", ON_SQUARE_GRAPHS)
def test_a_neighbour_must_be_a_node(name):
    with pytest.raises(IndexError, match=r"(col|row)\[2\] is 3, outside \[0, 3\)"):
        SAMPLERS[name](ROWPTR, ids([1, 2, 3, 0]), ids([1]))


@pytest.mark.parametrize("name", SAMPLERS)
def test_faults_in_rows_that_are_not_read_cost_nothing(name):
    results = []
    for ptr, col in (([0, 1, 2, 4], [0, 1, 1, 2]), ([0, 1, 99, 4], [0, -7, 9, 9])):
        results.append(lists(SAMPLERS[name](ids(ptr), ids(col), ids([0]))))
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: a[:2].random_walk(ids([0]), 1), "src must be square, got shape [2, 3]"),
        (lambda a: a[:2].saint_subgraph(ids([0])), "src must be square, got shape [2, 3]"),
        (lambda a: a.random_walk(ids([3]), 1), "start must lie in [0, 3), got 3"),
        (lambda a: a.random_walk(ids([0]), -1), "walk_length must lie in"),
        (lambda a: a.saint_subgraph(ids([-1])), "node_idx must not be negative, got -1"),
        (lambda a: a.sample_adj(ids([3]), 1), "subset must lie in [0, 3), got 3"),
        (lambda a: a.sample_adj([0], 1), "subset must be a tensor, got list"),
        (lambda a: a.sample_adj(ids([0]), 1.5), "num_neighbors must be an integer, got 1.5"),
        (lambda a: a.sample(1, torch.ones(1)), "subset must have a signed integer dtype"),
        (lambda a: a.sample(1, [3]), "subset must lie in [0, 3), got 3"),
        (lambda a: a.sample(1, [0.5]), "subset must have a signed integer dtype"),
        (lambda a: a.sample(1, "0"), "subset must be a tensor, a list, an array or a slice"),
        (lambda a: a.sample(-1), "num_neighbors must lie in"),
    ],
)
def test_methods(call, message):
    with pytest.raises(AssertionError, match=re.escape(message)):
        call(matrix([[1, 2], [0], [0]]))


def hetero(**changes):
    arguments = {
        "node_types": ["a", "b"],
        "edge_types": [("a", "to", "b")],
        "colptr": {"a__to__b": ROWPTR},
        "row": {"a__to__b": COL},
        "seeds": {"b": ids([0])},
        "fanouts": {"a__to__b": [1]},
        "times": {"b": ids([0, 0, 0])},
        "hops": 1,
        "replace": False,
        "directed": True,
    }
    return lambda: OPS.hetero_temporal_neighbor_sample(*(arguments | changes).values())


def hgt(edge_type, quotas):
    return lambda: OPS.hgt_sample({edge_type: ROWPTR}, {edge_type: COL}, {}, quotas, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (hetero(node_types=["b"]), "node type 'a' of edge type 'a__to__b' is none of ['b']"),
        (hetero(edge_types=[]), "edge type 'a__to__b' of colptr is none of []"),
        (hetero(row={}), "edge type 'a__to__b' needs both a colptr and a row"),
        (hetero(colptr={}), "edge type 'a__to__b' needs both a colptr and a row"),
        (hetero(seeds={"c": COL}), "node type 'c' of the seeds is none of ['a', 'b']"),
        (hetero(fanouts={"b__to__a": [1]}), "edge type 'b__to__a' of num_neighbors is none of"),
        (hetero(hops=2), "num_neighbors['a__to__b'] must cover 2 hops, got [1]"),
        (hetero(hops=-1), "num_hops must lie in [0, 2^16), got -1"),
        (hetero(times={}), "node type 'b' has seeds, but no node_time"),
        (hetero(times={"b": COL, "c": COL}), "node type 'c' of node_time is none of"),
        (hetero(times={"b": torch.ones(3)}), "node type 'b': time must have dtype int64"),
        (hetero(times={"b": COL, "a": ids([0])}), "edge type 'a__to__b': row[0] is 1, outside"),
        (
            hetero(times={"b": COL}, seeds={"b": ids([3])}),
            "node 3 is outside the 3 nodes of colptr",
        ),
        (hetero(seeds={"b": ids([7])}), "node type 'b': seeds[0] is 7"),
        (hetero(row={"a__to__b": COL + 2**62}), "is too large an id"),
        (hetero(directed=False), "a temporal sample must be directed"),
        (hetero(fanouts={"a__to__b": [2**62]}, replace=True), "draws more"),
        (hgt("a__to__b", {"b": [1]}), "num_samples lacks node type 'a' of edge type 'a__to__b'"),
        (hgt("a__to__b", {"a": [1]}), "num_samples lacks node type 'b' of"),
        (hgt("a___to___b", {"_b": [1]}), "num_samples lacks node type 'a_' of"),
        (hgt("a___to___b", {"a_": [1]}), "num_samples lacks node type '_b' of"),
        (lambda: OPS.hgt_sample({}, {}, {"a": COL}, {}, 1), "num_samples lacks node type 'a' of"),
        (hgt("a__to__a", {"a": []}), "num_samples['a'] must cover 1 hops, got []"),
        (hgt("cites", {"a": [1]}), "edge type 'cites' must have the form"),
        (lambda: OPS.hgt_sample({}, {}, {}, {}, 1), "the graph must have a node type"),
        (lambda: OPS.relabel(ids([-1]), COL), "relabel: col[0] is -1"),
        (lambda: OPS.relabel_one_hop(ROWPTR, COL, COL[1:], COL, True), "value has shape [3]"),
        (lambda: OPS.random_walk(ROWPTR, COL, COL, 2**63 - 1), "length must be below 2^31"),
        (lambda: OPS.sample_adj(ROWPTR, COL, COL, 2**62, True), "one hop may draw"),
        (lambda: OPS.ego_k_hop_sample_adj(ROWPTR, COL, COL, -1, 1, True), "depth must not be"),
        (lambda: matrix([[], [2]], width=3).sample(1), "row 0 is empty, and only in a square"),
    ],
)
def test_types_and_sizes(call, message):
    with pytest.raises((IndexError, ValueError), match=re.escape(message)):
        call()


STRAY = ids([3])


@pytest.mark.parametrize(
    ("call", "start"),
    [
        (lambda: OPS.sample_adj(ROWPTR, COL, STRAY, 1, False), "sample_adj: idx[0] is 3"),
        (lambda: OPS.relabel_one_hop(ROWPTR, COL, None, STRAY, True), "relabel_one_hop: idx[0]"),
        (lambda: OPS.saint_subgraph(STRAY, ROWPTR, COL, COL), "saint_subgraph: idx[0] is 3"),
        (lambda: OPS.saint_subgraph(COL.int(), ROWPTR, COL, COL), "saint_subgraph: idx must"),
        (lambda: OPS.relabel(COL, -STRAY), "relabel: idx[0] is -3"),
        (lambda: SAMPLERS["ego"](ROWPTR, COL, STRAY), "ego_k_hop_sample_adj: idx[0] is 3"),
        (lambda: SAMPLERS["neighbor"](ROWPTR, COL, STRAY), "neighbor_sample: seeds[0] is 3"),
        (lambda: SAMPLERS["hetero"](ROWPTR, COL, STRAY), "hetero_neighbor_sample: node type 'v'"),
        (lambda: SAMPLERS["temporal"](ROWPTR, COL, STRAY), "hetero_temporal_neighbor_sample: node"),
        (lambda: SAMPLERS["hgt"](ROWPTR, COL, STRAY), "hgt_sample: node type 'v': seeds[0] is 3"),
        (lambda: matrix([[0]]).random_walk(ids([0]), 2**31), "random_walk: walk_length must"),
        (lambda: matrix([[]], width=3).sample(1), "sample: row 0 is empty"),
        (lambda: matrix([[0]]).sample_adj(ids([0]), 2**62, True), "sample_adj: one hop may"),
        (lambda: OPS.partition(ROWPTR.int(), COL, None, 2, False), "partition: rowptr must be an"),
        (lambda: OPS.partition(ROWPTR, COL.int(), None, 2, False), "partition: col must be an"),
        (lambda: OPS.partition(ROWPTR[1:], COL, None, 2, False), "partition: rowptr must"),
        (lambda: OPS.mt_partition(ROWPTR, COL, None, None, 0, False, 1), "mt_partition: num_parts"),
    ],
)
def test_an_error_names_what_was_called(call, start):
    with pytest.raises((IndexError, ValueError), match=f"^{re.escape(start)}"):
        call()


def test_an_ego_network_that_explodes_is_refused():
    with pytest.raises(ValueError, match="one hop may draw 67108864 edges"):
        OPS.ego_k_hop_sample_adj(*csr([[0] * 10_000]), ids([0]), 9, 10_000, False)


def test_a_type_without_edges_or_seeds_is_empty():
    assert Typed({("a", "to", "b"): [[]]}).sample({}, [1])[0] == {"a": [], "b": []}
    assert lists(OPS.hetero_neighbor_sample(["a"], [], {}, {}, {"a": COL}, {}, 2, False, True)) == [
        {"a": COL.tolist()},
        *[{}] * 3,
    ]
