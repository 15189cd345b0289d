"""torch_cluster's searches and farthest point sampling, on generated clouds."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from benchmarks.harness.cases import Case, Work
from benchmarks.harness.selection import Selection
from benchmarks.suites.companions import sides

Shape = tuple[int, int, int]  # Clouds, points in each, dimensions.

_K = 20
_MOST = 64  # Of a radius that finds about 24, so that the original seldom stops early.


def _radius(x: Tensor, points: int) -> float:
    cloud = x[:points].numpy()
    return float(np.median(KDTree(cloud).query(cloud[:256], [min(25, points // 2)])[0]))


def _knn_graph(shape: Shape) -> Work:
    import torch_cluster

    x, batch = sides.clouds(*shape)

    def total_lengths(edges: Tensor) -> Tensor:
        return torch.zeros(len(x)).index_add(0, edges[1], (x[edges[0]] - x[edges[1]]).norm(dim=1))

    return Work(partial(torch_cluster.knn_graph, x, _K, batch), comparable=total_lengths)


def _nearest_by_scipy(shape: Shape) -> Work:
    clouds = sides.clouds(*shape)[0].view(shape).numpy()
    return Work(lambda: np.concatenate([KDTree(x).query(x, _K + 1)[0].sum(1) for x in clouds]))


def _radius_graph(shape: Shape) -> Work:
    import torch_cluster

    x, batch = sides.clouds(*shape)
    r = _radius(x, shape[1])

    def is_right(edges: Tensor) -> bool:
        """The original leaves one too many where it stops early."""
        first = x[: shape[1]].numpy()
        within = KDTree(first).query_ball_point(first, r, return_length=True) - 1
        found = edges[1].bincount(minlength=len(x))[: shape[1]].numpy()
        is_complete = np.abs(np.minimum(within, _MOST) - found).max() <= 1
        return is_complete and bool((x[edges[0]] - x[edges[1]]).norm(dim=1).max() < r * 1.0001)

    return Work(partial(torch_cluster.radius_graph, x, r, batch, False, _MOST), comparable=is_right)


def _fps(shape: Shape) -> Work:
    import torch_cluster

    x, batch = sides.clouds(*shape)

    def is_right(ids: Tensor) -> bool:
        """Each pick is no farther from the earlier ones than the last was."""
        picks = x[ids[: min(256, shape[1] // 4)]].double()
        gaps = [float((picks[:at] - picks[at]).norm(dim=1).min()) for at in range(1, len(picks))]
        return len(ids.unique()) == len(x) // 4 and bool((np.diff(gaps) < 1e-5).all())

    return Work(partial(torch_cluster.fps, x, batch, 0.25), comparable=is_right)


def cases(selection: Selection) -> Iterator[Case]:
    scans = [(32, 1024, 3), (8, 8192, 3), (1, 65536, 3)]
    features = [(32, 1024, 64), (4, 4096, 64)]
    if selection.quick:
        scans, features = [(2, 200, 3)], [(2, 100, 64)]
    molecules = [(128 if selection.quick else 1024, 28, 3)]
    for title, shapes in (("3-D clouds", [*molecules, *scans]), ("64-D features", features)):
        group = sides.group(title, "list")
        for shape in shapes:
            data = "{} of {} points".format(*shape)
            yield sides.case(
                group,
                "knn_graph",
                data,
                partial(_knn_graph, shape),
                partial(_nearest_by_scipy, shape),
            )
            yield sides.case(
                group, "radius_graph", data, partial(_radius_graph, shape), sides.valid
            )
    group = sides.group("Farthest point sampling", "list")
    for shape in [*scans[:2], *([] if selection.quick else [(1, 32768, 3)])]:
        yield sides.case(
            group, "fps", "{} of {} points".format(*shape), partial(_fps, shape), sides.valid
        )
