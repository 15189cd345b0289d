"""Inputs that need no framework. Numbers lie in (0, 1], so that sums do not cancel."""

import numpy as np


def uniform(*shape: int, seed: int = 0) -> np.ndarray:
    return 1 - np.random.default_rng(seed).random(shape, np.float32)


def popular_ids(count: int, rows: int, seed: int = 0) -> np.ndarray:
    """Row k is about 1/k as likely as the first, and the popular rows are scattered."""
    random = np.random.default_rng(seed)
    ranks = np.exp(random.random(count) * np.log(rows + 1)).astype(np.int64) - 1
    return random.permutation(rows)[ranks]
