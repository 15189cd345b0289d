"""Tuned sparse kernels behind the interfaces that existing models already call."""

__version__ = "0.2.0"
__all__ = ["install"]


def install() -> None:
    """Switch on each front end when its framework is imported, as `sparsel run` does.

    This also holds for Python processes started afterwards. After `torch_sparse` or PyG has
    been imported, it warns of what it can no longer reach. It leaves out what SPARSEL_DISABLE
    names, and does nothing if that is 1.
    """
    from sparsel._takeover import starting

    starting.start_all()
