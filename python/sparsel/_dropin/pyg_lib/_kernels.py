"""The raw operators that are a few of ours, or of ATen's."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from sparsel._ops.autograd import has_values
from sparsel._ops.errors import bad_argument
from sparsel._ops.sampling import partition
from sparsel._ops.segments import composites, scatter, splines
from sparsel._ops.segments.along import ByPointers, checked_dim
from sparsel._ops.segments.by_ids import take_by_ids
from sparsel._ops.segments.grouping import group_ids

_SAMPLED: dict[str, Callable[..., Tensor]] = {
    "add": torch.add,
    "sub": torch.sub,
    "mul": torch.mul,
    "div": torch.div,
}


def segment_coo(
    reduce: str, src: Tensor, index: Tensor, out: Tensor | None, count: int | None
) -> Any:
    """A mean replaces what `out` holds, unless its segment is empty."""
    if reduce != "mean" or out is None:
        return scatter.segment_coo(reduce, src, index, out, count)
    segments = scatter.by_index(src, index, index.dim() - 1, out, None)
    scatter.check_out(out, src, segments.result_shape())
    return out.copy_(segments.reduce(src, reduce).where(segments.lengths(src.device) > 0, out))


def segment_csr(reduce: str, src: Tensor, indptr: Tensor, out: Tensor | None) -> Any:
    """A mean replaces what `out` holds."""
    segments = ByPointers(indptr, src.shape)
    if reduce == "mean":
        return scatter.written(out, segments.reduce(src, reduce))
    return scatter.reduction(segments, src, reduce, out)


def _runs(ptr: Tensor, src: Tensor, dim: int) -> ByPointers:
    return ByPointers(ptr.reshape([1] * checked_dim(dim, src.dim()) + [ptr.numel()]), src.shape)


def softmax_csr(src: Tensor, ptr: Tensor, dim: int) -> Tensor:
    """Entries in no segment give 0."""
    count, entries = ptr.numel() - 1, src.size(checked_dim(dim, src.dim()))
    runs = ByPointers(ptr.flatten(), torch.Size([entries]))
    ids = runs.spread(torch.arange(1, count + 1, device=src.device))
    weights = composites.softmax(src, ids, dim, count + 1)
    if has_values(ids) and ids.is_cpu and (entries == 0 or (ids[0] > 0 and ids[-1] > 0)):
        return weights
    return weights.masked_fill(scatter.broadcast(ids == 0, src, dim), 0)


def softmax_csr_backward(out: Tensor, grad: Tensor, ptr: Tensor, dim: int) -> Tensor:
    runs = _runs(ptr, out, dim)
    return out * (grad - runs.spread(runs.reduce(out * grad, "sum")))


def index_sort(keys: Tensor, _highest: int | None) -> tuple[Tensor, Tensor]:
    """Stable. The range is found, as a wrong hint must not give a wrong order."""
    if keys.dim() != 1:
        raise RuntimeError(f"index_sort: the keys must be 1-D, but have shape {list(keys.shape)}")
    is_long = keys.is_cpu and has_values(keys) and 2**12 <= len(keys) < 2**31
    if is_long and keys.dtype in (torch.int32, torch.int64):
        lowest, highest = map(int, torch.aminmax(keys))
        if lowest >= 0 and highest < len(keys):
            order = group_ids(keys, highest + 1)[1]
            return keys.index_select(0, order), order.long()
    ascending, order = keys.sort(stable=True)
    return ascending, order


def sampled_op(
    left: Tensor, right: Tensor, left_index: Tensor | None, right_index: Tensor | None, op: str
) -> Tensor:
    if op not in _SAMPLED:
        raise bad_argument("op", f" must be one of {list(_SAMPLED)}, but is {op!r}")
    left, right = (
        rows if ids is None else take_by_ids(ids, rows)
        for rows, ids in ((left, left_index), (right, right_index))
    )
    if left.shape != right.shape:
        raise ValueError(f"the two sides have shapes {list(left.shape)} and {list(right.shape)}")
    return _SAMPLED[op](left, right)


def grouped_matmul(inputs: list[Tensor], others: list[Tensor]) -> list[Tensor]:
    if len(inputs) != len(others):
        raise ValueError(f"there are {len(inputs)} inputs, but {len(others)} others")
    return list(map(torch.mm, inputs, others))


def metis(
    rowptr: Tensor, col: Tensor, parts: int, node_weight: Any, edge_weight: Any, recursive: bool
) -> Tensor:
    return partition.partition2(rowptr, col, edge_weight, node_weight, parts, recursive)


def _gradient(function: Callable[[Tensor], Tensor], at: Tensor, grad: Tensor) -> Tensor:
    return torch.func.vjp(function, at)[1](grad)[0]


def spline_basis_backward(grad: Tensor, pseudo: Tensor, *spline: Any) -> Tensor:
    return _gradient(lambda at: splines.spline_basis(at, *spline)[0], pseudo, grad)


def spline_weighting_backward_x(
    grad: Tensor, weight: Tensor, basis: Tensor, index: Tensor
) -> Tensor:
    return splines.spline_weighting(grad, weight.mT, basis, index)


def spline_weighting_backward_weight(
    grad: Tensor, x: Tensor, basis: Tensor, index: Tensor, count: int
) -> Tensor:
    zeros = x.new_zeros(count, x.size(1), grad.size(1))
    return _gradient(lambda weight: splines.spline_weighting(x, weight, basis, index), zeros, grad)


def spline_weighting_backward_basis(
    grad: Tensor, x: Tensor, weight: Tensor, index: Tensor
) -> Tensor:
    zeros = x.new_zeros(index.shape)
    return _gradient(lambda basis: splines.spline_weighting(x, weight, basis, index), zeros, grad)
