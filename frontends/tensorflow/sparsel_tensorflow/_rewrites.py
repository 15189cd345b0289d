"""The Python side of the graph rewrites."""


def start() -> None:
    """Runs once the graph optimizer is registered."""
