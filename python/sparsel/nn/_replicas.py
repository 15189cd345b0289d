"""Under DistributedDataParallel, the ranks exchange the rows that they read, not whole tables."""

import weakref
from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.parallel import DistributedDataParallel

from sparsel._ops.autograd import uncompiled
from sparsel._ops.tables.described import Described
from sparsel._ops.tables.row_gradients import RowSums

from ._ledger import after_backward

if TYPE_CHECKING:
    from ._fused import FusedEmbeddingBags


def take_out_of(
    wrapper: Any, model: torch.nn.Module, found: dict[str, "FusedEmbeddingBags"]
) -> None:
    """While `wrapper` is being built. If this does nothing, it averages dense gradients itself."""
    if not all(hasattr(wrapper, name) for name in ("parameters_to_ignore", "process_group")):
        return
    ignored, taken = wrapper.parameters_to_ignore, []
    for path, tables in found.items():
        prefix = f"{path}." if path else ""
        if f"{prefix}weight" in ignored:
            continue
        tensors = tables._tensors()
        ignored.update(f"{start}{name}" for name in tensors for start in (prefix, f"{path}."))
        if tables not in taken:
            taken.append(tables)
            for tensor in tensors.values():
                dist.broadcast(tensor.detach(), group=wrapper.process_group, group_src=0)
    if not taken:
        return
    if not any(
        each.requires_grad and name not in ignored for name, each in model.named_parameters()
    ):
        taken[0]._anchor = torch.nn.Parameter(taken[0].weight.new_zeros(1))  # It insists on one.
    wrapper.register_forward_hook(_Exchange(taken))


class _Exchange:
    """Ends each backward pass in which torch averages the other gradients."""

    def __init__(self, modules: list["FusedEmbeddingBags"]) -> None:
        self._modules = modules
        self._group: dist.ProcessGroup | None = None
        self._is_queued = False

    def __reduce__(self) -> tuple[Any, ...]:
        return _Exchange, (self._modules,)

    def __call__(self, wrapper: DistributedDataParallel, *_: Any) -> None:
        if torch.is_grad_enabled():
            uncompiled(_Exchange._prepare, self, wrapper)

    def _prepare(self, wrapper: DistributedDataParallel) -> None:
        if wrapper._join_config.enable:
            raise RuntimeError(
                "FusedEmbeddingBags cannot follow a Join of ranks with uneven inputs"
            )
        if self._group is None:
            # On every parameter, as a rank that has not read the tables must take part too.
            alive = weakref.ref(self)
            for parameter in wrapper.module.parameters():
                if parameter.requires_grad:
                    parameter.register_post_accumulate_grad_hook(lambda _: _queue(alive()))
        self._group, self._is_queued = wrapper.process_group, False
        for tables in self._modules:
            is_trained = tables.training and tables.weight.requires_grad
            tables._ledger.is_replicated = is_trained and wrapper.require_backward_grad_sync

    def _run(self) -> None:
        self._is_queued = False
        for tables in self._modules:
            if tables._ledger.is_replicated:
                _average(tables, self._group)


def _queue(exchange: _Exchange | None) -> None:
    if exchange is not None and not exchange._is_queued:
        exchange._is_queued = True
        after_backward(exchange._run)


@torch.no_grad()
def _average(tables: "FusedEmbeddingBags", group: Any) -> None:
    ledger = tables._ledger
    own = (ledger.pending(tables.weight) or ledger.blank).row_sums()
    widths = [sums.size(1) for _, sums in own]
    counts = _gathered(own[0].rows.new_tensor([len(rows) for rows, _ in own]), len(own), group)
    sizes = [each.tolist() for each in counts]
    if not any(map(any, sizes)):
        return
    elements = [
        [count * width for count, width in zip(each, widths, strict=True)] for each in sizes
    ]
    rows = _split(torch.cat([each.rows for each in own]), sizes, group)
    sums = _split(torch.cat([each.sums.flatten() for each in own]) / len(sizes), elements, group)
    joined = [RowSums(rows[at], sums[at].view(-1, width)) for at, width in enumerate(widths)]
    tables.weight.grad = Described.of(ledger.blank.another([ledger.blank.lookup_of(joined)]))


def _gathered(tensor: Tensor, longest: int, group: Any) -> list[Tensor]:
    parts = [tensor.new_empty(longest) for _ in range(group.size())]
    dist.all_gather(parts, pad(tensor, (0, longest - len(tensor))), group=group)
    return parts


def _split(flat: Tensor, sizes: list[list[int]], group: Any) -> list[Tensor]:
    """For each table, the parts of all ranks. `sizes` has those of each rank's tables."""
    ranks = _gathered(flat, max(map(sum, sizes)), group)
    pieces = [rank[: sum(own)].split(own) for rank, own in zip(ranks, sizes, strict=True)]
    return [torch.cat(each) for each in zip(*pieces, strict=True)]
