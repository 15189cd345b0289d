"""Partitions are judged by validity, balance and cut, never by their labels."""

import math
import re
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import torch_sparse
from tests.torch.sampling.graphs import OPS, csr, ids, lists, matrix, rows_of
from tests.torch.torch_sparse_api.matrices import assert_matches, dense
from torch_sparse.metis import weight2metis

PARTITIONERS = {
    "k-way": lambda *arguments: OPS.partition2(*arguments, False),
    "recursive": lambda *arguments: OPS.partition2(*arguments, True),
    "threaded": lambda *arguments: OPS.mt_partition(*arguments, False, 2),
}


@pytest.fixture(params=PARTITIONERS, scope="module")
def partitioner(request):
    return PARTITIONERS[request.param]


def cliques(count, size):
    """In a ring, joined by one edge each, and numbered at random. Edges go one way only."""
    name = torch.randperm(count * size).tolist()
    rows = [[] for _ in name]
    for node in range(len(name)):
        rows[name[node]] = name[node - node % size : node] or [name[node - 1]]
    return rows


def cut(rowptr, col, part):
    return int((part[OPS.ptr2ind(rowptr, len(col))] != part[col]).sum())


def parts_of(partptr, perm):
    return OPS.ptr2ind(partptr, len(perm))[perm.argsort()]


def test_communities_are_found(partitioner):
    graph = csr(cliques(4, 25))
    part = partitioner(*graph, None, None, 4)
    assert part.bincount().tolist() == [25] * 4
    assert cut(*graph, part) == 4


@pytest.mark.parametrize("heavy", [100, 2**62])
def test_heavy_edges_are_not_cut(partitioner, heavy):
    """In a complete graph, only the weights tell two hidden halves apart."""
    rowptr, col = csr([range(20)] * 20)
    half = torch.randperm(20) % 2
    weight = torch.where(half[OPS.ptr2ind(rowptr, len(col))] == half[col], heavy, 1)
    assert partitioner(rowptr, col, weight, None, 2).tolist() in lists([half, 1 - half])


@pytest.mark.parametrize("scale", [1, 2**55])
def test_node_weights_are_balanced(partitioner, scale):
    weight = ids([9] * 50 + [1] * 450)
    part = partitioner(*csr([[node + 1] for node in range(499)] + [[]]), None, weight * scale, 2)
    assert part.bincount(weight).max() <= 1.03 * 450 + 1


@given(data=st.data(), nodes=st.integers(0, 12), parts=st.integers(1, 14))
def test_any_graph_gets_a_valid_partition(partitioner, data, nodes, parts):
    rowptr, col = csr(data.draw(rows_of(nodes, max(nodes, 1))))
    weights = [
        data.draw(st.none() | st.lists(st.integers(0, 9), min_size=n, max_size=n).map(ids))
        for n in (len(col), nodes)
    ]
    part = partitioner(rowptr, col, *weights, parts)
    assert (part.dtype, part.shape) == (torch.int64, (nodes,))
    assert all(0 <= label < parts for label in part.tolist())


def test_more_parts_than_nodes_leaves_some_empty():
    assert matrix([[1], [0], []]).partition(5)[1].tolist() == [0, 1, 2, 3, 3, 3]


@pytest.mark.parametrize("parts", [1, 3])
def test_the_method_puts_each_part_together(parts):
    source = matrix(cliques(3, 8)).float()
    permuted, partptr, perm = source.partition(parts)
    assert partptr.tolist() == list(range(0, 25, 24 // parts))
    assert sorted(perm.tolist()) == list(range(24))
    assert_matches(permuted, dense(source)[perm][:, perm])
    assert cut(*source.csr()[:2], parts_of(partptr, perm)) == (parts > 1) * parts


def test_the_method_takes_fractions_as_weights():
    path = matrix([[node + 1] for node in range(199)] + [[]])
    weight = torch.tensor([0.3] * 50 + [0.1] * 150)
    part = parts_of(*path.partition(2, node_weight=weight)[1:])
    assert part.bincount(weight).max() <= 1.03 * 15
    value = torch.ones(199).index_fill(0, ids([100]), 0.01)
    part = parts_of(*path.set_value(value, "coo").partition(2, weighted=True)[1:])
    assert part.diff().nonzero().tolist() == [[100]]


def test_balance_edge_balances_entries():
    source = matrix(cliques(4, 20) + [[node - 1] for node in range(80, 480)]).to_symmetric()
    part = parts_of(*source.partition(2, balance_edge=True)[1:])
    assert part[source.storage.col()].bincount().max() <= 1.03 * source.nnz() / 2


def test_weight2metis_keeps_proportions():
    assert weight2metis(torch.tensor([0.5, 0.5, 2, 0])).tolist() == [16384, 16384, 65536, 1]
    assert weight2metis(torch.tensor([-1e308, 0, 1e308], dtype=torch.float64))[1] == 32768
    assert weight2metis(torch.ones(3)) is None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: matrix([[3]] * 3, width=4).partition(2), "must be square, got shape [3, 4]"),
        (lambda a: a.partition(0), "num_parts must be positive, got 0"),
        (lambda a: a.partition(2, node_weight=ids([1])), "node_weight must be 3 numbers"),
        (lambda a: a.partition(2, node_weight=ids([1, 1, -1])), "node_weight must not be negative"),
        (lambda a: a.partition(2, node_weight=torch.full([3], math.nan)), "must be finite"),
        (lambda a: a.partition(2, node_weight=ids([1] * 3), balance_edge=True), "balance_edge"),
        (
            lambda a: OPS.partition(*csr([[3]] * 3), None, 2, False),
            "must be square, but has 3 rows",
        ),
        (lambda a: OPS.partition(ids([0, 2, 1]), ids([0]), None, 2, False), "must not decrease"),
        (lambda a: OPS.partition(*a.float().csr(), 2, False), "value must be 3 integers"),
        (lambda a: OPS.partition(*a.csr(), -1, False), "num_parts must be positive, but is -1"),
        (lambda a: OPS.mt_partition(*a.csr(), None, 2, False, 0), "num_workers must be positive"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((IndexError, ValueError), match=re.escape(message)):
        call(matrix([[1], [2], [0]]))


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("k-way", "pymetis", "metis"), ("threaded", "mtkahypar", "mtkahypar")],
)
def test_a_missing_extra_warns_and_raises(monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    command = re.escape(f'pip install "sparsel[{extra}]"')
    with pytest.warns(UserWarning, match=command), pytest.raises(RuntimeError, match=command):
        PARTITIONERS[name](*csr([[0]]), None, None, 1)


def test_has_metis():
    assert torch_sparse.has_metis is True
