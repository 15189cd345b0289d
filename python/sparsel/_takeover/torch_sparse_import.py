"""What the `torch-sparse` distribution calls. That is installed apart, so these names stay."""

from . import dropins


def install() -> None:
    dropins.serve("torch_sparse")
