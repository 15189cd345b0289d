"""The k nearest points, nearest first. A tie goes to the lower index."""

from torch import Tensor

from ._operators import public
from ._search import flips, search


@public
def knn(
    x: Tensor,
    y: Tensor,
    k: int,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """Ids in `y` over ids in `x`. PyG 2.7 looks here for the word batch_size."""
    return search(x, y, batch_x, batch_y, batch_size, k, None, cosine, True, False)


@public
def knn_graph(
    x: Tensor,
    k: int,
    batch: Tensor | None = None,
    loop: bool = False,
    flow: str = "source_to_target",
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """An edge to each point from each of its neighbours, or the other way."""
    return search(x, x, batch, batch, batch_size, k, None, cosine, loop, flips(flow))
