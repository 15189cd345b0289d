"""Samples of a graph in CSR form. include/sparsel/sampling.h has the contracts."""

import torch
from torch import Tensor

from ..host import host_kernel
from ..library import data_dependent_size


def as_vector(ids: Tensor) -> Tensor:
    """Drops the dimensions of size 1 around a vector, such as the one that `nonzero` leaves."""
    return ids if ids.dim() == 1 or ids.squeeze().dim() > 1 else ids.flatten()


def next_key() -> int:
    """One draw from torch's CPU generator, which decides a whole sample."""
    return int(torch.randint(0x7FFF_FFFF_FFFF_FFFF, [1], device="cpu"))


def random_walk(rowptr: Tensor, col: Tensor, start: Tensor, length: int) -> Tensor:
    return torch.ops.sparsel.random_walk(rowptr, col, start, length, next_key())


def sample_columns(rowptr: Tensor, col: Tensor, n: int, rows: Tensor, count: int) -> Tensor:
    return torch.ops.sparsel.sample_columns(rowptr, col, n, rows, count, next_key())


def sample_block(
    rowptr: Tensor, col: Tensor, rows: Tensor, count: int, replace: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """(rowptr, col, nodes, edge), with sorted rows."""
    return torch.ops.sparsel.sample_block(rowptr, col, rows, count, replace, True, next_key())


def whole_block(rowptr: Tensor, col: Tensor, rows: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """As `sample_block`, with every entry in its old order."""
    return torch.ops.sparsel.sample_block(rowptr, col, rows, -1, False, False, 0)


def relabel(ids: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """(labels, nodes)."""
    return torch.ops.sparsel.relabel(ids, known)


def induced_subgraph(
    rowptr: Tensor, col: Tensor, nodes: Tensor, sort: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """(row, col, edge)."""
    return torch.ops.sparsel.induced_subgraph(rowptr, col, nodes, sort)


def sample_ego_networks(
    rowptr: Tensor, col: Tensor, seeds: Tensor, depth: int, count: int, replace: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    """(rowptr, col, nodes, edge, ptr, root)."""
    key = next_key()
    return torch.ops.sparsel.sample_ego_networks(rowptr, col, seeds, depth, count, replace, key)


@host_kernel(
    "random_walk(Tensor rowptr, Tensor col, Tensor start, SymInt length, SymInt key) -> Tensor"
)
def _walk_shapes(rowptr: Tensor, col: Tensor, start: Tensor, length: int, key: int) -> Tensor:
    return col.new_empty(start.numel(), length + 1)


@host_kernel(
    "sample_columns(Tensor rowptr, Tensor col, SymInt n, Tensor rows, SymInt count, SymInt key)"
    " -> Tensor"
)
def _column_shapes(
    rowptr: Tensor, col: Tensor, n: int, rows: Tensor, count: int, key: int
) -> Tensor:
    return col.new_empty(rows.numel(), count)


@host_kernel(
    "sample_block(Tensor rowptr, Tensor col, Tensor rows, SymInt count, bool replace, bool sort,"
    " SymInt key) -> (Tensor, Tensor, Tensor, Tensor)"
)
def _block_shapes(
    rowptr: Tensor, col: Tensor, rows: Tensor, count: int, replace: bool, sort: bool, key: int
) -> tuple[Tensor, ...]:
    nodes, edges = data_dependent_size(), data_dependent_size()
    return tuple(map(col.new_empty, (rows.numel() + 1, edges, nodes, edges)))


@host_kernel("relabel(Tensor ids, Tensor known) -> (Tensor, Tensor)")
def _relabel_shapes(ids: Tensor, known: Tensor) -> tuple[Tensor, ...]:
    return ids.new_empty(ids.numel()), ids.new_empty(data_dependent_size())


@host_kernel(
    "induced_subgraph(Tensor rowptr, Tensor col, Tensor nodes, bool sort)"
    " -> (Tensor, Tensor, Tensor)"
)
def _subgraph_shapes(rowptr: Tensor, col: Tensor, nodes: Tensor, sort: bool) -> tuple[Tensor, ...]:
    return tuple(map(col.new_empty, [data_dependent_size()] * 3))


@host_kernel(
    "sample_ego_networks(Tensor rowptr, Tensor col, Tensor seeds, SymInt depth, SymInt count,"
    " bool replace, SymInt key) -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)"
)
def _ego_shapes(
    rowptr: Tensor, col: Tensor, seeds: Tensor, depth: int, count: int, replace: bool, key: int
) -> tuple[Tensor, ...]:
    nodes, edges, roots = data_dependent_size(), data_dependent_size(), seeds.numel()
    return tuple(map(col.new_empty, (nodes + 1, edges, nodes, edges, roots + 1, roots)))
