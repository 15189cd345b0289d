"""What `python -m benchmarks.gpu` times. Only the emulator has run it in its present form."""

from statistics import geometric_mean
from typing import NamedTuple


class Bench(NamedTuple):
    device: str
    bandwidth: float
    """In bytes per microsecond."""
    graphs: list[str] | None
    widths: list[int] | None

    @property
    def is_trial(self) -> bool:
        """In the emulator, where inputs are tiny and times mean nothing."""
        return self.device == "cpu"


class Figure(NamedTuple):
    """A geometric mean so far. A later one of the same work and measure replaces it."""

    work: str
    measure: str
    value: float
    cases: int
    target: float
    is_limit: bool = False

    @classmethod
    def of(
        cls, work: str, measure: str, values: list[float], target: float, is_limit: bool = False
    ) -> "Figure":
        return cls(work, measure, geometric_mean(values), len(values), target, is_limit)
