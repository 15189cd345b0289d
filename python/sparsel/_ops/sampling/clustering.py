"""The samplers of torch_cluster and pyg-lib. include/sparsel/sampling.h has the contracts.

Compiled programs call their raw operators, inside which no number can be read from a tensor. So
each key travels as a tensor, to an operator that the compiler does not look into.
"""

# mypy: disable-error-code="empty-body"

import torch
from torch import Tensor

from ..checks import check_ids
from ..library import data_dependent_size, declare
from ..schemas import Size
from .sampling import as_vector, key_tensor, random_walk_kernel
from .shares import share_of


def _walk_shapes(start: Tensor, length: int, with_edges: bool) -> tuple[Tensor, Tensor]:
    walks = start.numel()
    return start.new_empty(walks, length + 1), start.new_empty(walks, length if with_edges else 0)


@declare(_walk_shapes, on_host=True)
def biased_walk_kernel(
    rowptr: Tensor,
    col: Tensor,
    start: Tensor,
    length: Size,
    p: float,
    q: float,
    with_edges: bool,
    key: Size,
) -> tuple[Tensor, Tensor]:
    """(nodes, edges)."""


@declare(lambda rowptr: rowptr.new_empty(rowptr.numel() - 1, dtype=torch.int64), on_host=True)
def match_nodes_kernel(rowptr: Tensor, col: Tensor, weight: Tensor | None, key: Size) -> Tensor:
    """A label for each node."""


@declare(lambda rows: rows.new_empty(data_dependent_size()), on_host=True)
def sample_entries_kernel(rowptr: Tensor, rows: Tensor, counts: Tensor, key: Size) -> Tensor:
    """The positions, row by row."""


@declare(_walk_shapes, is_native=False)
def keyed_walk(
    rowptr: Tensor,
    col: Tensor,
    start: Tensor,
    length: Size,
    p: float,
    q: float,
    with_edges: bool,
    key: Tensor,
) -> tuple[Tensor, Tensor]:
    if p == q == 1 and not with_edges and rowptr.dtype == col.dtype == torch.int64:
        return random_walk_kernel(rowptr, col, start, length, int(key)), start.new_empty(
            len(start), 0
        )
    return biased_walk_kernel(rowptr, col, start, length, p, q, with_edges, int(key))


def biased_walk(
    rowptr: Tensor, col: Tensor, start: Tensor, length: int, p: float, q: float, with_edges: bool
) -> tuple[Tensor, Tensor]:
    """(nodes, edges), in the dtype of `start`. Without `with_edges`, the latter is empty."""
    nodes, edges = keyed_walk(rowptr, col, as_ids(start), length, p, q, with_edges, key_tensor())
    return nodes.to(start.dtype), edges.to(start.dtype)


def as_ids(ids: Tensor) -> Tensor:
    """An int64 vector. Floats are left for the kernel to refuse."""
    return as_vector(ids if ids.is_floating_point() else ids.long())


@declare(lambda rowptr: rowptr.new_empty(rowptr.numel() - 1, dtype=torch.int64), is_native=False)
def keyed_matching(rowptr: Tensor, col: Tensor, weight: Tensor | None, key: Tensor) -> Tensor:
    if weight is not None:  # On the host, as some devices have no float64.
        weight = as_vector(weight).cpu().double()
    return match_nodes_kernel(rowptr.cpu(), col.cpu(), weight, int(key)).to(rowptr.device)


def match_nodes(rowptr: Tensor, col: Tensor, weight: Tensor | None) -> Tensor:
    return keyed_matching(rowptr, col, None if weight is None else weight.detach(), key_tensor())


@declare(lambda rows: rows.new_empty(data_dependent_size()), is_native=False)
def keyed_entries(rowptr: Tensor, rows: Tensor, count: Size, ratio: float, key: Tensor) -> Tensor:
    counts = torch.full_like(rows, count)
    if count < 1:
        check_ids("rows", rows, rowptr.numel() - 1)
        lengths = (rowptr[rows + 1] - rowptr[rows]).cpu()
        counts = share_of(lengths, lengths.new_tensor(ratio, dtype=torch.float64)).to(rows.device)
    return sample_entries_kernel(rowptr, rows, counts, int(key))


def sample_entries(rows: Tensor, rowptr: Tensor, count: int, ratio: float) -> Tensor:
    """Positions in each of the rows: `count` of them, or unless that is positive, a share."""
    return keyed_entries(rowptr, as_ids(rows), count, ratio, key_tensor())
