"""The reductions and gathers of torch_scatter and pyg-lib, which may take part in an `out`."""

import contextlib
from typing import Any, cast

import torch
from torch import Tensor

from ..autograd import has_values, is_transformed
from ..backends import may_displace
from ..checks import INDEX_DTYPES, check_shape
from ..errors import bad_argument, reported_as
from ..library import declare
from ..reduce import widened
from ..saving import saved_as
from ..schemas import Size
from .along import ByIndex, ByPointers, Segments, as_size, checked_dim, size_from

ARGUMENT_NAMES = {"segment_ids": "index", "ids": "index", "rowptr": "indptr", "ptr": "indptr"}
ARGUMENT_NAMES |= dict.fromkeys(("table", "data", "mat"), "src")

# With fewer, a call is mostly Python's time, and ATen's `scatter_add` has less of that.
_FEWEST_ELEMENTS = 1 << 14
# Comparing narrower rows in place is quicker than grouping them, even if it finds `arg` too.
_WORTH_GROUPING = 4


def broadcast(src: Tensor, other: Tensor, dim: int) -> Tensor:
    """Expands `src` to the shape of `other`. A vector lies along `dim`; others are leading."""
    shape = list(src.shape)
    if src.dim() == 1:
        shape = [1] * (dim + other.dim() if dim < 0 else dim) + shape
    return src.reshape(shape + [1] * (other.dim() - len(shape))).expand_as(other)


def by_index(
    src: Tensor, index: Tensor, dim: int, out: Tensor | None, count: int | None
) -> ByIndex:
    if out is not None:
        count = out.size(checked_dim(dim, out.dim()))
    return ByIndex(index, src.shape, dim, count)


def check_out(out: Tensor, src: Tensor, shape: list[int]) -> None:
    check_shape("out", out, shape)
    if out.dtype != src.dtype or out.device != src.device:
        raise bad_argument(
            "out", f" must be {src.dtype} on {src.device}, but is {out.dtype} on {out.device}"
        )


def divided(sums: Tensor, lengths: Tensor, rounding: str) -> Tensor:
    lengths = lengths.clamp(min=1)
    if sums.is_floating_point() or sums.is_complex():
        return sums / lengths
    return torch.div(sums, lengths, rounding_mode=rounding)


def reduced(
    segments: Segments, src: Tensor, reduce: str, out: Tensor | None, rounding: str = "trunc"
) -> Tensor:
    """What `out` holds takes part, though a mean does not count it. `rounding` is of integers."""
    is_rounded_down = reduce == "mean" and rounding == "floor" and not src.is_floating_point()
    if out is None and not is_rounded_down:
        return segments.reduce(src, reduce)
    if out is not None:
        check_out(out, src, segments.result_shape())
        if reduce == "mul":
            return out.mul_(segments.reduce(src, reduce))
        if reduce == "sum":
            return out.add_(segments.reduce(src, reduce))
    sums = segments.reduce(widened(src), "sum")
    means = divided(sums if out is None else sums + out, segments.lengths(src.device), rounding)
    return means.to(src.dtype) if out is None else out.copy_(means)


def extremes(
    segments: Segments, src: Tensor, reduce: str, out: Tensor | None
) -> tuple[Tensor, Tensor]:
    """What `out` holds wins a tie, and then has the `arg` of an empty segment."""
    best, arg = segments.extremes(src, reduce)
    if out is None:
        return best, arg
    check_out(out, src, segments.result_shape())
    holds = (out <= best if reduce == "min" else out >= best) | out.isnan()
    holds |= arg == segments.entries
    return out.copy_(out.where(holds, best)), arg.masked_fill(holds, segments.entries)


def written(out: Tensor | None, result: Tensor) -> Tensor:
    """For an `out` that is only overwritten."""
    if out is None:
        return result
    check_out(out, result, list(result.shape))
    return out.copy_(result)


def reduction(
    segments: Segments, src: Tensor, reduce: str, out: Tensor | None, rounding: str = "trunc"
) -> Any:
    """Min and max come with their `arg`."""
    if reduce in ("min", "max"):
        return extremes(segments, src, reduce, out)
    return reduced(segments, src, reduce, out, rounding)


def scatter(
    reduce: str, src: Tensor, index: Tensor, dim: int, out: Tensor | None, count: int | None
) -> Any:
    return reduction(by_index(src, index, dim, out, count), src, reduce, out, "floor")


def segment_coo(
    reduce: str, src: Tensor, index: Tensor, out: Tensor | None, count: int | None
) -> Any:
    return reduction(by_index(src, index, index.dim() - 1, out, count), src, reduce, out)


def extreme_values(segments: Segments, src: Tensor, reduce: str) -> Tensor:
    is_narrow = (
        has_values(src)
        and src.numel() < _WORTH_GROUPING * segments.entries
        and isinstance(segments, ByIndex)
    )
    if is_narrow or src.requires_grad:
        return segments.extremes(src, reduce)[0]
    return segments.reduce(src, reduce)


def _with_length(src: Tensor, dim: int, length: int) -> torch.Size:
    dim = checked_dim(dim, src.dim())
    return torch.Size([*src.shape[:dim], length, *src.shape[dim + 1 :]])


