"""Products, reductions, splines and point clouds."""

import torch
from torch import Tensor

from sparsel._ops.graph.convert import ptr2ind
from sparsel._ops.segments import composites

from .._operators import public
from ._reductions import (  # noqa: F401
    gather_coo,
    gather_csr,
    scatter,
    scatter_add,
    scatter_max,
    scatter_mean,
    scatter_min,
    scatter_mul,
    scatter_sum,
    segment_add_coo,
    segment_add_csr,
    segment_coo,
    segment_csr,
    segment_max_coo,
    segment_max_csr,
    segment_mean_coo,
    segment_mean_csr,
    segment_min_coo,
    segment_min_csr,
    segment_sum_coo,
    segment_sum_csr,
)


@public
def grouped_matmul(
    inputs: list[Tensor], others: list[Tensor], biases: list[Tensor] | None = None
) -> list[Tensor]:
    """inputs[i] @ others[i] + biases[i]."""
    products = torch.ops.pyg.grouped_matmul(inputs, others)
    if biases is None:
        return products
    return [product + biases[at] for at, product in enumerate(products)]


@public
def segment_matmul(
    inputs: Tensor, ptr: Tensor, other: Tensor, bias: Tensor | None = None
) -> Tensor:
    """inputs[ptr[i]:ptr[i + 1]] @ other[i] + bias[i]."""
    out = torch.ops.pyg.segment_matmul(inputs, ptr, other)
    if bias is None:
        return out
    rows = bias.unsqueeze(-1).flatten(1)
    return out.add_(gather_coo(rows, ptr2ind(ptr.to(out.device).long(), out.size(0))))


def sampled_add(
    left: Tensor, right: Tensor, left_index: Tensor | None = None, right_index: Tensor | None = None
) -> Tensor:
    """left[left_index] + right[right_index]."""
    return torch.ops.pyg.sampled_op(left, right, left_index, right_index, "add")


def sampled_sub(
    left: Tensor, right: Tensor, left_index: Tensor | None = None, right_index: Tensor | None = None
) -> Tensor:
    return torch.ops.pyg.sampled_op(left, right, left_index, right_index, "sub")


def sampled_mul(
    left: Tensor, right: Tensor, left_index: Tensor | None = None, right_index: Tensor | None = None
) -> Tensor:
    return torch.ops.pyg.sampled_op(left, right, left_index, right_index, "mul")


def sampled_div(
    left: Tensor, right: Tensor, left_index: Tensor | None = None, right_index: Tensor | None = None
) -> Tensor:
    return torch.ops.pyg.sampled_op(left, right, left_index, right_index, "div")


@public
def index_sort(inputs: Tensor, max_value: int | None = None) -> tuple[Tensor, Tensor]:
    """(values, order) of a stable sort."""
    return torch.ops.pyg.index_sort(inputs, max_value)


def softmax_csr(src: Tensor, ptr: Tensor, dim: int = 0) -> Tensor:
    return torch.ops.pyg.softmax_csr(src, ptr, dim + src.dim() if dim < 0 else dim)


@public
def scatter_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None
) -> Tensor:
    return composites.softmax(src, index, dim, dim_size)


@public
def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None, eps: float = 1e-12
) -> Tensor:
    return composites.log_softmax(src, index, dim, dim_size, eps)


@public
def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    return composites.std(src, index, dim, out, dim_size, unbiased, 0.0)


@public
def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    """An empty slot gives 0, or keeps what `out` holds."""
    return composites.logsumexp(src, index, dim, out, dim_size, eps, False)


def spline_basis(
    pseudo: Tensor, kernel_size: Tensor, is_open_spline: Tensor, degree: int = 1
) -> tuple[Tensor, Tensor]:
    """(basis, weight_index) for coordinates in [0, 1]."""
    return torch.ops.pyg.spline_basis(pseudo, kernel_size, is_open_spline, degree)


def spline_weighting(x: Tensor, weight: Tensor, basis: Tensor, weight_index: Tensor) -> Tensor:
    """The sum over s of basis[e, s] * x[e] @ weight[weight_index[e, s]]."""
    return torch.ops.pyg.spline_weighting(x, weight, basis, weight_index)


def grid_cluster(
    pos: Tensor, size: Tensor, start: Tensor | None = None, end: Tensor | None = None
) -> Tensor:
    """The cell of each point, the first axis fastest."""
    return torch.ops.pyg.grid_cluster(pos, size, start, end)


def fps(src: Tensor, ptr: Tensor, ratio: float = 0.5, random_start: bool = True) -> Tensor:
    """The ids of ceil(ratio * n) points of each cloud, each the farthest from those before."""
    return torch.ops.pyg.fps(src, ptr, ratio, random_start)


def knn(
    x: Tensor,
    y: Tensor,
    k: int = 1,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    cosine: bool = False,
    num_workers: int = 1,
) -> Tensor:
    """Ids in `y` over ids in `x`, nearest first."""
    return torch.ops.pyg.knn(x, y, ptr_x, ptr_y, k, cosine, num_workers)


def radius(
    x: Tensor,
    y: Tensor,
    r: float = 1.0,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    ignore_same_index: bool = False,
) -> Tensor:
    """As `knn`, of the points that are strictly nearer than `r`."""
    return torch.ops.pyg.radius(
        x, y, ptr_x, ptr_y, r, max_num_neighbors, num_workers, ignore_same_index
    )


def nearest(
    x: Tensor, y: Tensor, ptr_x: Tensor | None = None, ptr_y: Tensor | None = None
) -> Tensor:
    """For each of `x`, the id of the nearest of `y` in its cloud."""
    return torch.ops.pyg.nearest(x, y, ptr_x, ptr_y)


def graclus_cluster(rowptr: Tensor, col: Tensor, weight: Tensor | None = None) -> Tensor:
    """Pairs nodes with a free neighbour, the heaviest or the first. A label is the lower id."""
    return torch.ops.pyg.graclus_cluster(rowptr, col, weight)


def edge_sample(start: Tensor, rowptr: Tensor, count: int = 0, factor: float = 1.0) -> Tensor:
    """The ids of `count` distinct edges of each start, or if that is 0, of this share of them."""
    return torch.ops.pyg.edge_sample(start, rowptr, count, factor)
