"""Samples of a graph in CSR form. include/sparsel/sampling.h has the contracts."""

# mypy: disable-error-code="empty-body"

import torch
from torch import Tensor

from ..checks import check_ids
from ..library import data_dependent_size, declare
from ..schemas import Size
from .shares import share_of


def as_vector(ids: Tensor) -> Tensor:
    """Drops the dimensions of size 1 around a vector, such as the one that `nonzero` leaves."""
    return ids if ids.dim() == 1 or ids.squeeze().dim() > 1 else ids.flatten()


def next_key() -> int:
    """One draw from torch's CPU generator, which decides a whole sample."""
    return int(torch.randint(0x7FFF_FFFF_FFFF_FFFF, [1], device="cpu"))


def random_walk(rowptr: Tensor, col: Tensor, start: Tensor, length: int) -> Tensor:
    return random_walk_kernel(rowptr, col, start, length, next_key())


def biased_walk(
    rowptr: Tensor, col: Tensor, start: Tensor, length: int, p: float, q: float, with_edges: bool
) -> tuple[Tensor, Tensor]:
    """(nodes, edges), in the dtype of `start`. Without `with_edges`, the latter is empty."""
    ids = as_vector(start).long()
    if p == q == 1 and not with_edges and rowptr.dtype == col.dtype == torch.int64:
        return random_walk(rowptr, col, ids, length).to(start.dtype), start[:0]
    walks = biased_walk_kernel(rowptr, col, ids, length, p, q, with_edges, next_key())
    return walks[0].to(start.dtype), walks[1].to(start.dtype)


def match_nodes(rowptr: Tensor, col: Tensor, weight: Tensor | None) -> Tensor:
    if weight is not None:  # On the host, as some devices have no float64.
        weight = as_vector(weight.detach()).cpu().double()
    return match_nodes_kernel(rowptr.cpu(), col.cpu(), weight, next_key()).to(col.device)


def sample_entries(rows: Tensor, rowptr: Tensor, count: int, ratio: float) -> Tensor:
    """Positions in each of the rows: `count` of them, or unless that is positive, a share."""
    return sample_share(rowptr, as_vector(rows).long(), count, ratio, next_key())


@declare(lambda rows: rows.new_empty(data_dependent_size()), is_native=False)
def sample_share(rowptr: Tensor, rows: Tensor, count: Size, ratio: float, key: Size) -> Tensor:
    counts = torch.full_like(rows, count)
    if count < 1:
        check_ids("rows", rows, rowptr.numel() - 1)
        lengths = (rowptr[rows + 1] - rowptr[rows]).cpu()
        counts = share_of(lengths, lengths.new_tensor(ratio, dtype=torch.float64)).to(rows.device)
    return sample_entries_kernel(rowptr, rows, counts, key)


def sample_columns(rowptr: Tensor, col: Tensor, n: int, rows: Tensor, count: int) -> Tensor:
    return sample_columns_kernel(rowptr, col, n, rows, count, next_key())


def sample_block(
    rowptr: Tensor, col: Tensor, rows: Tensor, count: int, replace: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """(rowptr, col, nodes, edge), with sorted rows."""
    return sample_block_kernel(rowptr, col, rows, count, replace, True, next_key())


def whole_block(rowptr: Tensor, col: Tensor, rows: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """As `sample_block`, with every entry in its old order."""
    return sample_block_kernel(rowptr, col, rows, -1, False, False, 0)


def sample_ego_networks(
    rowptr: Tensor, col: Tensor, seeds: Tensor, depth: int, count: int, replace: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    """(rowptr, col, nodes, edge, ptr, root)."""
    key = next_key()
    return sample_ego_networks_kernel(rowptr, col, seeds, depth, count, replace, key)


@declare(lambda col, start, length: col.new_empty(start.numel(), length + 1), on_host=True)
def random_walk_kernel(
    rowptr: Tensor, col: Tensor, start: Tensor, length: Size, key: Size
) -> Tensor:
    """A row of length + 1 nodes for each start."""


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


@declare(lambda col, rows, count: col.new_empty(rows.numel(), count), on_host=True)
def sample_columns_kernel(
    rowptr: Tensor, col: Tensor, n: Size, rows: Tensor, count: Size, key: Size
) -> Tensor:
    """`count` columns of each of the rows."""


def _block_shapes(col: Tensor, rows: Tensor) -> tuple[Tensor, ...]:
    nodes, edges = data_dependent_size(), data_dependent_size()
    return tuple(map(col.new_empty, (rows.numel() + 1, edges, nodes, edges)))


@declare(_block_shapes, on_host=True)
def sample_block_kernel(
    rowptr: Tensor, col: Tensor, rows: Tensor, count: Size, replace: bool, sort: bool, key: Size
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """(rowptr, col, nodes, edge)."""


@declare(
    lambda ids: (ids.new_empty(ids.numel()), ids.new_empty(data_dependent_size())), on_host=True
)
def relabel(ids: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """(labels, nodes)."""


@declare(lambda col: tuple(map(col.new_empty, [data_dependent_size()] * 3)), on_host=True)
def induced_subgraph(
    rowptr: Tensor, col: Tensor, nodes: Tensor, sort: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """(row, col, edge)."""


def _ego_shapes(col: Tensor, seeds: Tensor) -> tuple[Tensor, ...]:
    nodes, edges, roots = data_dependent_size(), data_dependent_size(), seeds.numel()
    return tuple(map(col.new_empty, (nodes + 1, edges, nodes, edges, roots + 1, roots)))


@declare(_ego_shapes, on_host=True)
def sample_ego_networks_kernel(
    rowptr: Tensor, col: Tensor, seeds: Tensor, depth: Size, count: Size, replace: bool, key: Size
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    """(rowptr, col, nodes, edge, ptr, root)."""
