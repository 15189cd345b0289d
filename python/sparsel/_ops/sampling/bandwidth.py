"""Orderings that bring entries close to the diagonal."""

# mypy: disable-error-code="empty-body"

from torch import Tensor

from ..library import declare


@declare(lambda rowptr, col: col.new_empty(rowptr.numel() - 1), on_host=True)
def reverse_cuthill_mckee(rowptr: Tensor, col: Tensor) -> Tensor:
    """The new order of a symmetric graph's nodes."""
