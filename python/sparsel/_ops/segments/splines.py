"""The B-spline kernels of SplineCNN (Fey et al., 2018), made of other operators."""

import torch
from torch import Tensor

from ..checks import FLOATS, INDEX_DTYPES, check_dtype, check_shape
from ..errors import bad_argument
from ..graph.spmm import spmm
from ..reduce import widened
from .by_ids import take_by_ids
from .grouping import group_ids
from .products import segment_matmul


def _pieces(at: Tensor, degree: int) -> list[Tensor]:
    """The uniform B-splines that are not zero at a place in [0, 1) between two knots."""
    rest = 1 - at
    if degree == 1:
        return [rest, at]
    if degree == 2:
        return [rest * rest / 2, at * rest + 0.5, at * at / 2]
    return [
        rest**3 / 6,
        2 / 3 - at * at * (1 - at / 2),
        2 / 3 - rest * rest * (1 - rest / 2),
        at**3 / 6,
    ]


def spline_basis(
    pseudo: Tensor, kernel_size: Tensor, is_open_spline: Tensor, degree: int
) -> tuple[Tensor, Tensor]:
    """For each edge, (degree + 1) ** dimensions products, and the weights that they belong to."""
    check_dtype("pseudo", pseudo, FLOATS)
    if pseudo.dim() != 2:
        raise bad_argument("pseudo", f" must be 2-D, but has shape {list(pseudo.shape)}")
    if degree not in (1, 2, 3):
        raise bad_argument("degree", f" must be 1, 2 or 3, but is {degree}")
    check_shape("kernel_size", kernel_size, [pseudo.size(1)])
    check_shape("is_open_spline", is_open_spline, [pseudo.size(1)])
    sizes = kernel_size.long()
    # Edges come last until the end, so that each step is a loop over long rows.
    places = widened(pseudo).T * (sizes - degree * is_open_spline.long()).unsqueeze(1)
    knots = places.detach().floor()
    pieces = torch.stack(_pieces(places - knots, degree), 1)
    steps = torch.arange(degree + 1, device=pseudo.device).unsqueeze(1)
    ids = (knots.long().unsqueeze(1) + steps) % sizes.view(-1, 1, 1)
    basis, index = places.new_ones(1, pseudo.size(0)), ids.new_zeros(1, pseudo.size(0))
    for dim in reversed(range(pseudo.size(1))):
        basis = (basis.unsqueeze(1) * pieces[dim]).flatten(0, 1)
        index = ((index * sizes[dim]).unsqueeze(1) + ids[dim]).flatten(0, 1)
    return basis.T.contiguous().to(pseudo.dtype), index.T.contiguous()


def spline_weighting(x: Tensor, weight: Tensor, basis: Tensor, weight_index: Tensor) -> Tensor:
    """out[e] = the sum over s of basis[e, s] * x[e] @ weight[weight_index[e, s]]."""
    if (x.dim(), weight.dim(), basis.dim()) != (2, 3, 2):
        shapes = ", ".join(str(list(each.shape)) for each in (x, weight, basis))
        raise ValueError(f"x, weight and basis must have 2, 3 and 2 dimensions, but are {shapes}")
    edges, terms = x.size(0), basis.size(1)
    check_shape("basis", basis, [edges, terms])
    check_shape("weight_index", weight_index, [edges, terms])
    check_dtype("weight_index", weight_index, INDEX_DTYPES)
    ptr, order = group_ids(weight_index.flatten(), weight.size(0))
    products = segment_matmul(ptr, take_by_ids(order // terms, x), weight)
    positions = torch.arange(edges * terms, device=x.device)
    places = positions.scatter(0, order.long(), positions)
    rowptr = torch.arange(edges + 1, device=x.device) * terms
    return spmm(rowptr, places, basis.flatten(), products, "sum")
