"""PyG's functions on edges and on rows by id, with and without us."""

import gc
import weakref

import pytest
import torch
from torch_geometric import EdgeIndex, nn, utils
from torch_geometric.nn.conv import gcn_conv, rgcn_conv

from sparsel._ops.segments import ids
from sparsel._takeover.pyg_messages import consumers
from tests.torch.pyg.sides import check_both, ours, random_edges, with_gradients
from tests.torch.takeover.operators import operators_called

NODES, EDGES = 12, 90


def distinct_edges():
    """With loops. PyG leaves open the order of duplicates, and which loop's attribute stays."""
    keys = torch.randperm(NODES * (NODES - 1))[:EDGES]
    return torch.stack([keys % NODES, keys // NODES + 1])


def rows(*shape):
    return torch.rand(EDGES, *shape, dtype=torch.float64).requires_grad_()


def comparable(result):
    if isinstance(result, EdgeIndex):
        order = {None: 0, "row": 1, "col": 2}[result.sort_order]
        return result.as_tensor(), result.sparse_size(), order, result.is_undirected
    if isinstance(result, tuple | list):
        return [comparable(each) for each in result]
    return result


def check(call, edges=distinct_edges, attribute=rows):
    def run():
        given = edges(), attribute()
        return with_gradients(comparable(call(*given)), given[1:])

    check_both(run)
    with ours(), operators_called() as called:
        run()
    assert any(name.startswith("sparsel::") for name in called)


LOOPS = {
    "remove": lambda e, w: utils.remove_self_loops(e),
    "remove, with rows": lambda e, w: utils.remove_self_loops(e, w.outer(w[:3])),
    "remaining": lambda e, w: utils.add_remaining_self_loops(e),
    "remaining, filled": lambda e, w: utils.add_remaining_self_loops(e, w, 2.0, NODES + 2),
    "remaining, by mean": lambda e, w: utils.add_remaining_self_loops(e, w.outer(w[:2]), "mean"),
    "norm": lambda e, w: gcn_conv.gcn_norm(e),
    "norm, improved": lambda e, w: gcn_conv.gcn_norm(e, None, NODES + 1, True, dtype=w.dtype),
    "norm, weighted": lambda e, w: gcn_conv.gcn_norm(e, w, NODES, True),
    "norm, no loops": lambda e, w: gcn_conv.gcn_norm(e, None, NODES, False, False),
    "norm, other flow": lambda e, w: gcn_conv.gcn_norm(e, w, None, flow="target_to_source"),
}


@pytest.mark.parametrize("name", LOOPS)
@pytest.mark.parametrize(
    "wrap",
    [
        lambda edges: edges,
        lambda edges: edges.t().contiguous().t(),
        EdgeIndex,
        lambda edges: EdgeIndex(edges, sparse_size=(NODES, NODES)).sort_by("col")[0],
    ],
    ids=["plain", "transposed", "EdgeIndex", "sorted EdgeIndex"],
)
def test_loops_and_normalization(name, wrap):
    check(LOOPS[name], lambda: wrap(distinct_edges()))


@pytest.mark.parametrize("by_row", [True, False])
@pytest.mark.parametrize(
    "pack", [lambda w: (), lambda w: (None,), lambda w: (w,), lambda w: ([w, -w],)]
)
def test_sorting(by_row, pack):
    check(lambda e, w: utils.sort_edge_index(e, *pack(w), sort_by_row=by_row))
    for edges in (distinct_edges, lambda: random_edges(NODES, NODES, EDGES)):
        check(lambda e, w: utils.coalesce(e, *pack(w), sort_by_row=by_row), edges)


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max", "mul"])
def test_to_undirected(reduce):
    check(lambda e, w: utils.to_undirected(e, w, reduce=reduce), attribute=lambda: rows(3))


@pytest.mark.parametrize("relabels", [False, True])
@pytest.mark.parametrize("subset", [torch.tensor([7, 2, 3, 9]), torch.arange(NODES) % 3 > 0])
def test_subgraph(subset, relabels):
    check(lambda e, w: utils.subgraph(subset, e, w, relabels, return_edge_mask=True))
    check(lambda e, w: utils.subgraph(subset, e, None, relabels, NODES))


def test_degrees_and_masks():
    def after_a_layer(edges, *more):
        nn.SimpleConv()(torch.ones(NODES, 2), edges)
        with operators_called() as called:
            degrees = [utils.degree(row, *more) for row in edges]
        assert ("aten::scatter_add_" in called) == (consumers.FEWEST_ELEMENTS > 0)
        return degrees

    check_both(lambda: after_a_layer(distinct_edges()))
    check_both(lambda: after_a_layer(distinct_edges(), NODES + 3, torch.int64))
    check(lambda e, w: rgcn_conv.masked_edge_index(e, w > 0.5))


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize("shape", [(), (3,), (2, 20)])
@pytest.mark.parametrize("count", [None, NODES + 2])
@pytest.mark.parametrize("kept_from", [1, 1000])
def test_scatter(reduce, shape, count, kept_from, monkeypatch):
    monkeypatch.setattr(consumers, "FEWEST_KEPT", kept_from)
    check(lambda e, w: utils.scatter(w, e[1], 0, count, reduce), attribute=lambda: rows(*shape))


@pytest.mark.parametrize("shape", [(), (3,), (2, 4)])
def test_softmax(shape):
    ptr = torch.tensor([0, 0, 40, 41, EDGES])
    check(lambda e, w: utils.softmax(w * 50, e[1]).mul_(2), attribute=lambda: rows(*shape))
    check(lambda e, w: utils.softmax(w, None, ptr), attribute=lambda: rows(*shape))


@pytest.mark.parametrize(
    "pool", [nn.global_add_pool, nn.global_mean_pool, nn.global_max_pool, utils.to_dense_batch]
)
def test_batches_of_graphs(pool):
    if pool is utils.to_dense_batch:
        check_both(lambda: with_gradients(pool(x := rows(5), distinct_edges()[1].sort()[0]), [x]))
    else:
        check(lambda e, w: pool(w, e[1].sort()[0]), attribute=lambda: rows(5))


@pytest.mark.parametrize(
    "call",
    [
        lambda e: gcn_conv.gcn_norm(e, None, NODES - 1, add_self_loops=False),
        lambda e: utils.degree(e[1], NODES - 1),
        lambda e: utils.scatter(torch.ones(EDGES, 3), e[1], 0, NODES - 1),
        lambda e: utils.scatter(torch.ones(EDGES, 40), e[1], 0, NODES - 1, "max"),
    ],
)
def test_a_missing_node_is_named(call):
    words = rf"names node {NODES - 1}, but there are {NODES - 1} nodes"
    with ours(), pytest.raises((IndexError, RuntimeError), match=words):
        call(distinct_edges())


@pytest.mark.parametrize("shape", [(), (2, 3)])
def test_a_result_is_no_view(shape):
    def run():
        edges, given = distinct_edges(), rows(*shape)
        results = [utils.scatter(given, edges[1], reduce=each) for each in ("sum", "max")]
        results += [utils.softmax(given, edges[1]), gcn_conv.gcn_norm(edges, rows())[1]]
        return [each.detach_() for each in results]

    check_both(run)


def test_a_result_may_be_written_to():
    def run():
        edges = distinct_edges()
        for each in (*gcn_conv.gcn_norm(edges), utils.degree(edges[1], dtype=torch.int64)):
            each.zero_()
        return gcn_conv.gcn_norm(edges), utils.degree(edges[1], dtype=torch.int64)

    check_both(run)


@pytest.mark.parametrize("layer", [nn.GCNConv, nn.GATConv])
def test_groupings_die_with_the_edges(layer):
    gc.collect()
    before, edges = set(ids._ALIVE), random_edges(50, 50, 500)
    with ours():
        layer(4, 4)(torch.ones(50, 4), edges).sum().backward()
    kept = [weakref.ref(each) for key, each in ids._ALIVE.items() if key not in before]
    assert kept
    del edges
    assert all(each() is None for each in kept)


def test_edges_that_change_in_every_step_leave_few_groupings():
    gc.collect()
    before, edges, layer = len(ids._ALIVE), random_edges(50, 50, 20_000), nn.GCNConv(4, 4)
    with ours():
        for _ in range(20):
            layer(torch.ones(50, 4), edges.random_(50))
    assert len(ids._ALIVE) - before <= 4
