"""A dense product for each run of rows, beside pyg-lib and a loop of torch.mm."""

import importlib
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from benchmarks.harness.cases import Case, Comparison, Contender, Group, Work
from benchmarks.harness.selection import Selection
from benchmarks.inputs import operands
from benchmarks.suites.companions import sides

_LOOP = "a loop of torch.mm"
_FASTER = Comparison("the faster of pyg-lib and a loop", (sides.ORIGINALS, sides.HUGE_PAGES, _LOOP))


def _in_a_loop(left: Tensor, ptr: Tensor, right: Tensor) -> Tensor:
    return torch.cat(list(map(torch.mm, left.split(ptr.diff().tolist()), right)))


def _product(shape: tuple[int, int, int], with_gradients: bool, loops: bool = False) -> Work:
    segments, rows, width = shape
    cuts = np.sort(np.random.default_rng(0).integers(0, rows, segments - 1))
    ptr, grad = torch.tensor([0, *cuts, rows]), operands.uniform(rows, width, seed=2)
    left = operands.uniform(rows, width, seed=0).requires_grad_(with_gradients)
    right = operands.uniform(segments, width, width, seed=1).requires_grad_(with_gradients)
    multiply = _in_a_loop if loops else importlib.import_module("pyg_lib.ops").segment_matmul
    if with_gradients:
        return Work(lambda: torch.autograd.grad(multiply(left, ptr, right), (left, right), grad))
    return Work(partial(multiply, left, ptr, right))


def cases(selection: Selection) -> Iterator[Case]:
    shapes = [
        (4, 50_000, 64),
        (4, 20_000, 256),
        (32, 50_000, 128),
        (256, 50_000, 64),
        (2048, 50_000, 32),
    ]
    for with_gradients in (False, True):
        group = Group(
            "segment_matmul" + ", with both gradients" * with_gradients, (_FASTER,), "list"
        )
        for shape in [(8, 500, 16)] if selection.quick else shapes:
            prepare = partial(_product, shape, with_gradients)
            loop = partial(prepare, loops=True)
            data = "{} segments, {} rows, width {}".format(*shape)
            yield sides.case(group, "segment_matmul", data, prepare, loop, [Contender(_LOOP, loop)])
