"""How a suite describes its cases."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal

SPARSEL = "sparsel"
ORIGINAL = "torch_sparse"


class Process(Enum):
    """Where a contender runs."""

    SPARSEL = "sparsel"
    PROFILED = "sparsel, profiled"  # apart, because timing each kernel call has a cost
    SPARSEL_RUN = "sparsel run"  # with torch's own operators taken over too
    PEERS = "peers"  # sparsel's environment, with every takeover off
    THREADED_PEERS = "peers, threaded"  # the same, with FBGEMM told to thread its serving
    HUGE_PAGES = "peers, huge pages"  # the same, with torch's allocator asking for them
    ORIGINAL = "original"
    ORIGINAL_HUGE_PAGES = "original, huge pages"
    TENSORFLOW = "sparsel_tensorflow"
    DEVICE_TENSORFLOW = "sparsel_tensorflow's device"
    STOCK_TENSORFLOW = "TensorFlow"  # the same environment, without the import and without oneDNN
    ONEDNN_TENSORFLOW = "TensorFlow, oneDNN"
    ZENTF = "zentf"

    @property
    def has_tensorflow(self) -> bool:
        """Such a process has no torch."""
        return self is Process.ZENTF or self.name.endswith("TENSORFLOW")

    @property
    def is_original(self) -> bool:
        return self.name.startswith("ORIGINAL")

    @property
    def python_variable(self) -> str | None:
        """The environment variable that names its Python, if that is not the benchmarks' own."""
        if self.is_original or self is Process.ZENTF:
            return "SPARSEL_ORIGINAL_PYTHON" if self.is_original else "SPARSEL_ZENTF_PYTHON"
        return "SPARSEL_TENSORFLOW_PYTHON" if self.has_tensorflow else None


@dataclass(frozen=True)
class Work:
    """One contender's task, with its inputs ready.

    Only `call` is timed. If there is a `fresh`, it runs before each call and makes its argument.
    `comparable` turns the result into the form that the reference has. Work that times itself has
    `seconds`, which is asked after each call, in place of the clock.
    """

    call: Callable[..., Any]
    fresh: Callable[[], Any] | None = None
    comparable: Callable[[Any], Any] = lambda result: result
    seconds: Callable[[], float] | None = None


@dataclass(frozen=True)
class Contender:
    """One way (`form`) in which one library (`peer`) does a case's task.

    `prepare` is sent to `process`, so it is a module's function or a `partial` of one.
    """

    peer: str
    prepare: Callable[[], Work]
    form: str = ""
    process: Process = Process.PEERS
    is_checked: bool = True  # False for a yardstick, which does not do the task

    @property
    def name(self) -> str:
        return f"{self.peer} ({self.form})" if self.form else self.peer


def on_sparsel(prepare: Callable[[], Work]) -> Contender:
    return Contender(SPARSEL, prepare, process=Process.SPARSEL)


def both_sides(prepare: Callable[[], Work]) -> tuple[Contender, Contender]:
    """The same code on our `torch_sparse` and on the original."""
    return on_sparsel(prepare), Contender(ORIGINAL, prepare, process=Process.ORIGINAL)


@dataclass(frozen=True)
class Comparison:
    """sparsel against the fastest form of any of `peers`."""

    title: str
    peers: tuple[str, ...]


def against(peer: str) -> Comparison:
    return Comparison(peer, (peer,))


@dataclass(frozen=True)
class Group:
    """Cases that share one table and one geometric mean for each comparison.

    `layout` is what a page shows of them: the means, alone or with those of each operation or of
    each slower call; or every case's speed-up, its peak memory, or its growth with the input.
    """

    title: str
    comparisons: tuple[Comparison, ...]
    layout: Literal["mean", "operations", "slower calls", "list", "memory", "growth"] = "mean"


@dataclass(frozen=True)
class Case:
    """One task on one input. sparsel is the first contender.

    Every result is checked against the first of `references` whose process is there. A reference
    is timed only if it is also a contender.
    """

    group: Group
    operation: str
    data: str
    contenders: tuple[Contender, ...]
    references: tuple[Contender, ...]
    variant: str = ""
    tolerance: float = 1e-4
    threads: int | None = None  # for every contender, in place of the run's number
    measures_time: bool = True
    measures_memory: bool = False
    measures_kernels: bool = False

    @property
    def name(self) -> str:
        return ", ".join(filter(None, (self.operation, self.data, self.variant)))
