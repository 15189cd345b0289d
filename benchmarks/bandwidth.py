"""Yardsticks that only move a case's bytes.

The ratio against one is the share of its bandwidth that sparsel reaches, so 1 is the limit.
"""

from functools import partial

import torch

from benchmarks.cases import Contender, Work

MEMCPY = "memcpy"
READ = "read"


def memcpy(size: int) -> Contender:
    """Copies `size` bytes into a fresh tensor, as an operator writes its result."""
    return Contender(MEMCPY, partial(_work, "clone", size), is_checked=False)


def read(size: int) -> Contender:
    """Reads `size` bytes in order."""
    return Contender(READ, partial(_work, "sum", size), is_checked=False)


def _work(method: str, size: int) -> Work:
    return Work(getattr(torch.ones(size // 4), method))
