"""Samples of a graph in CSR form. include/sparsel/sampling.h has the contracts."""

# mypy: disable-error-code="empty-body"

import torch
from torch import Tensor

from ..library import data_dependent_size, declare
from ..schemas import Size


def as_vector(ids: Tensor) -> Tensor:
    """Drops the dimensions of size 1 around a vector, such as the one that `nonzero` leaves."""
    return ids if ids.dim() == 1 or ids.squeeze().dim() > 1 else ids.flatten()


def key_tensor() -> Tensor:
    """One draw from torch's CPU generator, which decides a whole sample."""
    return torch.randint(0x7FFF_FFFF_FFFF_FFFF, [1], device="cpu")


def next_key() -> int:
    return int(key_tensor())


def random_walk(rowptr: Tensor, col: Tensor, start: Tensor, length: int) -> Tensor:
    return random_walk_kernel(rowptr, col, start, length, next_key())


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
