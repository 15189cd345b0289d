"""FBGEMM reads most arguments through a bare pointer: any shape will do, and spare elements too.

frontends/torch/jagged.cpp does the same for the operators that no Python serves.
"""

import math

from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_or_false


def flat(tensor: Tensor) -> Tensor:
    return tensor if tensor.dim() == 1 else tensor.flatten()


def leading(tensor: Tensor, count: int) -> Tensor:
    tensor = flat(tensor)
    return tensor[:count] if guard_or_false(tensor.numel() > count) else tensor


def bag_weights(weights: Tensor | None, values: Tensor) -> Tensor | None:
    """Weights are a row for each value, unless their shape is only another form of a vector."""
    if weights is None or weights.dim() == 1:
        return weights
    rows, count = math.prod(weights.shape[:1]), values.numel()
    is_one_each = guard_or_false(count > 0) and guard_or_false(weights.numel() == count)
    is_vector = guard_or_false(math.prod(weights.shape[1:]) == 1) or (
        guard_or_false(rows != count) and (guard_or_false(rows == 1) or is_one_each)
    )
    return weights.flatten() if is_vector else weights
