"""One task in each of the TensorFlow processes. Importing this imports no framework."""

from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.harness.cases import (
    SPARSEL,
    Case,
    Comparison,
    Contender,
    Group,
    Process,
    Work,
    against,
)

TENSORFLOW = "TensorFlow"
XLA = "XLA"
ZENTF = "zentf"

Prepare = Callable[[bool], Work]  # Takes `jit_compile`. A module's function, or a partial of one.

FASTEST = Comparison("the fastest TensorFlow", (TENSORFLOW, XLA, ZENTF))
WITH_AND_WITHOUT_XLA = (Comparison("TensorFlow without XLA", (TENSORFLOW, ZENTF)), against(XLA))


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


def graph_call(function: Callable[..., Any], jit_compile: bool, *arrays: Any) -> Work:
    """Times a `tf.function`. The arrays are its arguments, so nothing is folded into constants."""
    import tensorflow as tf

    tensors = [tf.constant(array) for array in arrays]
    traced = tf.function(function, jit_compile=jit_compile, autograph=False)
    return Work(partial(traced.get_concrete_function(*tensors), *tensors))


def kernel_call(function: Callable[..., Any], jit_compile: bool, *arrays: Any) -> Work:
    """Times one operator eagerly, since calling a graph would add 0.2 ms to each side."""
    import tensorflow as tf

    if jit_compile:
        return graph_call(function, jit_compile, *arrays)
    return Work(partial(function, *map(tf.constant, arrays)))
