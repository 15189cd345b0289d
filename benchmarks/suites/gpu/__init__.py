"""What `python -m benchmarks.gpu` times. Only the emulator has run it in its present form."""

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
    """A geometric mean."""

    work: str
    measure: str
    value: float
    target: float
    is_limit: bool = False
