"""One task in each of the TensorFlow processes. Importing this imports no framework."""

from collections.abc import Callable
from functools import partial

from benchmarks.harness.cases import SPARSEL, Case, Comparison, Contender, Group, Process, Work

TENSORFLOW = "TensorFlow"
XLA = "XLA"
ZENTF = "zentf"

Prepare = Callable[[bool], Work]  # Takes `jit_compile`. A module's function, or a partial of one.


def against_fastest(target: float | None = None) -> Comparison:
    return Comparison("the fastest TensorFlow", (TENSORFLOW, XLA, ZENTF), target)


def ours(prepare: Prepare) -> Contender:
    return Contender(SPARSEL, partial(prepare, False), process=Process.TENSORFLOW)


def stock(prepare: Prepare, peer: str = TENSORFLOW, form: str = "") -> tuple[Contender, ...]:
    """With oneDNN off and on."""
    plain, suffix = partial(prepare, False), f", {form}" if form else ""
    return (
        Contender(peer, plain, f"oneDNN off{suffix}", Process.STOCK_TENSORFLOW),
        Contender(peer, plain, f"oneDNN on{suffix}", Process.ONEDNN_TENSORFLOW),
    )


def peers(prepare: Prepare) -> tuple[Contender, ...]:
    """Stock, XLA and zentf. One that cannot do the task is reported as that, and not timed."""
    return (
        *stock(prepare),
        Contender(XLA, partial(prepare, True), process=Process.STOCK_TENSORFLOW),
        Contender(ZENTF, partial(prepare, False), process=Process.ZENTF),
    )


def case(group: Group, operation: str, data: str, prepare: Prepare, variant: str = "") -> Case:
    """The same code everywhere, checked against stock TensorFlow with oneDNN off."""
    others = peers(prepare)
    return Case(group, operation, data, (ours(prepare), *others), others[:1], variant)
