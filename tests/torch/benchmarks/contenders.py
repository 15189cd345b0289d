"""Contenders with known behaviour. Workers import this module."""

import os
from pathlib import Path

import torch

from benchmarks.harness.cases import Work


def returns(number):
    return Work(lambda: torch.tensor([number]))


def counts_threads():
    return Work(lambda: torch.tensor([float(torch.get_num_threads())]))


def times_itself():
    return Work(lambda: torch.ones(1), seconds=lambda: 0.25)


def raises():
    raise NotImplementedError("no such dtype\nand a long explanation")


def crashes():
    return Work(lambda: os._exit(7))


def allocates(megabytes):
    return Work(lambda: torch.ones(megabytes * 10**6, dtype=torch.uint8)[:1].clone())


def needs_a_fresh_list():
    return Work(lambda numbers: numbers.pop(), fresh=lambda: [torch.ones(1)])


def process_state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
