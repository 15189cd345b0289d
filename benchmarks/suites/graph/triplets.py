"""GemNet's triplets: the pairs of distinct edges that share a source, in 256 small crystals."""

import itertools
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from benchmarks.harness.cases import ORIGINAL, Case, Contender, Group, Work, against, both_sides
from benchmarks.harness.selection import Selection

_GROUP = Group("GemNet's triplets", (against(ORIGINAL),), "list")
_ATOMS = range(4, 21)
_NEIGHBOURS = 20

_Pairs = tuple[Tensor, Tensor]


def cases(selection: Selection) -> Iterator[Case]:
    crystals = 16 if selection.quick else 256
    for operation, prepare, keeps_self in (
        ("as GemNet writes it", _as_gemnet, False),
        ("its part inside torch_sparse", _unfiltered, True),
        ("filtered by masked_select_nnz", _masked_select_nnz, False),
    ):
        yield Case(
            _GROUP,
            operation,
            f"{crystals} crystals",
            both_sides(partial(_work, prepare, crystals)),
            references=(Contender("SciPy", partial(_reference, crystals, keeps_self)),),
        )


def _edges_of_sources(source: Tensor, target: Tensor, atoms: int) -> Any:
    from torch_sparse import SparseTensor

    edge = torch.arange(source.size(0))
    adj: Any = SparseTensor(row=source, col=target, value=edge, sparse_sizes=(atoms, atoms))
    return adj[source]


def _unfiltered(source: Tensor, target: Tensor, atoms: int) -> _Pairs:
    storage = _edges_of_sources(source, target, atoms).storage
    return storage.row(), storage.value()


def _as_gemnet(source: Tensor, target: Tensor, atoms: int) -> _Pairs:
    first, second = _unfiltered(source, target, atoms)
    mask = first != second
    return first[mask], second[mask]


def _masked_select_nnz(source: Tensor, target: Tensor, atoms: int) -> _Pairs:
    pairs = _edges_of_sources(source, target, atoms)
    mask = pairs.storage.row() != pairs.storage.value()
    storage = pairs.masked_select_nnz(mask, layout="coo").storage
    return storage.row(), storage.value()


def _work(triplets: Callable[[Tensor, Tensor, int], _Pairs], crystals: int) -> Work:
    return Work(partial(triplets, *_crystals(crystals)), comparable=_in_order)


def _in_order(pairs: _Pairs) -> Tensor:
    # Periodic images join two atoms many times, and the order of such duplicates is unspecified.
    return torch.from_numpy(np.sort((pairs[0].long() * 2**32 + pairs[1]).numpy()))


def _reference(crystals: int, keeps_self: bool) -> Work:
    source = _crystals(crystals)[0].numpy()
    incidence = sp.csr_array((np.ones(len(source)), (np.arange(len(source)), source)))
    first, second = map(torch.from_numpy, (incidence @ incidence.T).tocoo().coords)
    keep = (first != second) | keeps_self
    return Work(lambda: (first[keep], second[keep]), comparable=_in_order)


@cache
def _crystals(count: int) -> tuple[Tensor, Tensor, int]:
    """Atoms at random places in periodic cubic cells, joined to their nearest neighbours.

    As in GemNet, one direction of each edge is kept and then mirrored.
    """
    random = np.random.default_rng(0)
    images = np.array(list(itertools.product(range(-2, 3), repeat=3)))
    home = len(images) // 2
    edges, atoms = [], 0
    for size in random.choice(_ATOMS, count).tolist():
        places = random.random((size, 3))
        all_images = (places[:, None] + images).reshape(-1, 3)
        distances = np.linalg.norm(places[:, None] - all_images, axis=-1)
        nearest = distances.argsort(axis=1)[:, 1 : _NEIGHBOURS + 1].ravel()
        source, image = np.divmod(nearest, len(images))
        target = np.arange(size).repeat(_NEIGHBOURS)
        keep = (source < target) | ((source == target) & (image < home))
        one_way = np.stack((source[keep], target[keep])) + atoms
        edges += [one_way, one_way[::-1]]
        atoms += size
    edge_index = torch.tensor(np.concatenate(edges, axis=1))
    return edge_index[0], edge_index[1], atoms
