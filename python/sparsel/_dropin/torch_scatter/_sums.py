"""Sums and means, which also take the messages of a PyG layer before they are written out."""

import sys
from collections.abc import Callable

from torch import Tensor

from sparsel._ops.saving import native_form, saved_as
from sparsel._ops.segments import scatter as core

_Sum = Callable[[Tensor, Tensor, int, Tensor | None, int | None], Tensor]


def _taking_messages(reduce: str, function: _Sum) -> _Sum:
    def call(src: Tensor, index: Tensor, dim: int, out: Tensor | None, count: int | None) -> Tensor:
        if out is None and type(src).__name__ == "Deferred":
            consumers = sys.modules["sparsel._takeover.pyg_messages.consumers"]
            if (fused := consumers.fused(src, index, dim, count, reduce)) is not None:
                return fused
        return function(src, index, dim, out, count)

    return call


summed = saved_as(core.saved_scatter_sum)(_taking_messages("sum", native_form(core.scatter_sum)))
averaged = saved_as(core.saved_scatter_mean)(
    _taking_messages("mean", native_form(core.scatter_mean))
)
