"""The reordering of bags and of column blocks."""

import torch
import triton.language as tl
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from sparsel._ops.jagged.permute import Jagged

from .calls import as_bits, current, kernel, require, vector
from .language import copy, first_reaching, load_id, own_steps, report, wide
from .sums import running_sums

_BLOCK, _ROWS, _COLUMNS = 512, 32, 64


@kernel
def pick_runs(
    faults, share, picks, lengths, offsets, moved, starts, sizes, count, bound, run, check,
    BLOCK: tl.constexpr,
):  # fmt: skip
    """A run is the bags that move together. Copies their lengths, and finds their values."""
    first, end = own_steps(share, count)
    for at in range(first, end):
        pick = load_id(picks, at, bound, faults, check)
        first_bag, bags = tl.maximum(pick, 0) * run, tl.where(pick < 0, 0, run)
        copy(lengths + first_bag, moved + at * run, run, BLOCK)
        start = tl.load(offsets + first_bag)
        tl.store(starts + at, start)
        tl.store(sizes + at, tl.load(offsets + first_bag + bags) - start)


@kernel
def copy_runs(
    faults, share, source, target, starts, ends, used, count, limit, total, used_check, total_check,
    BLOCK: tl.constexpr,
):  # fmt: skip
    """Each program writes an equal stretch, as a copy needs no owner for a run."""
    if tl.program_id(0) == 0:
        if tl.load(used) > limit:
            report(faults, used_check, tl.load(used))
        if tl.load(ends + count) != total:
            report(faults, total_check, total)
    first, end = own_steps(share, total)
    first_run = tl.maximum(first_reaching(ends, count, first + 1, 0) - 1, 0)
    for at in range(first_run, first_reaching(ends, count, end, 0)):
        place = tl.load(ends + at)
        low, high = tl.maximum(place, wide(first)), tl.minimum(tl.load(ends + at + 1), wide(end))
        start = tl.load(starts + at) + (low - place)
        if (high > low) & (start >= 0) & (start <= limit - (high - low)):
            copy(source + start, target + low, (high - low).to(tl.int32), BLOCK)


@kernel
def copy_blocks(
    faults, share, source, target, offsets, picks, rows, width, count, offsets_check, id_check,
    repeat_check, ROWS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    down, across = tl.arange(0, ROWS), tl.arange(0, BLOCK)
    first, end = own_steps(share, rows)
    to = width * 0
    for at in range(count):
        pick = tl.maximum(load_id(picks, at, count, faults, id_check), 0)
        start, stop = tl.load(offsets + pick), tl.load(offsets + pick + 1)
        is_bad = (start < 0) | (stop < start) | (stop > width) | (stop - start > width - to)
        if is_bad | ((at == count - 1) & (stop - start != width - to)):
            report(faults, offsets_check, stop)
        if tl.program_id(0) == at % tl.num_programs(0):
            for other in range(at):
                if tl.load(picks + other) == pick:
                    report(faults, repeat_check, pick)
        columns = tl.where(is_bad, 0, (stop - start).to(tl.int32))
        for row in range(first, end, ROWS):
            for column in range(0, columns, BLOCK):
                corner = wide(row) * width + column
                tile = down[:, None] * width + across[None, :]
                is_inside = (down[:, None] < end - row) & (across[None, :] < columns - column)
                values = tl.load(source + corner + start + tile, mask=is_inside)
                tl.store(target + corner + to + tile, values, is_inside)
        to += columns


def _permute(
    permute: Tensor,
    lengths: Tensor,
    run: int,
    values: Tensor,
    weights: Tensor | None,
    total: int | None,
) -> Jagged:
    call, picks, lengths = current.get(), vector(permute).long(), vector(lengths)
    count, given = len(picks), [values] if weights is None else [values, weights]
    require(run > 0 and len(lengths) % run == 0 and count * run < 2**30)
    require(all(each.dim() == 1 for each in given))
    sources = [as_bits(each) for each in given]
    offsets = running_sums("lengths", lengths, len(lengths), 1, torch.int64, are_lengths=True)
    moved, starts, sizes = lengths.new_empty(count * run), *picks.new_empty(2, count)
    call.launch(
        pick_runs,
        count,
        *(picks, lengths, offsets, moved, starts, sizes, count, len(lengths) // run, run),
        call.check("permute", IndexError),
        least=int(run == 1),
        BLOCK=_BLOCK,
    )
    ends = running_sums("lengths", sizes, count, 1, torch.int64)
    total = int(ends[-1]) if total is None else total
    require(0 < total < 2**30)
    targets = [source.new_empty(total) for source in sources]
    for source, target in zip(sources, targets, strict=True):
        call.launch(
            copy_runs,
            total,
            *(source, target, starts, ends, offsets[-1:], count, len(source), total),
            *(call.check("the sum of lengths"), call.check("permuted_lengths_sum")),
            least=16,
            BLOCK=_BLOCK,
        )
    return (
        moved,
        targets[0].view(values.dtype),
        weights if weights is None else targets[1].view(weights.dtype),
    )


def permute_1d(
    permute: Tensor, lengths: Tensor, values: Tensor, weights: Tensor | None, total: int | None
) -> Jagged:
    return _permute(permute, lengths, 1, values, weights, total)


def permute_2d(
    permute: Tensor, lengths: Tensor, values: Tensor, weights: Tensor | None, total: int | None
) -> Jagged:
    require(lengths.dim() == 2)
    batch = lengths.size(1)
    moved, values, weights = _permute(permute, lengths.flatten(), batch, values, weights, total)
    return moved.view(-1, batch), values, weights


def permute_2d_flat(
    permute: Tensor,
    lengths: Tensor,
    values: Tensor,
    stride: int,
    weights: Tensor | None,
    total: int | None,
) -> Jagged:
    return _permute(permute, lengths, stride, values, weights, total)


_VALID_LISTS = WeakTensorKeyDictionary()


def _require_permutation(offsets: Tensor, permute: Tensor, width: int) -> None:
    """FBGEMM takes repeated blocks too, whose result has another shape. So the host must read the
    lists, but only once: they are a module's buffers."""
    versions = (None if each.is_inference() else each._version for each in (offsets, permute))
    stamp = offsets.data_ptr(), width, *versions
    if _VALID_LISTS.get(permute) != stamp:
        ends = offsets[:: len(permute)].tolist()
        require(ends == [0, width] and sorted(permute.tolist()) == list(range(len(permute))))
        _VALID_LISTS[permute] = stamp


def permute_pooled_embs(
    pooled_embs: Tensor, offset_dim_list: Tensor, permute_list: Tensor
) -> Tensor:
    call, picks = current.get(), vector(permute_list).long()
    offsets, source = vector(offset_dim_list, length=len(picks) + 1).long(), as_bits(pooled_embs)
    require(source.dim() == 2 and source.size(1) * _ROWS < 2**31)
    _require_permutation(offset_dim_list, permute_list, source.size(1))
    target = torch.empty_like(source)
    call.launch(
        copy_blocks,
        len(source),
        *(source, target, offsets, picks, *source.shape, len(picks), call.check("offset_dim_list")),
        *(call.check("permute_list", IndexError), call.check("permute_list")),
        ROWS=_ROWS,
        BLOCK=_COLUMNS,
    )
    return target.view(pooled_embs.dtype)
