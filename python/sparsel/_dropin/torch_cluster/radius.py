"""The points that are strictly nearer than r, nearest first. Of too many, the nearest are kept."""

from torch import Tensor

from ._operators import public
from ._search import flips, search


@public
def radius(
    x: Tensor,
    y: Tensor,
    r: float,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """Ids in `y` over ids in `x`."""
    return search(x, y, batch_x, batch_y, batch_size, max_num_neighbors, r, False, True, False)


@public
def radius_graph(
    x: Tensor,
    r: float,
    batch: Tensor | None = None,
    loop: bool = False,
    max_num_neighbors: int = 32,
    flow: str = "source_to_target",
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """An edge to each point from each of its neighbours, or the other way."""
    return search(x, x, batch, batch, batch_size, max_num_neighbors, r, False, loop, flips(flow))
