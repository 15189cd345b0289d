"""Yardsticks that only move a case's bytes.

The ratio against one is the share of its bandwidth that sparsel reaches, so 1 is the limit.
"""

import itertools
from functools import partial

import torch

from benchmarks.harness.cases import Comparison, Contender, Work
from benchmarks.inputs.workloads import COLD_BYTES

MEMCPY = "memcpy"
READ = "read"
AGAINST_MEMCPY = Comparison("a plain copy of the result", (MEMCPY,))
AGAINST_READ = Comparison("a sequential read of as many bytes", (READ,))


def memcpy(size: int) -> Contender:
    """Copies `size` bytes into a fresh tensor, as an operator writes its result."""
    return Contender(MEMCPY, partial(_copy, size), is_checked=False)


def read(size: int) -> Contender:
    """Reads `size` bytes in order, from memory and not from a cache."""
    return Contender(READ, partial(_read, size), is_checked=False)


def _copy(size: int) -> Work:
    return Work(torch.ones(size // 4).clone)


def _read(size: int) -> Work:
    turns = itertools.cycle(torch.ones(-(-COLD_BYTES // size), size // 4))
    return Work(lambda: next(turns).sum())
