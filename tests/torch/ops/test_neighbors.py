import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sparsel._ops.neighbors.farthest import farthest_points, farthest_points_kernel
from sparsel._ops.neighbors.search import find_neighbors, find_neighbors_kernel
from tests.torch.ops.cases import FLOATS, check_views, ids, strided, tensor


def lattice(count, dims, side, seed=0):
    """Whole numbers, so that distances are exact and many tie."""
    return np.random.default_rng(seed).integers(0, side, (count, dims)).astype(np.float32)


def pointers(sizes):
    return np.cumsum([0, *sizes])


def brute_force(x, y, sizes_x, sizes_y, k, radius, skips):
    pairs, ptr_x, ptr_y = [], pointers(sizes_x), pointers(sizes_y)
    for cloud in range(min(len(sizes_x), len(sizes_y))):
        points = np.arange(*ptr_x[cloud : cloud + 2])
        for query in range(*ptr_y[cloud : cloud + 2]):
            distances = np.square(x[points].astype(float) - y[query]).sum(1)
            order = np.argsort(distances, kind="stable")
            order = order[(distances[order] < radius**2) & ((points[order] != query) | (not skips))]
            pairs += [(query, point) for point in points[order[:k]]]
    return np.array(pairs).reshape(-1, 2).T.tolist()


def check_search(x, y, sizes_x, sizes_y, k, radius=math.inf, skips=False):
    known, ptr_x = tensor(x), ids(pointers(sizes_x))
    asked, ptr_y = (known, ptr_x) if x is y else (tensor(y), ids(pointers(sizes_y)))
    found = find_neighbors(known, asked, ptr_x, ptr_y, k, radius, False, skips)
    assert found.tolist() == brute_force(x, y, sizes_x, sizes_y, k, radius, skips)


@pytest.mark.parametrize(("dims", "side"), [(1, 40), (2, 2), (3, 50), (9, 4), (67, 2)])
@pytest.mark.parametrize(("k", "radius"), [(1, math.inf), (20, math.inf), (8, 6), (290, 40)])
def test_searches_against_brute_force(dims, side, k, radius):
    sizes = [17, 0, 1, 300]
    x = lattice(sum(sizes), dims, side)
    check_search(x, x, sizes, sizes, k, radius, skips=True)
    check_search(x, lattice(75, dims, side, seed=1), sizes, [1, 2, 0, 70, 2], k, radius)


@settings(max_examples=25)
@given(
    sizes=st.lists(st.tuples(st.integers(0, 20), st.integers(0, 5)), max_size=4),
    k=st.integers(0, 25),
    radius=st.sampled_from([0, 1, 2.5, math.inf]),
    skips=st.booleans(),
)
def test_small_batches(sizes, k, radius, skips):
    sizes_x, sizes_y = ([each[side] for each in sizes] for side in (0, 1))
    x, y = lattice(sum(sizes_x), 2, 4), lattice(sum(sizes_y), 2, 4, seed=1)
    check_search(x, y, sizes_x, sizes_y, k, radius, skips)


def test_densities_that_differ_by_far():
    x = lattice(400, 2, 30) * np.float32(2.0) ** (np.arange(400, dtype=np.float32) % 5 * 4)[:, None]
    found = find_neighbors(tensor(x).double(), tensor(x).double(), None, None, 6)
    assert found.tolist() == brute_force(x, x, [400], [400], 6, math.inf, False)


@pytest.mark.parametrize("scale", [2.0**-100, 2.0**100])
def test_distances_keep_their_range(scale):
    x = lattice(90, 3, 9) * np.float32(scale)
    check_search(x, x, [90], [90], 3, 4 * scale, skips=True)


@pytest.mark.parametrize("dtype", [*FLOATS, torch.int64])
def test_any_dtype(dtype):
    x, y = tensor([0, 300, 600]).to(dtype), tensor([1000]).to(dtype)
    assert find_neighbors(x, y, None, None, 1).tolist() == [[0], [2]]


def test_cosine():
    x = tensor([[1.0, 0], [9, 1], [0, 1], [1, 9], [0, 0], [-1, -1]])
    found = find_neighbors(x, x, None, None, 1, math.inf, True, True)
    assert found[1, :4].tolist() == [1, 0, 3, 2]
    assert found[1, 5] == 4


def greedy(x, count, start):
    covered, picks = np.full(len(x), np.inf), [start]
    while len(picks) < count:
        covered = np.minimum(covered, np.square(x - x[picks[-1]]).sum(1))
        covered[picks[-1]] = -1
        picks.append(covered.argmax())
    return picks[:count]


@pytest.mark.parametrize(("dims", "side"), [(1, 3), (3, 60), (20, 3)])
def test_farthest_points_against_brute_force(dims, side):
    sizes, counts, starts = [3, 0, 300, 17], [5, 0, 40, 17], [2, 0, 299, 4]
    x, ptr = lattice(sum(sizes), dims, side), pointers(sizes)
    expected = [
        first + pick
        for first, end, count, start in zip(ptr, ptr[1:], counts, starts, strict=False)
        for pick in greedy(x[first:end], count, start)
    ]
    found = farthest_points_kernel(tensor(x), ids(ptr), ids(counts), ids(starts))
    assert found.tolist() == expected


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("n", "ratio", "count"), [(13, 7 / 13, 7), (50, 0.3, 15), (100, 0.07, 7), (9, 0.5, 5)]
)
def test_a_ratio_gives_the_count_that_it_stands_for(n, ratio, count, dtype):
    share = torch.tensor(ratio, dtype=dtype)
    assert len(farthest_points(tensor(lattice(n, 2, 99)), ids([0, n]), share, True)) == count


def test_views():
    x, ptr = tensor(lattice(30, 3, 9)), ids([0, 10, 30])
    check_views(find_neighbors_kernel, (x, ptr, x + 1, ptr, 3, 5.0, False, True), strided)
    check_views(farthest_points_kernel, (x, ptr, ids([2, 3]), ids([1, 0])), strided)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": [[0.0], [math.nan]]}, r"x\[1\] has a coordinate that is NaN"),
        ({"y": [[-math.inf], [0.0]]}, r"y\[0\] has a coordinate that is infinite"),
        ({"y": [[0.0, 1.0]]}, r"y must have shape \[1, 1\]"),
        ({"x": [[], []]}, "x must have a coordinate"),
        ({"ptr_x": [0, 3]}, "ptr_x must run from 0 to 2"),
        ({"ptr_y": [0, 3, 2]}, "ptr_y must not decrease"),
        ({"k": -1}, "k must not be negative"),
        ({"radius": math.nan}, "radius must be a number"),
    ],
)
def test_errors(changes, message):
    fine = {"x": [[0.0], [1.0]], "y": [[0.0], [1.0]], "ptr_x": None, "ptr_y": None, "k": 1}
    given = {
        name: tensor(each) if isinstance(each, list) else each
        for name, each in (fine | changes).items()
    }
    with pytest.raises(ValueError, match=f"find_neighbors: {message}"):
        find_neighbors(**given)


def test_errors_of_farthest_points():
    x = tensor([[0.0], [1.0]])
    with pytest.raises(IndexError, match=r"starts\[0\] is 2, outside \[0, 2\)"):
        farthest_points_kernel(x, None, ids([1]), ids([2]))
    with pytest.raises(IndexError, match=r"counts\[0\] is -1"):
        farthest_points_kernel(x, None, ids([-1]), ids([0]))
    with pytest.raises(ValueError, match=r"x\[0\] has a coordinate that is NaN"):
        farthest_points_kernel(x / x, None, ids([1]), ids([0]))
