"""The optimizers of fused tables, in a form that torch's schedulers and GradScaler accept."""

import functools
import itertools
import math
import weakref
from collections.abc import Callable
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_pre_hook

from sparsel._ops.autograd import uncompiled
from sparsel._ops.tables import arguments

from ._ledger import drop_gradient

if TYPE_CHECKING:
    from ._fused import FusedEmbeddingBags

# By the id of its weight.
_modules: "weakref.WeakValueDictionary[int, FusedEmbeddingBags]" = weakref.WeakValueDictionary()


class FusedOptimizer(torch.optim.Optimizer):
    """Its parameters are the tables that were built with it, and they hold the state."""

    # GradScaler then calls `step` even to skip it, so that the gradient is consumed.
    _step_supports_amp_scaling = True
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
        """Applies the tables' gradient, all of it or none, and consumes it."""
        if hasattr(self, "found_inf") and not self.param_groups[0]["params"]:
            raise RuntimeError("GradScaler cannot unscale for tables with update_in_backward")
        with torch.enable_grad():
            loss = None if closure is None else closure()
        uncompiled(_step_tables, self)
        weights = self.param_groups[0]["params"]
        if any(id(each) not in _modules and each.grad is not None for each in weights):
            raise RuntimeError("the FusedEmbeddingBags that this optimizer steps no longer exist")
        return loss

    def zero_grad(self, set_to_none: bool = True) -> None:
        super().zero_grad(set_to_none)
        for tables in _tables_of(self):
            tables._ledger.progress.is_waiting = False

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if self.param_groups:
            raise ValueError("a fused optimizer steps only the tables that were built with it")
        super().add_param_group(param_group)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Only settings are saved, so it does not matter how many tables there were."""
        own = {"params": list(range(len(self.param_groups[0]["params"])))}
        groups = [group | own for group in state_dict["param_groups"]]
        super().load_state_dict(state_dict | {"param_groups": groups})

    def _hold(self, tables: "FusedEmbeddingBags", replaced: Tensor) -> None:
        held = self.param_groups[0]["params"]
        held[:] = [*(each for each in held if each is not replaced), tables.weight]
        _modules[id(tables.weight)] = tables
        _watch_other_optimizers()


def _tables_of(optimizer: torch.optim.Optimizer) -> list["FusedEmbeddingBags"]:
    return [
        tables
        for group in optimizer.param_groups
        for parameter in group["params"]
        if (tables := _modules.get(id(parameter))) is not None and tables.weight is parameter
    ]


def _step_tables(optimizer: torch.optim.Optimizer) -> None:
    scale, found_inf = (getattr(optimizer, name, None) for name in ("grad_scale", "found_inf"))
    for tables in _tables_of(optimizer):
        tables._step(scale, bool(found_inf))
        if optimizer is not tables.optimizer:
            drop_gradient(tables.weight)
            tables.optimizer._opt_called = True  # type: ignore[attr-defined]  # For its schedulers.


def _drop_gradients(optimizer: torch.optim.Optimizer) -> None:
    for tables in _tables_of(optimizer):
        drop_gradient(tables.weight)


@functools.cache
def _watch_other_optimizers() -> None:
    """One that holds tables has them step by their own rule, and then finds no gradient."""

    def before_step(optimizer: torch.optim.Optimizer, args: Any, kwargs: Any) -> Any:
        if isinstance(optimizer, FusedOptimizer) or not _tables_of(optimizer):
            return None
        closure = kwargs.get("closure", args[1] if len(args) > 1 else None)
        if not callable(closure):
            return uncompiled(_step_tables, optimizer)

        actions = itertools.chain([_step_tables], itertools.repeat(_drop_gradients))

        def closure_then_step() -> Any:
            loss = closure()
            uncompiled(next(actions), optimizer)  # LBFGS calls it many times in a step.
            return loss

        if "closure" in kwargs:
            return args, kwargs | {"closure": closure_then_step}
        return (args[0], closure_then_step, *args[2:]), kwargs

    register_optimizer_step_pre_hook(before_step)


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
