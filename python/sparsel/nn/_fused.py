"""Tables that are looked up in one call, and updated only in the rows that were read."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from sparsel._ops.autograd import is_eager
from sparsel._ops.errors import REFUSALS, refusal_in
from sparsel._ops.saving import is_exporting
from sparsel._ops.tables.arguments import FORMAT_OF_DTYPE, Optimizer
from sparsel._ops.tables.described import Described

from . import _lookups, _replicas
from ._base import Size, TableModule, TorchTable, check_dtype, read_modules, sizes_of
from ._gradient import unscale
from ._inputs import Batch, OptionalBatch
from ._ledger import Ledger
from ._optimizers import FusedOptimizer


class FusedEmbeddingBags(TableModule):
    """Many embedding tables that are looked up in one call, and updated by `optimizer.step()`.

    Args:
        sizes: (rows, width) of each table.
        optimizer: `SGD`, `Adagrad`, `RowwiseAdagrad` or `Adam` from `sparsel.nn`.
        mode: "sum" or "mean" pools each bag; "none" gives a row for each id.
        feature_tables: the table that each feature reads. By default feature i reads table i.
        stochastic_rounding: how updates of float16 and bfloat16 tables are rounded.
        update_in_backward: makes each backward pass a step. The tables then have no gradient.
        dtype: float32, float16 or bfloat16, for the tables and the output.

    The tables start as standard normal numbers, as those of `torch.nn.EmbeddingBag` do. They get no
    gradient in evaluation mode, nor after `requires_grad_(False)`.
    """

    step: Tensor
    seed: Tensor

    def __init__(
        self,
        sizes: Iterable[Size],
        optimizer: FusedOptimizer,
        *,
        mode: str = "sum",
        feature_tables: Sequence[int] | None = None,
        stochastic_rounding: bool = True,
        update_in_backward: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__(sizes, mode, feature_tables)
        if not isinstance(optimizer, FusedOptimizer):
            raise TypeError(
                "optimizer must be made by sparsel.nn.SGD, Adagrad, RowwiseAdagrad or Adam, "
                f"but is {optimizer!r}"
            )
        check_dtype("the tables", dtype)
        self.optimizer = optimizer
        self.stochastic_rounding = stochastic_rounding
        elements = sum(self._table_lengths())
        state_size = sum(rows for rows, _ in self.sizes) if optimizer._is_rowwise else elements
        weight = torch.empty(elements, dtype=dtype, device=device)
        if update_in_backward:
            self.register_buffer("weight", weight)
            # The tables get no gradient, so this asks for the backward pass in their place.
            self._trained = torch.nn.Parameter(weight.new_empty(0))
        else:
            self.weight = torch.nn.Parameter(weight)
        for name in optimizer._state_names:
            self.register_buffer(name, self.weight.new_empty(state_size, dtype=torch.float32))
        for name in ("step", "seed"):
            self.register_buffer(name, self.weight.new_empty((), dtype=torch.int64))
        self._place_metadata()
        self.reset_parameters()

    @classmethod
    def from_modules(
        cls,
        modules: Iterable[TorchTable],
        optimizer: FusedOptimizer,
        *,
        stochastic_rounding: bool = True,
        update_in_backward: bool = False,
    ) -> "FusedEmbeddingBags":
        """Copies `torch.nn.EmbeddingBag` or `Embedding` modules. Those with one weight share it."""
        weights, mode, feature_tables = read_modules(modules)
        if len(kinds := {(weight.dtype, weight.device) for weight in weights}) > 1:
            raise ValueError(f"the modules must agree in dtype and device, but have {kinds}")
        if len(trained := {weight.requires_grad for weight in weights}) > 1:
            raise ValueError(
                "some modules are frozen and some are not; give each kind its own tables"
            )
        module = cls(
            sizes_of(weights),
            optimizer,
            mode=mode,
            feature_tables=feature_tables,
            stochastic_rounding=stochastic_rounding,
            update_in_backward=update_in_backward,
            device="meta",
            dtype=weights[0].dtype,
        ).to_empty(device=weights[0].device)
        module._reset_state()
        for table, weight in enumerate(weights):
            module.table(table).copy_(weight.detach())
        return module.requires_grad_(trained.pop())

    @property
    def lr(self) -> float:
        """The optimizer's current learning rate."""
        return float(self.optimizer.param_groups[0]["lr"])

    @property
    def update_in_backward(self) -> bool:
        return "weight" in self._buffers

    def reset_parameters(self) -> None:
        """Draws the tables anew, and forgets the optimizer's state."""
        self.weight.detach().normal_()
        self._reset_state()

    def table(self, index: int) -> Tensor:
        """A table as a matrix. Writing to it changes the module."""
        return self._stored(index)

    def forward(
        self, ids: Batch, offsets: OptionalBatch = None, per_sample_weights: OptionalBatch = None
    ) -> Tensor:
        """Returns [batch, the features' widths in all]; in mode "none", [ids, width].

        A batch comes in one of three forms. Id -1 pads: it reads as zeros, and no mean counts it.
        - Lists with a tensor for each feature, each as `torch.nn.EmbeddingBag` takes it.
        - `ids` of shape [batch, features] or [batch, features, ids in a bag].
        - 1-D `ids`, feature by feature, with features * batch + 1 `offsets`. This copies nothing.
        """
        tables, bags, size = self._arguments(ids, offsets, per_sample_weights)
        trained = self._trained if self.update_in_backward else self.weight
        max_gradient = self.optimizer.param_groups[0]["max_gradient"]
        call = (
            trained if self.training else trained.detach(),
            max_gradient,
            *(tables, bags, size, FORMAT_OF_DTYPE[self.weight.dtype]),
        )
        if not self.update_in_backward:
            is_compiled = torch.compiler.is_dynamo_compiling() and not is_exporting()
            is_watched = is_compiled and trained is self._watched[0]
            return _lookups.lookup_and_record(*call, self._ledger_key if is_watched else None)
        if is_eager() and call[0].requires_grad and _is_replicated():
            raise RuntimeError(
                "DistributedDataParallel cannot average an update in the backward pass; "
                "leave out update_in_backward, and call the tables' optimizer.step()"
            )
        return _lookups.lookup_and_update(*call, self._settings())

    def train(self, mode: bool = True) -> "FusedEmbeddingBags":
        if mode is False:
            self._check_stepped()
        return super().train(mode)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, optimizer={type(self.optimizer).__name__}"

    def _table_lengths(self) -> list[int]:
        return [rows * width for rows, width in self.sizes]

    def _check_stepped(self) -> None:
        if not self.update_in_backward and self._ledger.progress.is_waiting:
            raise RuntimeError(
                "these FusedEmbeddingBags have had a gradient but no step, so they have not "
                "learned. Call their optimizer.step() after each backward pass, or build them with "
                "update_in_backward=True. Their optimizer.zero_grad() drops an unwanted gradient."
            )

    def _step(self, scale: Tensor | None, is_skipped: bool) -> None:
        """`scale` is what a GradScaler has multiplied the loss by."""
        called_as = "FusedEmbeddingBags.step"  # noqa: F841 (for the profile)
        ledger, weight = self._ledger, self.weight
        with ledger.progress.lock, torch.no_grad():
            if (gradient := ledger.pending(weight)) is None:
                return
            if scale is not None:
                inverse = scale.double().reciprocal().float().to(weight.device)
                unscale([weight.grad], torch.zeros_like(inverse), inverse)
            is_scaled = gradient.unscaled_by is not None
            if is_scaled and self.optimizer.param_groups[0]["max_gradient"]:
                raise RuntimeError(
                    "max_gradient has clamped a gradient that GradScaler had scaled up; "
                    "use clip_grad_value_ after unscale_ instead"
                )
            is_skipped = is_skipped or (is_scaled and bool(gradient.found_inf))
            lookup = None if is_skipped else gradient.as_one_lookup()
            with _lookups.signals_held():
                try:
                    if lookup is not None:
                        _lookups.update(self._tables(), *lookup, self._settings())
                except REFUSALS as error:
                    if refusal_in(error).is_late:  # Or its bad id would spoil the next step too.
                        ledger.consume(weight, gradient)
                    raise
                ledger.consume(weight, gradient)

    def _place_metadata(self) -> None:
        super()._place_metadata()
        if self.update_in_backward:
            return
        if "_ledger" not in vars(self):
            self._ledger, self._watched = Ledger(), [self.weight]
            self._ledger_key = torch.tensor(self._ledger.key, device="cpu")
        self._ledger.watch(self.weight, self._tables(), self._pooling())
        self.optimizer._hold(self, self._watched[0])
        self._watched = [self.weight]  # In a list, or it would count as another parameter.
        _watch_wrappers()

    def __setattr__(self, name: str, value: Any) -> None:
        is_replaced = name in ("weight", "optimizer") and "_ledger" in vars(self)
        is_replaced = is_replaced and not getattr(self, "_is_replica", False)
        if is_replaced:
            self._check_replacement(name, value)
        super().__setattr__(name, value)
        if is_replaced:
            self._place_metadata()

    def _check_replacement(self, name: str, value: Any) -> None:
        if name == "optimizer" and type(value) is not type(self.optimizer):
            raise TypeError(f"these tables hold the state of {type(self.optimizer).__name__} only")
        if name == "weight" and (type(value), value.shape) != (
            torch.nn.Parameter,
            self.weight.shape,
        ):
            raise TypeError(
                f"the weight must be a plain Parameter of shape {list(self.weight.shape)}. "
                "To shard tables, use TorchRec."
            )

    def __copy__(self) -> "FusedEmbeddingBags":
        """It shares the tables, and so their ledger."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        derived = ("_ledger", "_ledger_key", "_watched")
        state = {key: value for key, value in super().__getstate__().items() if key not in derived}
        is_waiting = not self.update_in_backward and self._ledger.progress.is_waiting
        return state | {"_is_waiting": True} if is_waiting else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        is_waiting = state.pop("_is_waiting", False)
        super().__setstate__(state)
        if is_waiting:
            self._ledger.progress.is_waiting = True

    def _reset_state(self) -> None:
        for name in (*self.optimizer._state_names, "step"):
            getattr(self, name).zero_()
        self.seed.fill_(torch.initial_seed() % 2**63)

    def _settings(self) -> Optimizer:
        group = self.optimizer.param_groups[0]
        beta1, beta2 = group.get("betas", (0.0, 0.0))
        starts = self._row_starts if self.optimizer._is_rowwise else self._starts
        states = [
            each for name in self.optimizer._state_names for each in (getattr(self, name), starts)
        ]
        return Optimizer(
            self.optimizer._method,
            # As a product, the rate becomes an input of a compiled graph, and not a constant.
            (self.weight.new_ones((), dtype=torch.float32) * group["lr"]).float(),
            group.get("eps", 0.0),
            group.get("weight_decay", 0.0),
            group.get("decoupled_weight_decay", False),
            group.get("max_norm") or 0.0,
            beta1,
            beta2,
            self.step,
            self.seed if self.stochastic_rounding else None,
            *states,
        )

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        check_dtype("the tables", fn(self.weight.new_empty(0)).dtype)
        states = [getattr(self, name) for name in (*self.optimizer._state_names, "step", "seed")]

        def keeping_state_exact(tensor: Tensor) -> Tensor:
            result = fn(tensor)
            if result.dtype != tensor.dtype and any(tensor is state for state in states):
                return tensor.to(result.device)
            return result

        gradient = None if self.update_in_backward else self._ledger.pending(self.weight)
        if not self.update_in_backward:
            self.weight.grad = None  # Torch would write it out to convert it.
        super()._apply(keeping_state_exact, recurse)
        if gradient is not None and not self.weight.is_meta:
            moved = self._ledger.blank.another([gradient.as_one_lookup().to(self.weight.device)])
            self.weight.grad = Described.of(moved)
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        self._check_stepped()
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _saved_tensors(self) -> dict[str, Tensor]:
        rate = torch.tensor(self.lr, dtype=torch.float64, device="cpu")
        return super()._saved_tensors() | {"lr": rate}

    def _restore(self, given: dict[str, Tensor], assign: bool) -> None:
        super()._restore(given, assign)
        self.optimizer.param_groups[0]["lr"] = given["lr"].item()
        if self.update_in_backward and self._trained.device != self.weight.device:
            self._trained = torch.nn.Parameter(
                self.weight.new_empty(0), self._trained.requires_grad
            )


def _is_replicated() -> bool:
    wrapper = DistributedDataParallel._get_active_ddp_module()
    return wrapper is not None and wrapper.process_group.size() > 1


@functools.cache
def _watch_wrappers() -> None:
    def adopt(parent: torch.nn.Module, name: str, child: torch.nn.Module | None) -> None:
        if isinstance(parent, DistributedDataParallel) and name == "module" and child is not None:
            found = {
                path: each
                for path, each in child.named_modules(remove_duplicate=False)
                if isinstance(each, FusedEmbeddingBags) and not each.update_in_backward
            }
            _replicas.take_out_of(parent, child, found)

    torch.nn.modules.module.register_module_module_registration_hook(adopt)
