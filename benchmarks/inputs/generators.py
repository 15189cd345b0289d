"""Seeded graphs of a chosen size."""

import numpy as np
import scipy.sparse as sp

_MEAN_DEGREE = 16


def power_law(entries: int) -> sp.sparray:
    """A directed Chung-Lu graph whose degrees fall off with exponent 2.5, numbered at random."""
    random = np.random.default_rng(0)
    nodes = max(entries // _MEAN_DEGREE, 1)
    ranks = (nodes * random.random((2, entries)) ** 3).astype(np.int64)
    row, col = random.permutation(nodes).astype(np.int32)[ranks]
    return sp.coo_array((np.ones(entries, bool), (row, col)), shape=(nodes, nodes))


def mesh(entries: int) -> sp.sparray:
    """The 27-point stencil on a cube, numbered along its axes, as finite elements give."""
    side = (round(entries ** (1 / 3)) + 2) // 3
    steps = np.arange(side)
    line = sp.csr_array(abs(steps[:, None] - steps) <= 1)
    return sp.kron(sp.kron(line, line, format="coo"), line, format="coo")


GENERATORS = {"powerlaw": power_law, "mesh": mesh}


def molecule(seed: int, atoms: int) -> np.ndarray:
    """The [2, bonds] of a tree of about that many atoms with three rings, in both directions."""
    random = np.random.default_rng(seed)
    count = atoms + int(random.integers(-5, 6))
    later = np.arange(1, count)
    parents = np.maximum(later - random.integers(1, 4, count - 1), 0)
    starts = random.choice(count - 5, 3, replace=False)
    bonds = np.stack([np.concatenate([parents, starts]), np.concatenate([later, starts + 5])])
    return np.concatenate([bonds, bonds[::-1]], axis=1)
