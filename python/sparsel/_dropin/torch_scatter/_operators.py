"""torch.ops.torch_scatter, with the original's schemas."""

import functools
from typing import Any

from torch import Tensor

from sparsel._ops.segments import scatter as core
from sparsel._ops.segments.along import ByPointers
from sparsel._takeover.companions import Companion, numbered

companion = Companion("torch_scatter", "torch_scatter")
public = companion.public


def _by_pointers(reduce: str, src: Tensor, indptr: Tensor, out: Tensor | None) -> Any:
    """Here alone, `out` takes no part."""
    result = core.reduction(ByPointers(indptr, src.shape), src, reduce, None)
    if isinstance(result, Tensor):
        return core.written(out, result)
    return core.written(out, result[0]), result[1]


def _define(name: str, arguments: str, kernel: Any) -> None:
    results = "Tensor Tensor" if "_min" in name or "_max" in name else "Tensor"
    schema = numbered(name, f"Tensor Tensor {arguments}", results)
    companion.define(schema, kernel, **core.ARGUMENT_NAMES)


for _reduce in ("sum", "mean", "min", "max", "mul"):
    _define(f"scatter_{_reduce}", "int Tensor? int?", functools.partial(core.scatter, _reduce))
for _reduce in ("sum", "mean", "min", "max"):
    _define(f"segment_{_reduce}_coo", "Tensor? int?", functools.partial(core.segment_coo, _reduce))
    _define(f"segment_{_reduce}_csr", "Tensor?", functools.partial(_by_pointers, _reduce))
_define("gather_coo", "Tensor?", core.gather_by_index)
_define("gather_csr", "Tensor?", core.gather_by_pointers)
