"""What the suites of the companions share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.harness.cases import SPARSEL, Case, Comparison, Contender, Group, Process, Work

ORIGINALS = "the original"
HUGE_PAGES = "the original with huge pages"


def group(title: str, layout: Any = "operations") -> Group:
    return Group(title, (Comparison(ORIGINALS, (ORIGINALS, HUGE_PAGES)),), layout)


def case(
    group: Group,
    operation: str,
    data: str,
    prepare: Callable[[], Work],
    reference: Callable[[], Work] | None = None,
    others: Sequence[Contender] = (),
    ours: Process = Process.SPARSEL,
    **more: Any,
) -> Case:
    """The original runs with and without huge pages, and the faster counts."""
    originals = (
        Contender(ORIGINALS, prepare, process=Process.ORIGINAL),
        Contender(HUGE_PAGES, prepare, process=Process.ORIGINAL_HUGE_PAGES),
    )
    mine = Contender(SPARSEL, prepare, process=ours)
    references = (Contender("the reference", reference),) if reference else originals[:1]
    return Case(group, operation, data, (mine, *originals, *others), references, **more)


def valid() -> Work:
    """For results that are random, and so are checked for what holds of every right one."""
    return Work(lambda: True)


def clouds(count: int, points: int, dims: int = 3) -> tuple[Tensor, Tensor]:
    """Points and their batch vector. In 3-D, they lie on bumpy closed surfaces, as scans do."""
    random = np.random.default_rng(0)
    x = random.standard_normal((count, points, dims))
    if dims == 3:
        x /= np.linalg.norm(x, axis=2, keepdims=True)
        x *= 0.8 + 0.2 * np.sin(x @ random.normal(0, 3, (count, 3, 1)))
        x *= random.uniform(0.4, 1, (count, 1, 3))
    return torch.tensor(x, dtype=torch.float32).flatten(0, 1), torch.arange(
        count * points
    ) // points
