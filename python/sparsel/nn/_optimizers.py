"""The settings of the fused optimizers, in a form that torch's schedulers accept."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar

import torch

from sparsel._ops.tables import arguments


class FusedOptimizer(torch.optim.Optimizer):
    """It has no parameters and no state: the tables hold both, and update in the backward pass."""

    _method: ClassVar[int]
    # The names of the first and the second state, and whether they have one number for a row.
    _state_names: ClassVar[tuple[str, ...]] = ()
    _is_rowwise: ClassVar[bool] = False

    def __init__(self, **settings: Any) -> None:
        for name in ("lr", "eps", "weight_decay", "max_norm", "max_gradient"):
            value = settings.get(name)
            if not isinstance(value, Real | torch.Tensor | None):
                raise TypeError(
                    f"{name} must be a number, but is a {type(value).__name__}. A fused optimizer "
                    "takes no parameters: give it to the tables instead."
                )
            if value is not None and not 0 <= float(value) < math.inf:
                raise ValueError(f"{name} must be finite and not negative, but is {value}")
        super().__init__([{"params": []}], settings)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Does nothing but call `closure`, so that a usual training loop may stay as it is."""
        with torch.enable_grad():
            return None if closure is None else closure()


class SGD(FusedOptimizer):
    """w -= lr * g. `max_gradient` first clamps each element of the output's gradient."""

    _method = arguments.SGD

    def __init__(self, lr: float = 0.01, *, max_gradient: float | None = None) -> None:
        super().__init__(lr=lr, max_gradient=max_gradient)


class Adagrad(FusedOptimizer):
    """What `torch.optim.Adagrad` does with a sparse gradient."""

    _method = arguments.ADAGRAD
    _state_names = ("sum",)

    def __init__(
        self, lr: float = 0.01, *, eps: float = 1e-10, max_gradient: float | None = None
    ) -> None:
        super().__init__(lr=lr, eps=eps, max_gradient=max_gradient)


class RowwiseAdagrad(FusedOptimizer):
    """Adagrad with one number of state for each row: the sum of its mean squared gradients.

    Weight decay joins the gradient, unless it is decoupled as in AdamW. After its update, a row
    whose L2 norm exceeds `max_norm` is scaled down to that.
    """

    _method = arguments.ROWWISE_ADAGRAD
    _state_names = ("row_sum",)
    _is_rowwise = True

    def __init__(
        self,
        lr: float = 0.01,
        *,
        eps: float = 1e-10,
        weight_decay: float = 0.0,
        decoupled_weight_decay: bool = False,
        max_norm: float | None = None,
        max_gradient: float | None = None,
    ) -> None:
        if max_norm == 0:
            raise ValueError("max_norm must be positive, or None for no limit")
        super().__init__(
            lr=lr,
            eps=eps,
            weight_decay=weight_decay,
            decoupled_weight_decay=decoupled_weight_decay,
            max_norm=max_norm,
            max_gradient=max_gradient,
        )


class Adam(FusedOptimizer):
    """AdamW on the rows in the batch. Other rows, and their moments, stay as they are."""

    _method = arguments.ADAM
    _state_names = ("exp_avg", "exp_avg_sq")

    def __init__(
        self,
        lr: float = 0.001,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        max_gradient: float | None = None,
    ) -> None:
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"betas must be two numbers in [0, 1), but is {betas}")
        super().__init__(
            lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, max_gradient=max_gradient
        )
