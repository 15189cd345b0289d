import math

import pytest
import torch
from scipy.spatial import KDTree

import pyg_lib
import torch_cluster as tc

LINE = torch.tensor([0.0, 1, 5, 6])


@pytest.mark.parametrize(("count", "dims"), [(20_000, 3), (1500, 64)])
def test_large_clouds_against_a_tree_at_any_thread_count(count, dims):
    x, threads = torch.randn(count, dims), torch.get_num_threads()
    edges, picks = tc.knn_graph(x, 10), tc.fps(x, ratio=0.1, random_start=False)
    lengths = (x[edges[0]] - x[edges[1]]).norm(dim=1).view(count, 10)
    torch.testing.assert_close(lengths, torch.tensor(KDTree(x).query(x, 11)[0][:, 1:]).float())
    assert KDTree(x[picks[:-1]]).query(x)[0].argmax() == picks[-1]
    torch.set_num_threads(1 if threads > 1 else 3)
    try:
        assert torch.equal(tc.knn_graph(x, 10), edges)
        assert torch.equal(tc.fps(x, ratio=0.1, random_start=False), picks)
    finally:
        torch.set_num_threads(threads)


def test_duplicates_leave_k():
    edges = tc.knn_graph(torch.zeros(200_000, 3), 2)
    assert edges[0, :8].tolist() == [1, 2, 0, 2, 0, 1, 0, 1]
    assert edges.size(1) == 400_000


def test_a_radius_keeps_the_nearest():
    assert tc.radius_graph(LINE[:3], 9, max_num_neighbors=1).tolist() == [[1, 0, 1], [0, 1, 2]]
    assert tc.radius_graph(LINE, 1).numel() == 0
    x, centre = torch.rand(1000, 2), torch.full([1, 2], 0.5)
    assert torch.equal(tc.radius(x, centre, 0.45), tc.knn(x, centre, 32))
    assert tc.radius_graph(LINE, 2, max_num_neighbors=2**62).size(1) == 4


def test_flows_loops_and_batches():
    batch = torch.tensor([0, 2, 2, 2])
    assert tc.knn_graph(LINE, 1, batch).tolist() == [[2, 3, 2], [1, 2, 3]]
    assert tc.knn_graph(LINE, 1, batch, flow="target_to_source").tolist() == [[1, 2, 3], [2, 3, 2]]
    assert tc.knn_graph(LINE, 1, batch, loop=True, batch_size=5).tolist() == [[0, 1, 2, 3]] * 2
    assert tc.nearest(LINE, torch.tensor([9.0, 0, 7]), batch, torch.tensor([0, 2, 2])).tolist() == [
        0,
        1,
        2,
        2,
    ]
    assert pyg_lib.ops.nearest(LINE[:, None], torch.tensor([[7.0], [0]])).tolist() == [1, 1, 0, 0]


def test_fps():
    assert tc.fps(
        LINE, ptr=[0, 1, 4], ratio=torch.tensor([1.0, 0.5]), random_start=False
    ).tolist() == [0, 1, 3]
    assert tc.fps(LINE, ptr=torch.tensor([1, 4]), random_start=False).tolist() == [1, 3]
    assert tc.fps(torch.zeros(4, 2), ratio=1.0, random_start=False).tolist() == [0, 1, 2, 3]
    x, samples = torch.randn(500, 3), []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        samples.append(tc.fps(x).tolist())
    assert samples[0] == samples[1] != samples[2]


def test_grids():
    pos, size = torch.tensor([[0.0, 0], [11, 9], [2, 8], [8, 3]]), torch.tensor([5.0, 5])
    assert tc.grid_cluster(pos, size).tolist() == [0, 5, 3, 1]
    assert tc.grid_cluster(pos, size, torch.zeros(2), torch.full([2], 19.0)).tolist() == [
        0,
        6,
        4,
        1,
    ]
    wide = torch.tensor([-2048, 2047], dtype=torch.float16)
    assert tc.grid_cluster(wide, torch.ones(1, dtype=torch.float16)).tolist() == [0, 4095]
    assert pyg_lib.ops.grid_cluster(pos[:0], size).tolist() == []


UNSORTED = torch.tensor([0, 1, 0, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tc.knn_graph(LINE, 1, UNSORTED), r"batch must not decrease, but .*\[2\] is 0"),
        (lambda: tc.fps(LINE, UNSORTED), "fps: batch must not decrease"),
        (lambda: tc.knn(LINE, LINE, 1, UNSORTED * 0, UNSORTED), "knn: batch_y must not decrease"),
        (lambda: tc.knn_graph(LINE, 1, UNSORTED - 1), r"batch\[0\] is -1"),
        (lambda: tc.knn_graph(LINE, 1, torch.arange(4), batch_size=2), r"batch\[2\] is 2"),
        (lambda: tc.radius_graph(LINE, 1, UNSORTED[:2]), "batch has 2 ids for 4 points"),
        (lambda: tc.knn(LINE, LINE, 1, torch.arange(4)), "need both batch_x and batch_y"),
        (lambda: tc.knn_graph(LINE, 1, flow="up"), "flow must be"),
        (lambda: tc.radius_graph(LINE, -1), "radius: r must be"),
        (lambda: tc.fps(LINE / LINE), r"fps: src\[0\] has a coordinate that is NaN"),
        (lambda: tc.fps(LINE, ratio=math.nan), "fps: ratio must be finite"),
        (lambda: tc.nearest(LINE / LINE, LINE), r"nearest: x\[0\] has a coordinate"),
        (lambda: tc.nearest(LINE, LINE, torch.arange(4)), r"x\[1\] is in a cloud that"),
        (lambda: tc.grid_cluster(1 / LINE, torch.ones(1)), r"pos\[0\] has a coordinate"),
        (lambda: tc.grid_cluster(LINE, torch.zeros(1)), "size must be positive"),
        (lambda: tc.grid_cluster(LINE, torch.tensor([1e-20])), r"2\^63 cells"),
        (lambda: tc.random_walk(UNSORTED, UNSORTED, UNSORTED, 2, coalesced=False), "row must not"),
        (lambda: tc.random_walk(UNSORTED, UNSORTED, UNSORTED, 2, p=0), "p must be positive"),
        (lambda: tc.random_walk(UNSORTED, UNSORTED, -UNSORTED, 2, q=2), r"start\[1\] is -1"),
        (lambda: tc.graclus_cluster(UNSORTED, UNSORTED, num_nodes=1), r"row\[\d\] is 1"),
        (lambda: tc.neighbor_sampler(UNSORTED, torch.tensor([0, 1]), 2), r"start\[1\] is 1"),
    ],
)
def test_errors(call, message):
    with pytest.raises((ValueError, IndexError), match=message):
        call()
