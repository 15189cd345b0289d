"""Tables that train themselves in the backward pass."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import torch
from torch import Tensor

from sparsel._ops import schemas
from sparsel._ops.autograd import is_eager
from sparsel._ops.library import declare
from sparsel._ops.tables import autograd, ops
from sparsel._ops.tables.arguments import FORMAT_OF_DTYPE, Bags, Optimizer, Tables

from ._base import Size, TableModule, TorchTable, check_dtype, read_modules, sizes_of
from ._inputs import Batch, OptionalBatch
from ._optimizers import FusedOptimizer


class FusedEmbeddingBags(TableModule):
    """Many embedding tables that are looked up in one call and updated in its backward pass.

    Args:
        sizes: (rows, width) of each table.
        optimizer: `SGD`, `Adagrad`, `RowwiseAdagrad` or `Adam` from `sparsel.nn`.
        mode: "sum" or "mean" pools each bag; "none" gives a row for each id.
        feature_tables: the table that each feature reads. By default feature i reads table i.
        stochastic_rounding: how updates of float16 and bfloat16 tables are rounded.
        dtype: float32, float16 or bfloat16, for the tables and the output.

    The tables start as standard normal numbers, as those of `torch.nn.EmbeddingBag` do. They do not
    change in evaluation mode, nor after `requires_grad_(False)`.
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
        self.register_buffer("weight", torch.empty(elements, dtype=dtype, device=device))
        for name in optimizer._state_names:
            self.register_buffer(name, self.weight.new_empty(state_size, dtype=torch.float32))
        for name in ("step", "seed"):
            self.register_buffer(name, self.weight.new_empty((), dtype=torch.int64))
        # The tables get no gradient, so this asks for the backward pass in their place.
        self._trained = torch.nn.Parameter(self.weight.new_empty(0))
        self._place_metadata()
        self.reset_parameters()

    @classmethod
    def from_modules(
        cls,
        modules: Iterable[TorchTable],
        optimizer: FusedOptimizer,
        *,
        stochastic_rounding: bool = True,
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

    def reset_parameters(self) -> None:
        """Draws the tables anew, and forgets the optimizer's state."""
        self.weight.normal_()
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
        trained = self._trained if self.training else self._trained.detach()
        if is_eager() and trained.requires_grad and _is_replicated():
            warnings.warn(
                "DistributedDataParallel cannot average a fused update: it overwrites each rank's "
                "tables with rank 0's, or lets them drift apart. Shard them with TorchRec instead.",
                stacklevel=1,
            )
        max_gradient = self.optimizer.param_groups[0]["max_gradient"]
        result_format = FORMAT_OF_DTYPE[self.weight.dtype]
        return lookup_and_update(
            trained, max_gradient, tables, bags, size, result_format, self._settings()
        )

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, optimizer={type(self.optimizer).__name__}"

    def _table_lengths(self) -> list[int]:
        return [rows * width for rows, width in self.sizes]

    def _reset_state(self) -> None:
        for name in (*self.optimizer._state_names, "step"):
            getattr(self, name).zero_()
        self.seed.fill_(torch.initial_seed() % 2**63)

    def _settings(self) -> Optimizer:
        group = self.optimizer.param_groups[0]
        beta1, beta2 = group.get("betas", (0.0, 0.0))
        starts = self._first_rows[:-1] if self.optimizer._is_rowwise else self._starts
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

        return super()._apply(keeping_state_exact, recurse)

    def _saved_tensors(self) -> dict[str, Tensor]:
        rate = torch.tensor(self.lr, dtype=torch.float64, device="cpu")
        return super()._saved_tensors() | {"lr": rate}

    def _restore(self, given: dict[str, Tensor], assign: bool) -> None:
        super()._restore(given, assign)
        self.optimizer.param_groups[0]["lr"] = given["lr"].item()
        if self._trained.device != self.weight.device:
            self._trained = torch.nn.Parameter(
                self.weight.new_empty(0), self._trained.requires_grad
            )


def _is_replicated() -> bool:
    wrapper = torch.nn.parallel.DistributedDataParallel._get_active_ddp_module()
    return wrapper is not None and wrapper.process_group.size() > 1


@declare()
def lookup_and_update(
    trained: Tensor,
    max_gradient: float | None,
    tables: Tables,
    bags: Bags,
    size: schemas.Size,
    result_format: int,
    optimizer: Optimizer,
) -> Tensor:
    steps = cast(Tensor, optimizer.step)

    def update(tables: Tables, bags: Bags, grad: Tensor) -> None:
        if tables.weights.is_inference():
            raise RuntimeError("tables that were made in inference mode cannot be trained")
        ops.update_tables(tables, bags, grad, optimizer._replace(step=steps + 1))
        steps.add_(1)
        # A gradient that still needs the old rows must fail, and not be quietly wrong.
        torch.autograd.graph.increment_version(tables.weights)

    backward = autograd.Backward(update, max_gradient)
    return autograd.lookup(trained, tables, bags, size, result_format, backward)
