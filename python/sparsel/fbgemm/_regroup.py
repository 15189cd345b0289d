"""Regroups the column blocks of several matrices into other matrices."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from sparsel._ops.autograd import save, saved

from ._autograd import autograd_kernel, below_autograd
from ._serving import supply

_ops = torch.ops.fbgemm
_FIELDS = 6  # Source, target, the first column in each, width, and the link to a repeat.


def _arguments(
    like: Tensor, keys: list[list[str]], lengths: list[list[int]], groups: list[list[str]]
) -> tuple[Tensor, Tensor, Tensor, list[int]]:
    places: dict[str, tuple[int, int, int]] = {}
    for source, (names, widths) in enumerate(zip(keys, lengths, strict=True)):
        column = 0
        for name, width in zip(names, widths, strict=True):
            places.setdefault(name, (source, column, width))
            column += width
    moves: list[list[int]] = []
    uses: dict[str, list[int]] = {}
    totals = [0] * len(groups)
    for target, names in enumerate(groups):
        for name in names:
            if name not in places:
                raise ValueError(f"groups[{target}] holds {name!r}, which is not in keys")
            source, column, width = places[name]
            uses.setdefault(name, []).append(len(moves))
            moves.append([source, target, column, totals[target], width, 0])
            totals[target] += width
    # FBGEMM's kernels follow these links from a key's first use, which alone is not negative.
    for first, *repeats in uses.values():
        moves[first][-1] = repeats[0] if repeats else 0
        for at, following in pairwise([*repeats, len(moves)]):
            moves[at][-1] = -following
    permutes, in_shapes, out_shapes = (
        torch.tensor(numbers, dtype=torch.int32, device=like.device)
        for numbers in (moves, [sum(widths) for widths in lengths], totals)
    )
    return permutes.view(-1, _FIELDS), in_shapes, out_shapes, totals


def _shapes(
    matrices: list[Tensor], _: Tensor, __: Tensor, ___: Tensor, widths: Sequence[int], *rest: Any
) -> list[Tensor]:
    if not matrices:
        raise ValueError("pooled_embs must not be empty")
    first = matrices[0]
    for at, matrix in enumerate(matrices):
        if matrix.dim() != 2 or matrix.size(0) != first.size(0) or matrix.dtype != first.dtype:
            raise ValueError(
                f"pooled_embs must be matrices of one height and dtype, but pooled_embs[{at}] "
                f"is {matrix.dtype} of shape {list(matrix.shape)}"
            )
    return [first.new_empty(first.size(0), width) for width in widths]


def _move(matrices: list[Tensor], permutes: Tensor, *args: Any) -> list[Tensor]:
    """In reverse it adds each block back where it came from."""
    is_reverse = args[3:] == (True,)
    results = [each.zero_() for each in _shapes(matrices, permutes, *args)]
    if permutes.dim() != 2 or permutes.size(1) != _FIELDS:
        raise ValueError(f"permutes must have {_FIELDS} columns, but is {list(permutes.shape)}")
    for at, (source, target, start, place, width, _) in enumerate(permutes.tolist()):
        if is_reverse:
            source, target, start, place = target, source, place, start
        block, room = _block(matrices, source, start, width), _block(results, target, place, width)
        if block is None or room is None:
            raise ValueError(f"permutes[{at}] is {permutes[at].tolist()}, outside the matrices")
        if is_reverse:
            room.add_(block)
        else:
            room.copy_(block)
    return results


def _block(matrices: list[Tensor], at: int, start: int, width: int) -> Tensor | None:
    if 0 <= at < len(matrices) and 0 <= start <= start + width <= matrices[at].size(1):
        return matrices[at].narrow(1, start, width)
    return None


class _Move(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, operator: Any, rest: Any, *matrices: Tensor) -> tuple[Tensor, ...]:
        save(ctx, *rest[:3])
        ctx.widths, ctx.is_reverse = [each.size(-1) for each in matrices], rest[4:] == (True,)
        return tuple(below_autograd(operator, list(matrices), *rest))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        permutes, in_shapes, out_shapes = saved(ctx)
        back = _ops.permute_multi_embedding_function(
            list(grads), permutes, out_shapes, in_shapes, ctx.widths, not ctx.is_reverse
        )
        return None, None, *back


def _supply_move(name: str, more: str) -> None:
    def with_gradient(matrices: list[Tensor], *rest: Any) -> list[Tensor]:
        return list(_Move.apply(getattr(_ops, name), rest, *matrices))

    supply(
        f"{name}(Tensor[] pooled_embs, Tensor permutes, Tensor in_shapes, Tensor out_shapes,"
        f" SymInt[] out_lengths{more}) -> Tensor[]",
        _move,
        fake=_shapes,
        autograd=autograd_kernel(name, with_gradient),
        gradients="pooled_embs",
    )


def _regroup(matrices: list[Tensor], *names: Any) -> list[Tensor]:
    return _ops.permute_multi_embedding(matrices, *_arguments(matrices[0], *names))


_NAMES = "str[][] keys, int[][] lengths, str[][] groups"
_supply_move("permute_multi_embedding", "")
_supply_move("permute_multi_embedding_function", ", bool reverse=False")
supply(
    f"kt_regroup_arguments(Tensor embs, {_NAMES}) -> (Tensor, Tensor, Tensor, int[])", _arguments
)
supply(
    f"regroup_keyed_tensor(Tensor[] pooled_embs, {_NAMES}) -> Tensor[]",
    _regroup,
    gradients="pooled_embs",
)
