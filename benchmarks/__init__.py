"""Checks sparsel's results and times it in turn with its peers. See docs/performance.md."""


class BenchmarkError(Exception):
    """A fault that the user can mend; it is printed without a traceback."""