def gather_by_index(src: Tensor, index: Tensor, out: Tensor | None) -> Tensor:
    dim = checked_dim(max(index.dim() - 1, 0), src.dim())
    segments = ByIndex(index, _with_length(src, dim, index.size(-1)), dim, src.size(dim))
    return written(out, segments.spread(src))


def gather_by_pointers(src: Tensor, indptr: Tensor, out: Tensor | None) -> Tensor:
    """Entries in no segment are 0, or keep what `out` holds."""
    dim = checked_dim(max(indptr.dim() - 1, 0), src.dim())
    if out is not None:
        length = out.size(checked_dim(dim, out.dim()))
    else:
        length = size_from(indptr[..., -1].max()) if indptr.numel() > 0 else 0
    segments = ByPointers(indptr, _with_length(src, dim, length))
    check_shape("src", src, segments.result_shape())
    entries = segments.spread(src)
    if out is None:
        return entries
    check_out(out, src, list(entries.shape))
    return out.copy_(entries.where(segments.spread(torch.ones_like(src)) != 0, out))


def saved_zeros(src: Tensor, index: Tensor, dim: int, count: int | None) -> Tensor:
    shape = list(src.shape)
    if count is not None:
        shape[dim] = count
    else:
        shape[dim] = int(index.max()) + 1 if index.numel() > 0 else 0
    return src.new_zeros(shape)


def saved_scatter_sum(
    src: Tensor, index: Tensor, dim: int, out: Tensor | None, count: int | None
) -> Tensor:
    ids = broadcast(index.long(), src, dim)
    is_half = src.is_floating_point() and src.element_size() < 4
    if out is not None:
        if is_half:
            return out.copy_(out.float().scatter_add(dim, ids, src.float()))
        return out.scatter_add_(dim, ids, src)
    wide = src.float() if is_half else src
    return saved_zeros(wide, index, dim, count).scatter_add(dim, ids, wide).to(src.dtype)


def saved_lengths(src: Tensor, index: Tensor, dim: int, count: int) -> Tensor:
    ones = torch.ones([1], dtype=torch.int64, device=src.device)
    if index.dim() > 1:
        return saved_scatter_sum(ones.expand_as(src), index, dim, None, count)
    shape = [1] * src.dim()
    shape[dim] = count
    ids = index.expand(src.size(dim))
    return saved_scatter_sum(ones.expand_as(ids), ids, 0, None, count).view(shape)


def saved_scatter_mean(
    src: Tensor, index: Tensor, dim: int, out: Tensor | None, count: int | None
) -> Tensor:
    sums = saved_scatter_sum(
        widened(src), index, dim, None, count if out is None else out.size(dim)
    )
    lengths = saved_lengths(src, index, dim, sums.size(dim))
    if out is None:
        return divided(sums, lengths, "floor").to(src.dtype)
    return out.copy_(divided(sums + out, lengths, "floor"))


def needs_aten(src: Tensor) -> bool:
    """Under a transform, or on a card where our kernels have yet to beat torch's."""
    return is_transformed() or (src.is_cuda and not may_displace("CUDA"))


def _suits_aten(src: Tensor, index: Tensor, dim: int, out: Tensor | None) -> bool:
    """Where torch's own sum is as right as ours, and quicker."""
    if not src.is_cpu or not has_values(index):
        return False
    if out is None:
        return src.numel() < _FEWEST_ELEMENTS or (
            index.shape == src.shape and _is_elementwise(index)
        )
    # It leaves most of a large `out` untouched, but a bad id would leave that half changed.
    if out.numel() <= src.numel() or index.numel() == 0:
        return False
    lowest, highest = torch.aminmax(index)
    return bool(lowest >= 0) and bool(highest < out.size(checked_dim(dim, out.dim())))


def _is_elementwise(index: Tensor) -> bool:
    return index.squeeze().dim() > 1 and 0 not in index.stride()


@declare()
def sum_along(
    src: Tensor, index: Tensor, dim: int, out: Tensor | None, count: Size | None, is_mean: bool
) -> Tensor:
    if needs_aten(src):
        return (saved_scatter_mean if is_mean else saved_scatter_sum)(src, index, dim, out, count)
    if not is_mean and index.dtype in INDEX_DTYPES and _suits_aten(src, index, dim, out):
        with contextlib.suppress(RuntimeError, IndexError):  # Our kernel words it.
            return saved_scatter_sum(src, index, dim, out, count)
    reached = out
    if out is not None and out.dim() == src.dim():  # It may be larger in every dimension.
        for at, (size, room) in enumerate(zip(src.shape, out.shape)):
            if at != checked_dim(dim, src.dim()) and size < room:
                reached = cast(Tensor, reached).narrow(at, 0, size)
    result = scatter("mean" if is_mean else "sum", src, index, dim, reached, count)
    return result if out is None else out


def _summing(reduce: str, saved_form: Any) -> Any:
    along = reported_as(f"scatter_{reduce}", sum_along, **ARGUMENT_NAMES)

    @saved_as(saved_form)
    def call(src: Tensor, index: Tensor, dim: int, out: Tensor | None, count: int | None) -> Tensor:
        return along(src, index, dim, out, as_size(count), reduce == "mean")

    return call


scatter_sum = _summing("sum", saved_scatter_sum)
scatter_mean = _summing("mean", saved_scatter_mean)
